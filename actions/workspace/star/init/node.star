load("@tq//init/scripts.star", "add_install", "add_script", "fixes", "packages_with", "runs")
load("@tq//init/turbo.star", "add_turbo", "read_turbo")
load("@tq//init/writer.star", "add", "code", "manual", "paragraph", "reserve")
load("@tq//node.star", "node_workspace")

def _runs_itself(node, script):
    """Reports whether the root has the script, and does more than hand it on to the packages."""
    delegates = r"(^|\s)(lerna|nx|turbo|wsrun|workspaces?|--workspaces?|--recursive|--filter|npm .* -ws?|pnpm (run )?-r)([\s=]|$)"
    return runs(node, script) and not _find(delegates, node["scripts"][script])

def _daily(node, monorepo):
    """Returns the fixers and the dev server: those of the root, and those of the packages."""
    scripts = set([script for package in [node] + node["packages"].values() for script in package["scripts"]])
    own, each = [], []
    for script in sorted(scripts):
        at_root = _runs_itself(node, script)
        takers = [node] if at_root else [node["packages"][name] for name in packages_with(node, script)[0]] if monorepo else []
        if takers and (script == "dev" or fixes(script, [package["scripts"][script] for package in takers])):
            (own if at_root else each).append(script)
    return own, each

def _add_daily(w, node, own, each, install, built):
    for script in sorted(own + each):
        if script == "dev":
            paragraph(w, "`tq run dev` runs this in the foreground.")
            args = {"service": True, "needs": install + (["^build" if script in each else "build"] if built else [])}
        else:
            w["lines"].append("")
            args = {"needs": install, "edits": True, "tags": manual(w)}
        if script in own:
            add(w, "node_run", reserve(w, "node", script), code("node"), **args)
        else:
            add_script(w, node, script, **args)

def add_node(w):
    if "package.json" not in w["files"]:
        return
    root = _decode("package.json")
    node, turbo = node_workspace(), read_turbo(w)
    if turbo != None:
        add_turbo(w, node, turbo)
        return
    monorepo = any([package["dir"] != "." for package in node["packages"].values()])
    builds = monorepo and packages_with(node, "build")[0]
    tests = monorepo and not _runs_itself(node, "test") and packages_with(node, "test")[0]
    if not builds and not tests and not runs(node, "build") and not runs(node, "test"):
        return
    own, each = _daily(node, monorepo)
    uses_root = own or not builds and runs(node, "build") or not tests and runs(node, "test")
    functions = (["node_run"] if uses_root else []) + (["node_script"] if builds or tests or each else [])
    has_dependencies = any([root.get(kind) for kind in ["dependencies", "devDependencies", "optionalDependencies"]])
    install = add_install(w, node, functions, monorepo or has_dependencies or node["generates"])
    needs = install
    if builds or runs(node, "build"):
        paragraph(w, '"auto" takes whatever a build writes as its outputs.')
    else:
        w["lines"].append("")
    if builds:
        add_script(w, node, "build", needs = needs + ["^build"], outputs = "auto")
        needs = needs + ([":build", "^build"] if tests else ["build"])
    elif runs(node, "build"):
        add(w, "node_run", reserve(w, "node", "build"), code("node"), needs = needs, outputs = "auto")
        needs = needs + ["build"]
    if tests:
        add_script(w, node, "test", needs = needs, test_report = "auto")
    elif runs(node, "test"):
        add(w, "node_run", reserve(w, "node", "test"), code("node"), needs = needs, test_report = "auto")
    _add_daily(w, node, own, each, install, builds)
