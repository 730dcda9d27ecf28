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
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    # GitLab caches only what lies in the project's folder, where .tq is ignored.
    TQ_CACHE_DIR: $CI_PROJECT_DIR/.tq/cache
    TQ_CACHE_SIZE: 2GiB
  cache:
    key: tq-$CI_COMMIT_REF_SLUG
    fallback_keys:
      - tq-$CI_DEFAULT_BRANCH
    # This lets a merge request start from the default branch's store. It also lets
    # any job overwrite that store and so mislead other merge requests, though never
    # the default branch, which takes no result. Remove it to keep the two apart.
    unprotect: true
    paths: [.tq/cache]
    when: always # a failed run holds passes too, and perhaps a withdrawal
  script:
    - .tq/bin/tq run
