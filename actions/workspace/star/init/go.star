load("@tq//go.star", "directives", "escape", "tested")
load("@tq//init/writer.star", "NETWORK", "add", "load_from", "note", "paragraph", "reserve")

def _path(folder):
    return "." if folder == "." else "./" + folder

def _modules(w):
    if "go.work" not in w["files"]:
        return ["."] if "go.mod" in w["files"] else []
    used = [path.removeprefix("./").rstrip("/") or "." for path in directives(read("go.work"), "use")]
    return [path for path in used if not path.startswith("..") and not path.startswith("/")]

def _needs_downloads(w, modules):
    texts = [read(module + "/go.mod") for module in modules]

    # Before 1.14, go passes over the vendor folder.
    vendored = glob("vendor/modules.txt") and _find(r"(?m)^go 1\.(?:1[4-9]|[2-9]\d)", read("go.work", None) or texts[0])
    return not vendored and any([directives(text, "require") for text in texts])

def add_go(w):
    modules = _modules(w)
    if not modules:
        return
    for file in glob("**/go.mod", exclude = ["**/{testdata,vendor,_*,.*}/**"]):
        folder = file.rpartition("/")[0] or "."
        if folder not in modules:
            note(w, "%r is another module; give it steps with dir = %r" % (folder, folder))
    patterns = [_path(module) + "/..." for module in modules if glob(escape(module) + "/**/*.go")]
    if not patterns:
        return
    needs = []
    if _needs_downloads(w, modules):
        needs = [reserve(w, "go", "fetch")]
        paragraph(w, NETWORK)
        add(w, "step", needs[0], cmd = "go mod download", network = True)
    paragraph(w, "Checks that every package compiles. go_binary() in @tq//go.star keeps a program.")
    add(w, "step", reserve(w, "go", "build"), cmd = ["go", "build", "-buildvcs=false", "-o", "/dev/null"] + patterns, needs = needs)

    # go test fails for a package that is named and whose files all need other build tags.
    patterns = [pattern for pattern in patterns if tested(".", pattern)]
    folders = sorted([folder for pattern in patterns for folder in tested(".", pattern)])
    skip = [_path(folder) for folder in folders if not any([_go_builds(file) for file in glob(escape(folder) + "/*_test.go")])]
    if len(skip) == len(folders):
        return
    name = reserve(w, "go", "test")
    load_from(w, "go.star", "go_tests")
    paragraph(w, "A step %s/PACKAGE for each package with tests." % name)
    add(w, "go_tests", name, patterns[0] if len(patterns) == 1 else patterns, skip = skip, needs = needs)
    if skip:
        note(w, "build constraints leave out all the tests of %s, so go_tests skips them" % ", ".join([repr(path) for path in skip]))
