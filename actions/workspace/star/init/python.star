load("@tq//init/writer.star", "NETWORK", "add", "call", "code", "first_of", "load_from", "paragraph", "reserve", "table")

_REQUIREMENTS = [
    "requirements.txt", "requirements[-_]{dev,test,tests,testing}.txt", "{dev,test,tests}[-_]requirements.txt",
    "requirements/{test,tests,testing}.txt", "{test,tests}/requirements.txt",
]

def _for_testing(names):
    return [name for name in ["test", "tests", "testing"] if name in names] or [name for name in ["dev"] if name in names]

def _runner(config):
    """Returns the module that runs the tests, or None."""
    if glob(["**/test_*.py", "**/*_test.py"]) or "pytest" in table(config, "tool"):
        return "pytest"
    return "unittest" if glob("test*.py") else None

def _add_check(w, command, runner, install):
    """Adds the step that tests. command gives its cmd from Python's arguments."""
    if runner == "pytest":
        cmd = command("-m pytest --junitxml=.pytest_cache/junit.xml")
        add(w, "step", reserve(w, "python", "test"), cmd = cmd, needs = [install], caches = [".pytest_cache"], test_report = "junit:.pytest_cache/junit.xml")
    elif runner:
        add(w, "step", reserve(w, "python", "test"), cmd = command("-m unittest"), needs = [install])
    else:
        add(w, "step", reserve(w, "python", "compile"), cmd = command(r"-m compileall -q -x '/\.' ."), needs = [install], portable = True)

def _add_uv(w, config, runner):
    flags = ["--group " + name for name in _for_testing(table(config, "dependency-groups")) if name != "dev"]
    flags += ["--extra " + name for name in _for_testing(table(config, "project", "optional-dependencies"))]
    if "workspace" in table(config, "tool", "uv"):
        flags.append("--all-packages")
    if runner == "pytest" and '\nname = "pytest"\n' not in read("uv.lock"):
        runner = "unittest"
    install = reserve(w, "python", "install")
    paragraph(w, NETWORK, "auto_outputs also keeps what building the project writes among its sources.", "uv_cache.json holds file times, so no two installs would be alike.")
    add(w, "step", install, cmd = " ".join(["uv sync --frozen"] + flags + ["&& find .venv -name uv_cache.json -delete"]), network = True, outputs = [".venv"], auto_outputs = True)
    _add_check(w, lambda args: "uv run --no-sync python " + args, runner, install)

def _poetry_packages(poetry, with_own):
    groups = table(poetry, "group")
    tables = [table(poetry, "dev-dependencies")] + [table(groups, name, "dependencies") for name in _for_testing(groups)]
    return [name for names in tables + ([table(poetry, "dependencies")] if with_own else []) for name in names if name != "python"]

def _add_pip(w, config, runner):
    poetry = table(config, "tool", "poetry")
    editable = "setup.py" in w["files"] or "build-system" in config and poetry.get("package-mode", True)
    groups = list(table(config, "dependency-groups")) + list(table(config, "project", "optional-dependencies"))
    if editable and "project" not in config:
        groups += _find(r"""["'](\w+)["']\s*:""", read("setup.py", "")) + _find(r"(?m)^(\w+) *=", read("setup.cfg", "").partition("[options.extras_require]")[2])
    more = [word for file in glob(_REQUIREMENTS) for word in ["-r", file]] + _poetry_packages(poetry, not editable)
    if runner == "pytest" and "pytest" not in more:
        more.append("pytest")
    install = reserve(w, "python", "install")
    load_from(w, "python.star", "python_cmd", "python_install")
    paragraph(w, NETWORK + " This one fills .pydeps.")
    add(w, "python_install", install, groups = _for_testing(groups), more = more, editable = editable or None)
    sources = None if editable else ["src" if glob("src/**/*.py") else "."]
    _add_check(w, lambda args: code(call("python_cmd", args, sources = sources)), runner, install)

def add_python(w):
    if not first_of(w, "pyproject.toml", "setup.py", "requirements.txt"):
        return
    config = _decode("pyproject.toml") if "pyproject.toml" in w["files"] else {}
    runner = _runner(config)
    is_project = "setup.py" in w["files"] or "poetry" in table(config, "tool") or any([key in config for key in ["project", "build-system", "dependency-groups"]])
    if "uv.lock" in w["files"]:
        _add_uv(w, config, runner)
    elif is_project or runner:  # else the file only sets up a formatter or the like
        _add_pip(w, config, runner)
