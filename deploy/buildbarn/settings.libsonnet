// All that differs from one team to the next.
{
  // The address that clients use, which tq asks for as its token's audience.
  audience: 'grpcs://cache.example.com',
  // The instance that the WORKSPACE names, or ''.
  prefix: '',
  github: {
    issuer: 'https://token.actions.githubusercontent.com',
    // The number, as a name can pass to another owner: gh api repos/OWNER/NAME --jq .id
    repositoryId: '0',
    defaultBranch: 'master',
  },
  // The iss claim of the tokens that the team signs itself.
  teamIssuer: 'tq-team',

  // One for each replica in storage.yaml. Renaming a key moves its data.
  shards: { [std.toString(i)]: 'storage-%d.storage:8981' % i for i in std.range(0, 1) },
  // For each shard. A blob must fit in one of 38 blocks: 2.6 GiB here.
  blobBytes: 100 * 1024 * 1024 * 1024,
  resultBytes: 1024 * 1024 * 1024,

  maximumMessageBytes: 16 * 1024 * 1024,
  frontendListen: ':8980',
  storageListen: ':8981',
  metricsListen: ':9980',
  dataDir: '/data',
  keysDir: '/keys',
  tlsDir: '/tls',
}
