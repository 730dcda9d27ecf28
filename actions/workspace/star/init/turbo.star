"""Translates the tasks of a turbo.json. A migration, m, is a dict of the writer, the packages and the tasks."""

load("@tq//init/scripts.star", "add_install", "add_script", "fixes", "packages_with", "runs")
load("@tq//init/writer.star", "add", "code", "first_of", "manual", "note", "paragraph", "table")

def read_turbo(w):
    file = first_of(w, "turbo.json", "turbo.jsonc")
    return _decode(file) if file else None

def _split(id):
    """Splits "web#build". The package of a plain task is "", and the root is "//"."""
    package, _, script = id.rpartition("#")
    return package, script

def _list(task, key):
    return task.get(key) or []

def _is_check(script):
    return script.startswith(("test", "lint", "check", "typecheck", "type-check", "e2e"))

def _takers(m, id):
    """Returns the packages whose script a task runs. The root is the workspace itself."""
    package, script = _split(id)
    packages = m["node"]["packages"]
    if package == "":
        return [packages[name] for name in packages_with(m["node"], script)[0] if name + "#" + script not in m["tasks"]]
    one = m["node"] if package == "//" else packages.get(package)
    return [one] if one and runs(one, script) else []

def _endless(m, id):
    """Reports whether a task runs until it is stopped. Not every such task is marked."""
    script = _split(id)[1]
    task = m["tasks"].get(id) or m["tasks"].get(script) or {}
    watches = all([_find(r"--watch(All)?( |$)", package["scripts"][script]) for package in _takers(m, id)])
    return task.get("persistent") or watches or _find(r"^dev$|(^|[:-])watch$", script)

def _has_step(m, package, script):
    id = package + "#" + script
    return (id in m["tasks"] or package != "//" and script in m["tasks"]) and bool(_takers(m, id)) and not _endless(m, id)

def _needs(m, id):
    """Translates dependsOn. A task that no package has is replaced by its own dependencies."""
    needs, seen, queue = [], set(), list(_list(m["tasks"][id], "dependsOn"))
    while queue:
        dependency = queue.pop(0)
        if dependency in seen:
            continue
        seen.add(dependency)
        upstream = dependency.startswith("^")
        package, script = _split(dependency.removeprefix("^"))
        if package == "" and id.startswith("//#") and not upstream:
            package = "//"
        running, placeholders = packages_with(m["node"], script)
        if package and _has_step(m, package, script):
            needs.append("root/" + script if package == "//" else script + "/" + package)
        elif package == "" and not running and script in m["tasks"]:
            further = _list(m["tasks"][script], "dependsOn")
            queue = ["^" + next.removeprefix("^") if upstream and "#" not in next else next for next in further] + queue
        elif package or not running or placeholders or not all([_has_step(m, name, script) for name in running]):
            note(m["w"], "turbo.json: %r does not wait for %r, which has no step in some package" % (id, dependency))
        else:
            needs.append(script if id.startswith("//#") else dependency if upstream else ":" + script)
    return needs

def _outputs(m, id):
    """In Turborepo a pattern may match nothing, and in tq each must match. So they are joined into one."""
    parents, names, exclusions = set(), set(), []
    for output in _list(m["tasks"][id], "outputs"):
        path = output.removeprefix("!").removeprefix("./").removesuffix("/**/*").removesuffix("/**").rstrip("/").replace("$TURBO_ROOT$/", "//", 1)
        if output.startswith("!"):
            exclusions.append("!" + path)
        else:
            parent, slash, name = path.rpartition("/")
            parents.add(parent + slash)
            names.add(name)
    if not names:
        return None
    if _is_check(_split(id)[1]):
        note(m["w"], "turbo.json: left out the outputs of %r: a check may not write them, and in tq a missing output fails the step" % id)
        return None
    if len(parents) > 1 or names & set(["**", ".", ""]):
        note(m["w"], 'turbo.json: the outputs of %r are "auto", as tq would want every pattern to match in every package' % id)
        return "auto"
    return [list(parents)[0] + ("{%s}" % ",".join(names) if len(names) > 1 else list(names)[0])] + exclusions

def _dot_env_files(m, task):
    """Git ignores these, so a step would not see them."""
    files = ["//" + file for file in _list(m["turbo"], "globalDependencies")] + [file for file in _list(task, "inputs") if type(file) == "string"]
    return [file.replace("$TURBO_ROOT$/", "//", 1) for file in files if file.rpartition("/")[2].startswith(".env") and "!" not in file]

def _variables(m, names):
    for name in names:
        if name.startswith("!") or name == "*":
            note(m["w"], "turbo.json: left out the variable pattern %r; name the variables that the step needs" % name)
    return [name for name in set(names) if not name.startswith("!") and name != "*"]

def _arguments(m, id):
    task, script = m["tasks"][id], _split(id)[1]
    texts = [package["scripts"][script] for package in _takers(m, id)]
    verb, uncached, edits = script.partition(":")[0], task.get("cache") == False, fixes(script, texts)
    chore = uncached and verb != "build" and not _is_check(script) or verb in ["clean", "deploy", "dev", "publish", "release", "start"]

    # These give the same verdict on any system.
    portable = all([_find(r"^(prettier (--check|-c)|eslint|tsc --noEmit)( [^&;|]*)?$", text) for text in texts])
    needs = m["install"] + _needs(m, id)
    if _endless(m, id):
        return {"service": True, "needs": needs}
    return {
        "needs": needs,
        "edits": edits or None,
        "outputs": None if edits else _outputs(m, id) or ("auto" if not _is_check(script) and not portable else None),
        "visible": _dot_env_files(m, task),
        "pass_env": _variables(m, _list(m["turbo"], "globalEnv") + _list(task, "env")),
        "unkeyed_env": _variables(m, _list(m["turbo"], "globalPassThroughEnv") + _list(task, "passThroughEnv")),
        "cache": False if uncached else None,
        "portable": portable and not edits or None,
        "test_report": "auto" if verb == "test" else None,
        "tags": manual(m["w"]) if chore or edits or task.get("interactive") else None,
    }

def add_turbo(w, node, turbo):
    tasks = table(turbo, "tasks") or table(turbo, "pipeline")  # the name in version 1
    m = {"w": w, "node": node, "turbo": turbo, "tasks": {id: task for id, task in tasks.items() if task != None}}
    if "install" in tasks:
        w["names"].append("install")
    m["install"] = add_install(w, node, ["node_script"] + (["node_run"] if any([id.startswith("//#") for id in tasks]) else []), True)
    paragraph(w, "The tasks of turbo.json.")
    for id in sorted(m["tasks"]):
        package, script = _split(id)
        if not _takers(m, id):
            note(w, "turbo.json: no step for %r, as no package runs that script by it" % id)
            continue
        args = _arguments(m, id)
        w["names"].append(script)
        if package == "//":
            add(w, "node_run", "root/" + script, code("node"), script, **args)
        elif package:
            add(w, "node_script", script, code("node"), only = [package], **args)
        else:
            add_script(w, node, script, skip = [name for name in packages_with(node, script)[0] if name + "#" + script in m["tasks"]], **args)
    for name, package in sorted(node["packages"].items()):
        for file in [package["dir"] + "/turbo.json", package["dir"] + "/turbo.jsonc"]:
            if package["dir"] != "." and read(file, None) != None:
                note(w, "did not carry over %r; give that package a node_script(..., only = [%r])" % (file, name))
    note(w, "turbo.json: inputs are not carried over, as tq observes them; variables that turbo infers for a framework, such as NEXT_PUBLIC_*, belong in pass_env")
