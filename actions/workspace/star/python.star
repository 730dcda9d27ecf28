"""Steps for a Python project."""

# A virtual environment holds its own path, so no other checkout could take it. A plain folder does not.
_INSTALL = """
import os, re, subprocess, sys
from importlib import metadata
try:
    import tomllib
except ImportError:
    from pip._vendor import tomli as tomllib

out, more = sys.argv[1], sys.argv[3:]
with open("pyproject.toml", encoding="utf-8-sig") as file:
    config = tomllib.loads(file.read())
project = config.get("project", {})
groups = config.get("dependency-groups", {})
extras = project.get("optional-dependencies", {})
plain = lambda name: re.sub(r"[-_.]+", "-", name).lower()

wanted, seen = [], set()
def add_group(name):
    if name not in groups and name not in extras:
        sys.exit("pyproject.toml has no dependency group or extra called " + name)
    if name not in seen:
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
for name in sys.argv[2].split():
    add_group(name)

os.makedirs(out, exist_ok=True)
with open(os.path.join(out, ".gitignore"), "w") as file:
    file.write("*")

# With --target, pip would fetch even what is there already.
def installed(name):
    return re.fullmatch(r"\\w[\\w.-]*", name) and any(True for _ in metadata.distributions(name=name))
if not all(map(installed, wanted + more)):
    sys.exit(subprocess.call([sys.executable, "-m", "pip", "install", "--no-compile", "--target", out] + wanted + more))
"""

def python_install(name, groups = [], more = [], out = ".pydeps", **kwargs):
    """Defines a step that installs what pyproject.toml depends on into out, for PYTHONPATH."""
    step(name, cmd = ["python3", "-c", _INSTALL, out, " ".join(groups)] + more, network = True, outputs = [out], **kwargs)
