# For .gitlab-ci.yml, with a tq serve that has an OIDC rule for this project.
tq:
  image: golang:1.26 # must hold every tool that the steps run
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
    TQ_TOKEN:
      aud: grpcs://cache.example.com:9092
  variables:
    TQ_REMOTE: grpcs://cache.example.com:9092
  script:
    - go install github.com/tq/tq/cmd/tq@latest
    - tq run
