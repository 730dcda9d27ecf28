"""The tools that a project uses, and the versions that it pins."""

load("@tq//init/writer.star", "first_of", "new_writer", "note", "table")
load("@tq//node.star", "node_workspace")

INSTALL_TQ = "go install github.com/tq/tq/cmd/tq@"

def _pin(w, marks, files, names, pattern = r"(?m)^\s*v?(\d+(?:\.\d+)*)"):
    """Returns None for a tool that is not used, else its version, which is "" where nothing pins it."""
    if not first_of(w, *marks):
        return None
    found = [version for file in files for version in _find(pattern, read(file, ""))]
    for file in [".tool-versions", "mise.toml", ".mise.toml"]:
        found += _find(r"""(?m)^(?:%s)[ ="']+(?:[a-z]+-)?(\d+(?:\.\d+)*)""" % names, read(file, ""))
    return (found + [""])[0]

def read_pins(version, remote):
    """Returns a dict of the tools that are used, with their versions, and notes."""
    w = new_writer()
    pins = {
        "go": _pin(w, ["go.mod", "go.work"], [".go-version"], "go|golang"),
        "rust": _pin(w, ["Cargo.toml"], ["rust-toolchain.toml", "rust-toolchain"], "rust", r"""(?m)^(?:channel *= *["'])?(\d+(?:\.\d+)*)"""),
        "node": _pin(w, ["package.json"], [".nvmrc", ".node-version"], "node|nodejs"),
        "python": _pin(w, ["pyproject.toml", "setup.py"], [".python-version"], "python"),
        "java": _pin(w, ["pom.xml", "build.gradle", "build.gradle.kts"], [".java-version", ".sdkmanrc"], "java", r"(?m)^(?:java=)?(\d+(?:\.\d+)*)"),
        "uv": _pin(w, ["uv.lock"], [], "uv"),
    }
    if pins["go"] == "":
        text = read("go.work", None) or read("go.mod")
        pins["go"] = (_find(r"(?m)^toolchain go([\d.]+)", text) + _find(r"(?m)^go ([\d.]+)", text) + [""])[0]
    if pins["node"] != None:
        root, manager = _decode("package.json"), node_workspace()["manager"]
        pins["node"] = pins["node"] or "".join(_find(r"^[\d.]+$", table(root, "volta").get("node", "")))
        if manager != "npm":
            pins[manager] = "".join(_find(r"^%s@([\d.]+)" % manager, root.get("packageManager", "")))
    pins = {tool: pinned for tool, pinned in pins.items() if pinned != None}
    for tool in ["go", "rust", "node", "python", "java"]:
        if tool in pins and pins[tool].count(".") < 2:
            note(w, "laptops take CI's results only with the very same %s; pin a full version of it, and put that in the workflow" % tool)
    if version == "latest":
        note(w, "this build of tq has no version; in the workflow, replace @latest with the one that you use")
    if not remote:
        note(w, "to share results between CI and laptops, add --remote ADDRESS; see 'tq serve --help'")
    return pins, w["notes"]
