# For .github/workflows/tq.yml, with a tq serve that has an OIDC rule for this repository.
name: tq
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
  id-token: write # tq asks for its own token, so there is no secret to store
jobs:
  tq:
    runs-on: ubuntu-latest
    env:
      # This is also the token's audience, unless TQ_OIDC_AUDIENCE is set.
      TQ_REMOTE: grpcs://cache.example.com:9092
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: stable
          cache: false
      - run: go install github.com/tq/tq/cmd/tq@latest
      - name: Allow the user namespaces that tq's sandbox needs
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: tq run
