# What 'tq init --ci gitlab' writes, less the tools and the version of tq that it pins.
tq-install:
  image: golang
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - GOTOOLCHAIN=auto CGO_ENABLED=0 GOBIN="$CI_PROJECT_DIR/.tq/bin" go install github.com/tq/tq/cmd/tq@latest
  artifacts:
    paths: [.tq/bin/tq]
    expire_in: 1 day

tq:
  needs: [tq-install]
  image: gcc # must hold every tool that the steps run
  rules:
    # A merge train is the last check before the default branch, so it takes no result.
    - if: $CI_MERGE_REQUEST_EVENT_TYPE == "merge_train"
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      variables:
        # GitLab's token names a merge request's branch and not its number,
        # so the branch's scope is the one that the server lets it write.
        TQ_CI: branch/$CI_MERGE_REQUEST_SOURCE_BRANCH_NAME
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  id_tokens:
    TQ_TOKEN: # for an OIDC rule of the server's
      aud: "grpcs://cache.example.com:9092"
  variables:
    TQ_REMOTE: "grpcs://cache.example.com:9092"
  script:
    - .tq/bin/tq run
