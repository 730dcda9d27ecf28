# The roles are those of ../bucket.
name: tq
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
  id-token: write # tq asks for its own token, and trades it for the role
jobs:
  tq:
    runs-on: ubuntu-latest
    env:
      TQ_REMOTE: "s3://BUCKET/tq"
      AWS_REGION: us-east-1
      AWS_ROLE_ARN: "arn:aws:iam::ACCOUNT:role/${{ github.event_name == 'push' && 'tq-master' || 'tq-pull-request' }}"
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
