"""Builds the text of a WORKSPACE. A writer is a dict."""

NETWORK = "Only a step with network = True can download."

def new_writer():
    # A star alone leaves out what git ignores, so these are the files that a clone has.
    return {"files": set(glob("*")), "loads": [], "lines": [], "notes": [], "names": [], "manual": False}

def first_of(w, *names):
    """Returns the first of those files that the root has, or None."""
    return ([name for name in names if name in w["files"]] + [None])[0]

def reserve(w, language, name):
    """Returns a name for a step. If it is taken, the language goes in front."""
    while name in w["names"]:
        name = language + "-" + name
    w["names"].append(name)
    return name

def load_from(w, file, *names):
    w["loads"].append("load(%s)" % ", ".join([repr(name) for name in ("@tq//" + file,) + names]))

def paragraph(w, *lines):
    w["lines"] += [""] + ["# " + line for line in lines]

def note(w, text):
    if text not in w["notes"]:
        w["notes"].append(text)

def manual(w):
    """Returns the tags of a step that a plain run leaves out."""
    w["manual"] = True
    return ["manual"]

def code(text):
    """Marks an argument that is written as it is."""
    return (text,)

def _value(value):
    if type(value) == "tuple":
        return value[0]
    if type(value) == "string" and '"' in value and "'" not in value:
        return "'%s'" % repr(value)[1:-1].replace('\\"', '"')
    return repr(value)

def call(function, *args, **kwargs):
    """Returns a call, without the keyword arguments that are None or empty."""
    parts = [_value(arg) for arg in args] + ["%s = %s" % (name, _value(v)) for name, v in kwargs.items() if v not in (None, [], {})]
    line = "%s(%s)" % (function, ", ".join(parts))
    return line if len(line) <= 100 else "%s(\n    %s,\n)" % (function, ",\n    ".join(parts))

def add(w, function, *args, **kwargs):
    w["lines"].append(call(function, *args, **kwargs))

def table(value, *keys):
    """Returns the dict at a path of keys, or an empty one."""
    for key in keys:
        value = value.get(key) if type(value) == "dict" else None
    return value if type(value) == "dict" else {}
