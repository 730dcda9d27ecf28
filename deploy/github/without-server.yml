# What 'tq init --ci github' writes, less the tools and the version of tq that it pins.
name: tq
on:
  push:
    branches: [main, master]
  pull_request:
permissions:
  contents: read
jobs:
  tq:
    runs-on: ubuntu-latest
    env:
      TQ_CACHE_DIR: /home/runner/.cache/tq
      TQ_CACHE_SIZE: 2GiB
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
      # A pull request restores its own last store, else the default branch's, which it cannot replace.
      # Do not add pull_request_target or workflow_run: those save to the default branch's cache.
      - id: store
        uses: actions/cache/restore@v4
        with:
          path: ${{ env.TQ_CACHE_DIR }}
          key: tq-${{ runner.os }}-${{ runner.arch }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: tq-${{ runner.os }}-${{ runner.arch }}-
      - run: tq run
      # A failed run is saved too: it holds passes, and perhaps a withdrawal.
      - if: ${{ !cancelled() }}
        uses: actions/cache/save@v4
        with:
          path: ${{ env.TQ_CACHE_DIR }}
          key: ${{ steps.store.outputs.cache-primary-key }}
