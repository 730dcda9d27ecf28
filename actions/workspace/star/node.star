"""Steps for a Node package, or for the packages of an npm, pnpm or Yarn workspace."""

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

def node_workspace(dir = ".", manager = None):
    """Reads the packages. The other functions take what it returns."""
    dir = "/".join([name for name in dir.split("/") if name not in ("", ".")]) or "."
    root = _manifest(dir)
    pnpm = read(_join(dir, "pnpm-workspace.yaml"), None)
    names = ["pnpm-lock.yaml", "yarn.lock", "package-lock.json", "npm-shrinkwrap.json"]
    locks = [file.rpartition("/")[2] for file in glob([_join(dir, name) for name in names])]
    manager = manager or root.get("packageManager", "").partition("@")[0]
    if not manager:
        manager = "pnpm" if pnpm != None or names[0] in locks else "yarn" if names[1] in locks else "npm"
    if manager not in _COMMANDS:
        fail("node_workspace: the package manager is %r; say manager = \"npm\", \"pnpm\" or \"yarn\"" % manager)

    packages = {}
    for folder in _node_folders(dir, manager):
        manifest = _manifest(folder)
        name = manifest.get("name") or folder
        if name in packages:
            fail("node_workspace: the packages in %s and %s are both called %s" % (packages[name]["dir"], folder, name))
        packages[name] = {
            "dir": folder,
            "scripts": manifest.get("scripts") or {},
            "uses": [
                used
                for kind in ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"]
                for used in manifest.get(kind) or {}
            ],
        }
    for package in packages.values():
        package["uses"] = [used for used in package["uses"] if used in packages]
    own_locks = {"npm": names[2:], "pnpm": names[:1], "yarn": names[1:2]}[manager]
    return {
        "dir": dir,
        "manager": manager,
        "run": _COMMANDS[manager][2].split(),
        "locked": any([lock in locks for lock in own_locks]),
        "packages": packages,
    }

# pnpm's usual wrappers in .bin hold the checkout's path, and links do not.
_PNPM = "pnpm --config.prefer-symlinked-executables=true"
_PNPM_INSTALL = _PNPM + ' install --store-dir "${npm_config_cache:-$TMPDIR}/pnpm"'

# For each manager: how to install with a lock file and without, and how to run a script.
_COMMANDS = {
    "npm": ("npm ci", "npm install --no-package-lock", "npm run"),
    "pnpm": (_PNPM_INSTALL + " --frozen-lockfile", _PNPM_INSTALL + " --no-lockfile", _PNPM + " --config.verify-deps-before-run=false run"),
    "yarn": ("yarn install --frozen-lockfile", "yarn install --no-lockfile", "yarn run"),
}

def node_install(name, node, **kwargs):
    """Defines a step that fetches every package's node_modules."""
    dir = node["dir"]
    folders = sorted(set(["node_modules"] + [
        _relative(dir, _join(package["dir"], "node_modules"))
        for package in node["packages"].values()
    ]))
    install = _COMMANDS[node["manager"]][0 if node["locked"] else 1]

    # An output must exist, and a package may have nothing of its own to install.
    cmd = ["sh", "-ec", install + '; mkdir -p -- "$@"', "sh"] + folders
    if node["manager"] == "pnpm":
        # These hold times and paths, so no two installs would be alike.
        folders = folders + ["!node_modules/.modules.yaml", "!node_modules/.pnpm-workspace-state*"]
    step(name, **({"cmd": cmd, "dir": dir, "network": True, "outputs": folders} | kwargs))

def _nearest_steps(packages, script, names):
    """Returns the steps of script in those packages; for one that lacks it, in the ones it uses."""
    steps, seen, queue = [], set(), list(names)
    while queue:
        name = queue.pop(0)
        if name not in seen:
            seen.add(name)
            if script in packages[name]["scripts"]:
                steps.append(script + "/" + name)
            else:
                queue += packages[name]["uses"]
    return steps

def _folders_used(packages, name):
    """Returns the folders, from the root, of a package and of all that it uses, directly or not."""
    seen, queue = set(), [name]
    while queue:
        name = queue.pop()
        if name not in seen:
            seen.add(name)
            queue += packages[name]["uses"]
    return sorted(["//" + packages[name]["dir"] for name in seen])

def node_script(script, node, needs = [], only = None, skip = [], **kwargs):
    """Defines a step SCRIPT/PACKAGE for each package that has the script.

    In needs, "^build" is build in the packages that this one uses, and ":build" its own.
    reads = "packages" promises that it reads only its own package and those that it uses.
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
            if need.startswith("^"):
                makers += [maker for maker in _nearest_steps(packages, need[1:], package["uses"]) if maker != own]
            elif need.startswith(":"):
                makers += _nearest_steps(packages, need[1:], [name])
            else:
                makers.append(need)
        promise = {"reads": _folders_used(packages, name)} if kwargs.get("reads") == "packages" else {}
        step(own, cmd = node["run"] + [script], dir = package["dir"], needs = makers, **(kwargs | promise))
