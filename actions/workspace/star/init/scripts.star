"""What the steps from package.json and from turbo.json have in common."""

load("@tq//init/writer.star", "NETWORK", "add", "code", "load_from", "note", "paragraph", "reserve")

def runs(package, script):
    """Reports whether a package has the script, other than as a placeholder such as that of npm init."""
    text = package["scripts"].get(script)
    return bool(text) and not _find(r"no test specified|^echo [^&;|]*(&&|;) *exit 1$", text)

def packages_with(node, script):
    """Returns the packages that run a script, and those that only have a placeholder for it."""
    having = sorted([name for name, package in node["packages"].items() if script in package["scripts"]])
    running = [name for name in having if runs(node["packages"][name], script)]
    return running, [name for name in having if not runs(node["packages"][name], script)]

def add_install(w, node, functions, installs):
    """Reads the packages, and returns the steps that every script needs."""
    load_from(w, "node.star", *sorted(functions + ["node_workspace"] + (["node_install"] if installs else [])))
    if "node_script" in functions:
        paragraph(
            w,
            "node_script() makes a step SCRIPT/PACKAGE for each package that has the script.",
            'In needs, "^build" is build in the packages that it uses, and ":build" its own.',
        )
    else:
        w["lines"].append("")
    w["lines"].append("node = node_workspace()")
    if not installs:
        return []
    install = reserve(w, "node", "install")
    paragraph(w, NETWORK)
    add(w, "node_install", install, code("node"))
    if not node["locked"]:
        note(w, "%s has no lock file here, so a newer dependency does not rerun the install; commit one" % node["manager"])
    return [install]

def add_script(w, node, script, skip = [], **kwargs):
    w["names"].append(script)
    add(w, "node_script", script, code("node"), skip = packages_with(node, script)[1] + skip, **kwargs)

def fixes(script, texts):
    """Reports whether a script, with these texts in the packages, edits sources."""
    if _find(r"(^|[:-])(fix|write)$", script):
        return True
    if not script.startswith(("format", "fmt", "lint", "prettier")):
        return False
    checks = any([_find(r"check|--list-different| -[cl]\b", text) for text in texts + [script]])
    return any([_find(r"--(fix|write)\b", text) for text in texts]) or script.partition(":")[0] in ("format", "fmt") and not checks
