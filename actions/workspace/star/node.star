"""Steps for a Node package, or for the packages of an npm, pnpm, Yarn or Bun workspace."""

def _join(dir, name):
    return name if dir == "." else dir + "/" + name

def _relative(dir, path):
    if dir == "." or path.startswith(dir + "/"):
        return path.removeprefix(dir + "/")
    return "../" * len(dir.split("/")) + path

def _manifest(dir):
    file = _join(dir, "package.json")
    manifest = json.decode(read(file), None)
    if type(manifest) != "dict":
        fail("%s is not a JSON object" % file)
    return manifest

_LOCKS = {
    "pnpm": ["pnpm-lock.yaml"],
    "yarn": ["yarn.lock"],
    "npm": ["package-lock.json", "npm-shrinkwrap.json"],
    "bun": ["bun.lock", "bun.lockb"],
}

# pnpm's usual wrappers in .bin hold the checkout's path, and links do not.
_PNPM = "pnpm --config.prefer-symlinked-executables=true"
_PNPM_INSTALL = _PNPM + ' install --store-dir "${npm_config_cache:-$TMPDIR}/pnpm"'

# For each manager: how to install with a lock file and without, and how to run a script.
_COMMANDS = {
    "npm": ("npm ci", "npm install --no-package-lock", "npm run"),
    "pnpm": (_PNPM_INSTALL + " --frozen-lockfile", _PNPM_INSTALL + " --no-lockfile", _PNPM + " --config.verify-deps-before-run=false run"),
    "yarn": ("yarn install --frozen-lockfile", "yarn install --no-lockfile", "yarn run"),
    "modern yarn": ("yarn install --immutable", "yarn install --no-immutable", "yarn run"),
    "bun": ("bun install --frozen-lockfile", "bun install --no-save", "bun run"),
}

# Where two packages use each other, the link of the later kind is the one that a build does not wait for.
_KINDS = ["dependencies", "optionalDependencies", "devDependencies", "peerDependencies"]

def _resolve(dir, path):
    names = []
    for name in (dir + "/" + path).split("/"):
        if name == "..":
            names = names[:-1]
        elif name not in ("", "."):
            names.append(name)
    return "/".join(names) or "."

def _linked(dir, name, wanted, by_dir):
    """Returns the name of the package that a dependency would be, if the workspace has it."""
    protocol, colon, rest = str(wanted).partition(":")
    if not colon:
        return name
    if protocol in ("link", "file", "portal") or protocol == "workspace" and rest.startswith("."):
        return by_dir.get(_resolve(dir, rest))
    if protocol == "workspace" and "@" in rest[1:]:
        return rest.rpartition("@")[0]
    return name if protocol in ("workspace", "catalog") else None

def _reachable(packages, name, by):
    seen, queue = set(), [name]
    while queue:
        name = queue.pop()
        if name not in seen:
            seen.add(name)
            queue += packages[name][by]
    return seen

def _order(packages, links):
    """Gives each package "after": those that it uses, less the links that would close a cycle."""
    waiting = {name: len(package["uses"]) for name, package in packages.items()}
    users = {name: [] for name in packages}
    for name, package in packages.items():
        for used in package["uses"]:
            users[used].append(name)
    free = [name for name, count in waiting.items() if count == 0]
    while free:
        for user in users[free.pop()]:
            waiting[user] -= 1
            if waiting[user] == 0:
                free.append(user)
    for _, name, used in sorted(links):
        if used not in packages[name]["after"] and (waiting[used] == 0 or name not in _reachable(packages, used, "after")):
            packages[name]["after"].append(used)

def _packages(manifests):
    packages, by_dir, links = {}, {}, []
    for folder, manifest in manifests.items():
        name = manifest.get("name") or folder
        if name in packages:
            fail("node_workspace: the packages in %s and %s are both called %s" % (packages[name]["dir"], folder, name))
        packages[name], by_dir[folder] = {"dir": folder, "scripts": manifest.get("scripts") or {}, "uses": [], "after": []}, name
    for name, package in packages.items():
        for rank, kind in enumerate(_KINDS):
            for key, wanted in (manifests[package["dir"]].get(kind) or {}).items():
                used = _linked(package["dir"], key, wanted, by_dir)
                if used in packages and used != name and used not in package["uses"]:
                    package["uses"].append(used)
                    links.append((rank, name, used))
        _package(name, package["dir"], package["uses"])
    _order(packages, links)
    return packages

