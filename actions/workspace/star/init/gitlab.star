load("@tq//init/pins.star", "INSTALL_TQ", "read_pins")

_TEXT = """\
tq-install:
  image: golang
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - GOTOOLCHAIN=auto CGO_ENABLED=0 GOBIN="$CI_PROJECT_DIR/.tq/bin" %s
  artifacts:
    paths: [.tq/bin/tq]
    expire_in: 1 day

tq:
  needs: [tq-install]
  image: %s # must hold every tool that the steps run
%s  script:
%s"""

_WITH_SERVER = """\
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
      aud: %s
  variables:
    TQ_REMOTE: %s
"""

_WITHOUT_SERVER = """\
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
"""

def _image(pins):
    """Returns an image, and what it lacks."""
    for tool, image in [("go", "golang"), ("rust", "rust"), ("node", "node"), ("python", "python")]:
        if tool in pins:
            more = [name for name in {"node": ["pnpm", "yarn", "bun"], "python": ["uv"]}.get(tool, []) if name in pins]
            return image + (":" + pins[tool] if pins[tool] else ""), more
    if "java" in pins:
        return "maven:3-eclipse-temurin" + ("-" + pins["java"].partition(".")[0] if pins["java"] else ""), []
    return "gcc", []

def _install(tool, version):
    if tool == "uv":
        return "pip install uv" + ("==" + version if version else "")
    if tool == "yarn":
        return "npm install --global --force corepack && corepack enable"
    return "npm install --global %s@%s" % (tool, version or "latest")

def draft(_, version, remote):
    pins, notes = read_pins(version, remote)
    image, more = _image(pins)
    script = [_install(tool, pins[tool]) for tool in more] + [".tq/bin/tq run"]
    sharing = _WITH_SERVER % (json.encode(remote), json.encode(remote)) if remote else _WITHOUT_SERVER
    return _TEXT % (INSTALL_TQ + version, image, sharing, "".join(["    - %s\n" % line for line in script])), notes
