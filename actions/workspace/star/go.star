"""Steps for Go modules."""

def _clean(path):
    return "/".join([name for name in path.split("/") if name not in ("", ".")]) or "."

def _parent(path):
    return path.rpartition("/")[0] or "."

def _below(path, folder):
    """Returns the rest of a path that is folder or lies in it, else None."""
    if path == folder:
        return "."
    if folder == ".":
        return path
    return path[len(folder) + 1:] if path.startswith(folder + "/") else None

def escape(path):
    return "".join(["\\" + c if c in "*?[]{}\\!" else c for c in path.codepoints()])

def directives(text, name):
    """Returns the paths that a go.mod or go.work lists under a directive."""
    text = "\n".join([line.partition("//")[0] for line in text.split("\n")])
    lists = _find(r"(?m)^\s*%s\s*(\([^)]*\)|\s[^(\n]+$)" % name, text)
    return [path.strip('"`') for path in _find(r'"[^"]*"|`[^`]*`|[^\s()]+', " ".join(lists))]

def _ignored(top):
    """Returns a test for the folders that the ignore directives of top's module leave out of a wildcard."""
    module = top
    while module != "." and read(module + "/go.mod", None) == None:
        module = _parent(module)
    paths = directives(read(module + "/go.mod", ""), "ignore")

    def ignored(folder):
        inside = "/%s/" % _below(folder, module)
        return any([inside.startswith("/%s/" % _clean(path)) if path.startswith("./") else "/%s/" % _clean(path) in inside for path in paths])

    return ignored

def tested(dir, pattern):
    """Returns the folders, relative to dir, that pattern names and that hold tests."""
    if pattern != "." and not pattern.startswith("./") or "..." in pattern.removesuffix("/...") or ".." in pattern.split("/"):
        fail("go_tests: the pattern %r is not of the form ./FOLDER or ./FOLDER/..." % pattern)
    top = _clean(dir + "/" + pattern.removesuffix("/..."))
    start = "//" if top == "." else "//" + escape(top) + "/"
    if pattern.endswith("/..."):
        start += "**/"
    files = glob([start + "*_test.go", start + "go.mod"])
    modules = set([_parent(file) for file in files if file.endswith("/go.mod")])
    folders = set([_parent(file) for file in files if file.endswith("_test.go") and file.rpartition("/")[2][0] not in "._"])

    found, ignored = [], _ignored(top)
    for folder in folders:
        # As the go command does, skip vendored code, other modules, and what it ignores by name.
        at = folder
        while at != top:
            name = at.rpartition("/")[2]
            if at in modules or name == "testdata" or name[0] in "._" or name == "vendor" and at != folder:
                break
            at = _parent(at)
        if at == top and not (pattern.endswith("/...") and ignored(folder)):
            found.append(_below(folder, dir))
    return found

def go_tests(name, pattern = "./...", skip = [], flags = [], dir = ".", **kwargs):
    """Defines a step NAME/PACKAGE for each package that has tests."""
    dir = _clean(dir)
    packages = set()
    for each in [pattern] if type(pattern) == "string" else pattern:
        found = tested(dir, each)
        if not found:
            fail("go_tests: no package in %r has tests" % each)
        packages = packages.union(found)
    for each in skip:
        packages = packages.difference(tested(dir, each))
    kwargs.setdefault("test_report", "go")
    for package in sorted(packages):
        target = "." if package == "." else "./" + package
        step(name + "/" + package, cmd = ["go", "test", "-json", target] + flags, dir = dir, **kwargs)

def go_binary(name, package = ".", out = None, flags = [], **kwargs):
    """Defines a step that builds a program at out, by default out/NAME."""
    out = out or "out/" + name
    step(name, cmd = ["go", "build", "-trimpath", "-o", out] + flags + [package], outputs = [escape(out)], **kwargs)