def _generates(manifest):
    """Reports whether a package has an install script of its own, which may write anywhere."""
    return any([name in (manifest.get("scripts") or {}) for name in ["preinstall", "install", "postinstall", "prepare"]])

def node_workspace(dir = ".", manager = None):
    """Reads the packages. The other functions take what it returns."""
    dir = _resolve(".", dir)
    root = _manifest(dir)
    pnpm = read(_join(dir, "pnpm-workspace.yaml"), None)
    files = [file.rpartition("/")[2] for file in glob(_join(dir, "*"))]
    locked = [name for name, locks in _LOCKS.items() if any([lock in files for lock in locks])]
    named, _, version = root.get("packageManager", "").partition("@")
    manager = manager or named or ("pnpm" if pnpm != None else (locked + ["npm"])[0])
    if manager not in _LOCKS:
        fail("node_workspace: the package manager is %r; say manager = \"npm\", \"pnpm\", \"yarn\" or \"bun\"" % manager)
    modern = manager == "yarn" and (not version.startswith("1.") if named == "yarn" else ".yarnrc.yml" in files or "__metadata:" in read(_join(dir, "yarn.lock"), "")[:1024])
    commands = _COMMANDS["modern yarn" if modern else manager]
    manifests = {folder: _manifest(folder) for folder in _node_folders(dir, manager)}
    injected = "injectWorkspacePackages" in (pnpm or "") or "inject-workspace-packages" in read(_join(dir, ".npmrc"), "")
    return {
        "dir": dir,
        "manager": manager,
        "install": commands[0 if manager in locked else 1],
        "run": commands[2].split(),
        "locked": manager in locked,
        "pnp": modern and not _find(r"""(?m)^nodeLinker: *["']?(?:node-modules|pnpm)""", read(_join(dir, ".yarnrc.yml"), "")),
        "generates": any([_generates(manifest) for manifest in manifests.values() + [root]]),
        "injects": injected or any(["injected" in str(manifest.get("dependenciesMeta")) for manifest in manifests.values()]),
        "scripts": root.get("scripts") or {},
        "packages": _packages(manifests),
    }

def node_install(name, node, **kwargs):
    """Defines a step that installs every package's dependencies."""
    dir = node["dir"]
    if node["pnp"]:
        # The loader holds the relative path of the packages, so they must lie in the checkout.
        own = {"cmd": "YARN_ENABLE_GLOBAL_CACHE=false " + node["install"], "outputs": "auto"}
    else:
        folders = sorted(set(["node_modules"] + [
            _relative(dir, _join(package["dir"], "node_modules"))
            for package in node["packages"].values()
        ]))

        # An output must exist, and a package may have nothing of its own to install.
        script = node["install"] + '; mkdir -p -- "$@"'
        if node["manager"] == "pnpm" and not node["generates"] and not node["injects"]:
            # These hold times and paths, so no two installs would be alike.
            script += "; rm -f node_modules/.modules.yaml node_modules/.pnpm-workspace-state*"
        own = {"cmd": ["sh", "-ec", script, "sh"] + folders, "outputs": folders, "auto_outputs": node["generates"]}
    step(name, **(own | {"dir": dir, "network": True} | kwargs))

# For each runner that writes its report to a file: the format, the extension, and the arguments that name the file.
_REPORTERS = {
    "vitest": ("junit", "xml", '--reporter=default --reporter=junit --outputFile.junit="%s"'),
    "jest": ("jest", "json", '--json --outputFile="%s"'),
}

