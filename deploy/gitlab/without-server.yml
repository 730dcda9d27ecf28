# For .gitlab-ci.yml, with no server: GitLab's cache carries the store.
tq:
  image: golang:1.26 # must hold every tool that the steps run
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
    - go install github.com/tq/tq/cmd/tq@latest
    - tq run
