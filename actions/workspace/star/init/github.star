load("@tq//init/pins.star", "INSTALL_TQ", "read_pins")

# For each tool: the action that sets it up, that action's input for the version, and other inputs.
_ACTIONS = {
    "go": ("actions/setup-go@v6", "go-version", ["cache: false"]),
    "node": ("actions/setup-node@v5", "node-version", ["package-manager-cache: false"]),
    "pnpm": ("pnpm/action-setup@v4", None, []),
    "bun": ("oven-sh/setup-bun@v2", "bun-version", []),
    "python": ("actions/setup-python@v6", "python-version", []),
    "uv": ("astral-sh/setup-uv@v6", "version", ["enable-cache: false"]),
    "java": ("actions/setup-java@v5", "java-version", ["distribution: temurin"]),
}

def _uses(action, inputs):
    return ["- uses: " + action] + (["  with:"] if inputs else []) + ["    " + line for line in inputs]

def _set_up(tool, version):
    if tool == "rust":
        return ["- run: rustup default " + version] if version else []
    if tool == "yarn":
        return ["- run: corepack enable"] if version else []
    action, key, more = _ACTIONS[tool]
    if tool == "pnpm":  # it reads packageManager
        return _uses(action, [] if version else ["version: latest"])
    if not version:  # the runner has the others
        return _uses(action, more) if tool in ("bun", "uv") else []
    return _uses(action, ['%s: "%s"' % (key, version)] + more)

_RESTORE = """\
# A pull request restores its own last store, else the default branch's, which it cannot replace.
# Do not add pull_request_target or workflow_run: those save to the default branch's cache.
- id: store
  uses: actions/cache/restore@v4
  with:
    path: ${{ env.TQ_CACHE_DIR }}
    key: tq-${{ runner.os }}-${{ runner.arch }}-${{ github.run_id }}-${{ github.run_attempt }}
    restore-keys: tq-${{ runner.os }}-${{ runner.arch }}-""".split("\n")

_SAVE = """\
# A failed run is saved too: it holds passes, and perhaps a withdrawal.
- if: ${{ !cancelled() }}
  uses: actions/cache/save@v4
  with:
    path: ${{ env.TQ_CACHE_DIR }}
    key: ${{ steps.store.outputs.cache-primary-key }}""".split("\n")

_HEAD = """\
name: tq
on:
  push:
    branches: [%s]
  pull_request:
permissions:
  contents: read%s
jobs:
  tq:
    runs-on: ubuntu-latest
    env:
      %s
    steps:
"""

def draft(default_branch, version, remote):
    pins, notes = read_pins(version, remote)
    steps = _uses("actions/checkout@v5", ["persist-credentials: false"]) + _uses("actions/setup-go@v6", ["go-version: stable", "cache: false"])
    steps.append("- run: " + INSTALL_TQ + version)
    for tool, pinned in pins.items():
        steps += _set_up(tool, pinned)
    steps += ["- name: Allow the user namespaces that tq's sandbox needs", "  run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"]
    if remote:
        permission = "\n  id-token: write # tq asks for its own token, for an OIDC rule of the server's"
        env = ["# This is also the token's audience, unless TQ_OIDC_AUDIENCE is set.", "TQ_REMOTE: " + json.encode(remote)]
        steps.append("- run: tq run")
    else:
        permission, env = "", ["TQ_CACHE_DIR: /home/runner/.cache/tq", "TQ_CACHE_SIZE: 2GiB"]
        steps += _RESTORE + ["- run: tq run"] + _SAVE
    head = _HEAD % (json.encode(default_branch) if default_branch else "main, master", permission, "\n      ".join(env))
    return head + "".join(["      " + line + "\n" for line in steps]), notes