def _reporting(node, text, cmd):
    """Returns the step's arguments that make a script report its tests."""
    last = _find(r"(?:^|&&|;)\s*(?:\w+=\S* +|cross-env +|npx +)*([^&;|<>]*)$", text)
    words = last[0].split() if last else []
    if not words or _find(r"reporter|--json|--outputFile|\bbench\b|--passWithNoTests| -- ", text):
        return {}
    if words[0] == "node" and "--test" in words and text.count("--test ") + int(text.endswith("--test")) == 1:
        return {"env": {"NODE_OPTIONS": "--test-reporter=tap"}, "test_report": "tap"}
    if words[0] not in _REPORTERS:
        return {}
    format, extension, args = _REPORTERS[words[0]]

    # Plug'n'Play has no node_modules.
    folder = ".tq-tests" if node["pnp"] else "node_modules/.cache"
    file = "%s/tq-tests.%s" % (folder, extension)
    return {
        # The path is absolute, since a runner may have another root.
        "cmd": ["sh", "-ec", 'mkdir -p %s; exec "$@" %s' % (folder, args % ("$PWD/" + file)), "sh"] + cmd,
        "test_report": format + ":" + file,
        "caches": [folder] if node["pnp"] else [],
    }

_define_service = service

def _script_step(name, node, script, text, service = False, **kwargs):
    # npm takes for itself what comes before a double dash, and the others would pass it on.
    cmd = node["run"] + [script] + (["--"] if node["manager"] == "npm" else [])
    if kwargs.get("test_report") == "auto":
        own = _reporting(node, text, cmd)
        cmd, kwargs["test_report"] = own.get("cmd", cmd), own.get("test_report")
        kwargs["env"] = own.get("env", {}) | (kwargs.get("env") or {})
        kwargs["caches"] = own.get("caches", []) + (kwargs.get("caches") or [])
    (_define_service if service else step)(name, cmd = cmd, **kwargs)

def node_run(name, node, script = None, **kwargs):
    """Defines a step for a script of the root's package.json."""
    script = script or name
    if script not in node["scripts"]:
        fail("node_run: %s has no script %r" % (_join(node["dir"], "package.json"), script))
    _script_step(name, node, script, node["scripts"][script], dir = node["dir"], **kwargs)

def _nearest_steps(packages, script, names, by):
    """Returns the steps of script in those packages; for one that lacks it, in the ones it uses."""
    steps, seen, queue = [], set(), list(names)
    while queue:
        name = queue.pop(0)
        if name not in seen:
            seen.add(name)
            if script in packages[name]["scripts"]:
                steps.append(script + "/" + name)
            else:
                queue += packages[name][by]
    return steps

def node_script(script, node, needs = [], only = None, skip = [], **kwargs):
    """Defines a step SCRIPT/PACKAGE for each package that has the script.

    In needs, "^build" is build in the packages that this one uses, and ":build" its own.
    reads = "packages" promises that it reads only its own package and those that it uses.
    service = True defines services in place of steps.
    """
    packages = node["packages"]
    for name in (only or []) + skip:
        if name not in packages:
            fail("node_script: there is no package %r; there are %s" % (name, ", ".join(packages)))
    for wanted in [script] + [need[1:] for need in needs if need[:1] in ("^", ":")]:
        if not any([wanted in package["scripts"] for package in packages.values()]):
            fail("node_script: no package has a script %r" % wanted)
    for name, package in packages.items():
        if script not in package["scripts"] or name in skip or only != None and name not in only:
            continue
        own, makers = script + "/" + name, []
        for need in needs:
            by = "after" if need[1:] == script else "uses"
            if need.startswith("^"):
                makers += _nearest_steps(packages, need[1:], package[by], by)
            elif need.startswith(":"):
                makers += _nearest_steps(packages, need[1:], [name], by)
            else:
                makers.append(need)
        promise = {"reads": sorted(["//" + packages[used]["dir"] for used in _reachable(packages, name, "uses")])} if kwargs.get("reads") == "packages" else {}
        _script_step(own, node, script, package["scripts"][script], dir = package["dir"], needs = makers, **(kwargs | promise))
