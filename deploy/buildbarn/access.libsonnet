// Who may do what, in JMESPath. A token's claims become the instance names that
// its bearer may write; any valid token may read.
local settings = import 'settings.libsonnet';

local literal(text) = '`%s`' % std.strReplace(std.escapeStringJson(text), '`', '\\`');
local instance(segment) = literal(if settings.prefix == '' then segment else settings.prefix + '/' + segment);

local jwt(keys, issuer, condition, rights) = { jwt: {
  jwksFile: settings.keysDir + '/' + keys,
  maximumCacheSize: 10000,
  cacheReplacementPolicy: 'LEAST_RECENTLY_USED',
  claimsValidationJmespathExpression: {
    expression: 'payload.iss == %s && contains(to_array(payload.aud), %s) && %s' % [literal(issuer), literal(settings.audience), condition],
  },
  metadataExtractionJmespathExpression: { expression: '{"private": payload | %s}' % rights },
} };

// JMESPath cannot cut a string, so N is read from refs/pull/N/merge a digit at a time.
local withNextDigit = '{ref: ref, n: %s || n}' % std.join(' || ', [
  "(starts_with(ref, join('', ['refs/pull/', n, '%d'])) && join('', [n, '%d']))" % [digit, digit]
  for digit in std.range(0, 9)
]);
local pullNumber = std.join(' | ', ["{ref: ref, n: ''}"] + std.repeat([withNextDigit], 9) + ['n']);

// The event counts as well as the ref: pull_request_target and workflow_run have
// the default branch's ref, whatever they check out.
local gitHubRights = |||
  {
    write: (ref == %(default)s && %(ownCode)s && [%(trusted)s])
      || (starts_with(ref, 'refs/pull/') && starts_with(event_name, 'pull_request') && [join('', [%(pr)s, %(number)s])])
      || `[]`,
    branches: starts_with(ref, 'refs/heads/') && ref != %(default)s && %(ownCode)s
  }
||| % {
  default: literal('refs/heads/' + settings.github.defaultBranch),
  ownCode: "contains(['push', 'schedule'], event_name)",
  trusted: instance('trusted'),
  pr: instance('pr-'),
  number: pullNumber,
};

local authorizer(expression) = { jmespathExpression: {
  expression: '{name: instanceName, rights: authenticationMetadata.private} | ' + expression,
} };

{
  authentication: { any: { policies: [
    jwt('github.json', settings.github.issuer, 'payload.repository_id == ' + literal(settings.github.repositoryId), gitHubRights),
    jwt('team.json', settings.teamIssuer, "type(payload.exp) == 'number'", '{write: to_array(tq_write || `[]`), branches: `false`}'),
  ] } },
  read: { allow: {} },
  writeBlobs: authorizer('rights.branches || length(rights.write) > `0`'),
  writeResults: authorizer(
    "contains(rights.write, name) || (rights.branches && starts_with(name, %s) && !ends_with(name, '/trusted'))" % instance('branch-')
  ),
}
