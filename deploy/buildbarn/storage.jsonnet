// A shard. It believes whoever reaches it, so only the frontend may.
local settings = import 'settings.libsonnet';

local anyone = { allow: {} };

local store(name, bytes, indexBytes, newBlocks) = {
  'local': {
    keyLocationMapOnBlockDevice: { file: { path: '%s/%s.index' % [settings.dataDir, name], sizeBytes: indexBytes } },
    keyLocationMapMaximumGetAttempts: 16,
    keyLocationMapMaximumPutAttempts: 64,
    oldBlocks: 8,
    currentBlocks: 24,
    newBlocks: newBlocks,
    blocksOnBlockDevice: {
      source: { file: { path: '%s/%s.blocks' % [settings.dataDir, name], sizeBytes: bytes } },
      spareBlocks: 3,
    },
    persistent: { stateDirectoryPath: '%s/%s-state' % [settings.dataDir, name], minimumEpochInterval: '300s' },
  },
};

{
  global: { diagnosticsHttpServer: {
    httpServers: [{ listenAddresses: [settings.metricsListen], authenticationPolicy: anyone }],
    enablePrometheus: true,
  } },
  grpcServers: [{
    listenAddresses: [settings.storageListen],
    authenticationPolicy: anyone,
    maximumReceivedMessageSizeBytes: settings.maximumMessageBytes,
  }],
  maximumMessageSizeBytes: settings.maximumMessageBytes,
  // An index has 66 bytes for each entry, and wants twice as many entries as objects.
  // These suit blobs of 8 KiB and results of 512 bytes on average.
  contentAddressableStorage: {
    backend: store('blobs', settings.blobBytes, std.floor(settings.blobBytes / 64), 3),
    getAuthorizer: anyone,
    putAuthorizer: anyone,
    findMissingAuthorizer: anyone,
  },
  actionCache: {
    backend: store('results', settings.resultBytes, std.floor(settings.resultBytes / 4), 1),
    getAuthorizer: anyone,
    putAuthorizer: anyone,
  },
}
