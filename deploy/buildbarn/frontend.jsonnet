// What clients reach: it checks tokens, and spreads blobs and results over the shards.
local access = import 'access.libsonnet';
local settings = import 'settings.libsonnet';

local sharded = { sharding: { shards: {
  [key]: { weight: 1, backend: { grpc: { client: { address: settings.shards[key] } } } }
  for key in std.objectFields(settings.shards)
} } };

{
  global: { diagnosticsHttpServer: {
    httpServers: [{ listenAddresses: [settings.metricsListen], authenticationPolicy: { allow: {} } }],
    enablePrometheus: true,
  } },
  grpcServers: [{
    listenAddresses: [settings.frontendListen],
    authenticationPolicy: access.authentication,
    maximumReceivedMessageSizeBytes: settings.maximumMessageBytes,
    tls: { serverKeyPair: { files: {
      certificatePath: settings.tlsDir + '/tls.crt',
      privateKeyPath: settings.tlsDir + '/tls.key',
      refreshInterval: '3600s',
    } } },
  }],
  maximumMessageSizeBytes: settings.maximumMessageBytes,
  supportedCompressors: ['ZSTD'],
  contentAddressableStorage: {
    backend: sharded,
    getAuthorizer: access.read,
    findMissingAuthorizer: access.read,
    putAuthorizer: access.writeBlobs,
  },
  actionCache: {
    // Here and not on the shards, each of which lacks most of a result's blobs.
    backend: { completenessChecking: { backend: sharded, maximumTotalTreeSizeBytes: 256 * 1024 * 1024 } },
    getAuthorizer: access.read,
    putAuthorizer: access.writeResults,
  },
}
