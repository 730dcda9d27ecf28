"""The first WORKSPACE of a project."""

load("@tq//init/go.star", "add_go")
load("@tq//init/node.star", "add_node")
load("@tq//init/others.star", "add_cmake", "add_java", "add_just", "add_make", "add_rust", "add_task")
load("@tq//init/python.star", "add_python")
load("@tq//init/writer.star", "add", "call", "new_writer", "paragraph")

def draft(default_branch):
    w = new_writer()

    # Node is first because its steps must have the names of their scripts.
    for add_language in [add_node, add_go, add_rust, add_python, add_java]:
        add_language(w)

    # Beside those, these files usually only call the same commands.
    for add_runner in [add_cmake, add_make, add_just, add_task]:
        if not w["names"]:
            add_runner(w)
    if not w["names"]:
        return "", w["notes"]
    if w["manual"]:
        paragraph(w, "A plain `tq run` leaves out the steps that neither build nor check.")
        add(w, "mode", "default", skip = ["manual"])
    lines = [
        "# `tq run` runs these steps, and skips each that has passed on the same inputs.",
        "# Inputs need no listing: tq watches what a step reads.",
    ]
    if w["loads"]:
        lines += [""] + w["loads"]
    if default_branch not in ("", "main", "master"):
        lines += ["", call("workspace", default_branch = default_branch)]
    return "\n".join(lines + w["lines"]) + "\n", w["notes"]
