"""Steps for a Python project."""

# The installers for Windows make no python3.
_PYTHON = "python" if _os == "windows" else "python3"

# A virtual environment holds its own path, so no other checkout could take it. A plain folder does not.
_INSTALL = """
import sys
if sys.path[0] == "":
    del sys.path[0]  # or any new file in the project would count as read
import os, re, runpy
from importlib import metadata
try:
    import tomllib
except ImportError:
    from pip._vendor import tomli as tomllib

out, more = sys.argv[2], sys.argv[4:]
editable = more[-1:] == ["--editable"]
config = {}
if os.path.exists("pyproject.toml"):
    with open("pyproject.toml", encoding="utf-8-sig") as file:
        config = tomllib.loads(file.read())
project = config.get("project", {})
groups = config.get("dependency-groups", {})
extras = project.get("optional-dependencies", {})
plain = lambda name: re.sub(r"[-_.]+", "-", name).lower()

wanted, seen, unknown = [], set(), []
def add_group(name):
    if name not in groups and name not in extras:
        if not editable:
            sys.exit("pyproject.toml has no dependency group or extra called " + name)
        unknown.append(name)  # setup.py may have it
    elif name not in seen:
        seen.add(name)
        add(groups.get(name, []) + extras.get(name, []))
def add(items):
    for item in items:
        if isinstance(item, dict):
            add_group(item["include-group"])
            continue
        name, _, own = re.match(r"([\\w.-]*)\\s*(\\[(.*?)\\])?", item).groups()
        if plain(name) != plain(project.get("name", "")):
            wanted.append(item)
            continue
        for extra in filter(None, (own or "").split(",")):
            add_group(extra.strip())
add(project.get("dependencies", []))
for name in sys.argv[3].split():
    add_group(name)

os.makedirs(out, exist_ok=True)
with open(os.path.join(out, ".gitignore"), "w") as file:
    file.write("*")
if editable:
    more += [".[%s]" % ",".join(unknown) if unknown else ".", "--use-pep517"]
    # Python reads the .pth files that lead to the project only in a site folder.
    with open(os.path.join(out, "sitecustomize.py"), "w") as file:
        file.write("import os, site; site.addsitedir(os.path.dirname(__file__))")

# With --target, pip would fetch even what is there already.
def installed(name):
    return re.fullmatch(r"\\w[\\w.-]*", name) and any(True for _ in metadata.distributions(name=name))
if not all(map(installed, wanted + more)):
    sys.argv = ["pip", "install", "--no-compile", "--target", out] + wanted + more
    runpy.run_module("pip", run_name="__main__", alter_sys=True)
"""

def python_install(name, groups = [], more = [], out = ".pydeps", editable = False, **kwargs):
    """Defines a step that installs what the project depends on into out, for PYTHONPATH. With editable, also the project."""
    # The word "install" tells tq that a pytest among the arguments is not run.
    cmd = [_PYTHON, "-c", _INSTALL, "install", out, " ".join(groups)] + more + (["--editable"] if editable else [])
    step(name, cmd = cmd, network = True, outputs = [out], auto_outputs = editable, **kwargs)

def python_cmd(args, sources = [], out = ".pydeps"):
    """Returns a cmd that runs Python with args, a shell's words, and with the folders sources and out on its path."""

    # Git's sh turns the colons into what Windows wants.
    path = ":".join(["$PWD" if folder == "." else "$PWD/" + folder for folder in sources + [out]])
    return 'PYTHONPATH="%s" PATH="$PWD/%s/bin:$PATH" %s %s' % (path, out, _PYTHON, args)
