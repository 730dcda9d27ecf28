# What 'tq init --ci github' writes, less the tools and the version of tq that it pins.
name: tq
on:
  push:
    branches: [main, master]
  pull_request:
permissions:
  contents: read
  id-token: write # tq asks for its own token, for an OIDC rule of the server's
jobs:
  tq:
    runs-on: ubuntu-latest
    env:
      # This is also the token's audience, unless TQ_OIDC_AUDIENCE is set.
      TQ_REMOTE: "grpcs://cache.example.com:9092"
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
