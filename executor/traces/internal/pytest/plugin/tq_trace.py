"""tq's pytest plugin. It leaves out the tests that tq names, and traces the others if asked.

The package "hook" describes the settings and the log. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import importlib.metadata
import json
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

import pytest

HERE = Path(__file__).parent
SETTINGS = json.loads((HERE / "settings.json").read_bytes())
PROCESS = os.urandom(6).hex()
CACHED_FUNCTION: Any = type(functools.lru_cache()(len))
stat = os.stat  # a test may replace it

# A pytest that a test starts is part of that test.
active = "PYTEST_CURRENT_TEST" not in os.environ


class Part:
    """A stretch of the process's work."""

    count = 0

    def __init__(self, **facts: object) -> None:
        Part.count += 1
        self.label = f"{PROCESS}.{Part.count}"
        self.facts = facts
        self.uses: set[Part] = set()
        self.loads: set[str] = set()
        self.ran: dict[str, set[int]] = {}

    def describe(self) -> dict[str, object]:
        ran = {path: list(lines) for path, lines in self.ran.items()}
        uses = [part.label for part in self.uses if part is not self]
        return dict(self.facts, label=self.label, uses=uses, loads=list(self.loads), ran=ran)


class Calls:
    """Notes which code is called, in the cheapest way that this Python has."""

    def __init__(self) -> None:
        self.seen: dict[int, CodeType] = {}  # by id, as equal code may come from two files
        self.monitoring: Any = getattr(sys, "monitoring", None)
        if self.monitoring:
            tool, events = 4, self.monitoring.events
            self.monitoring.use_tool_id(tool, "tq")
            for event in (events.PY_START, events.PY_RESUME):
                self.monitoring.register_callback(tool, event, self.on_start)
            self.monitoring.set_events(tool, events.PY_START | events.PY_RESUME)
        else:
            import _lsprof

            self.profile: Any = _lsprof.Profiler(subcalls=False, builtins=False)
            self.profile.enable(subcalls=False, builtins=False)
            threading.setprofile(self.in_thread)

    def on_start(self, code: CodeType, offset: int) -> object:
        self.seen[id(code)] = code
        return self.monitoring.DISABLE

    def in_thread(self, frame: FrameType, event: str, argument: object) -> None:
        self.seen[id(frame.f_code)] = frame.f_code

    def take(self) -> tuple[list[CodeType], bool]:
        """Returns what was called since resume, and whether that is all."""
        seen, self.seen = self.seen, {}
        if self.monitoring:
            return list(seen.values()), True
        whole = sys.getprofile() is self.profile
        self.profile.disable()
        codes = [entry.code for entry in self.profile.getstats() if not isinstance(entry.code, str)]
        self.profile.clear()
        return codes + list(seen.values()), whole

    def resume(self) -> None:
        if self.monitoring:
            self.monitoring.restart_events()
        else:
            self.profile.enable(subcalls=False, builtins=False)


@functools.lru_cache(maxsize=None)
def is_source(path: str) -> bool:
    """Tells the project's own modules from installed ones."""
    root = SETTINGS["root"] + "/"
    folders = path[len(root) :].split("/")[:-1]
    return path.startswith(root) and path.endswith(".py") and not any(f == "site-packages" or f.startswith(".") for f in folders)


def source_of(module: object) -> str | None:
    """Returns the file of one of the project's modules."""
    path = vars(module).get("__file__") if issubclass(type(module), ModuleType) else None
    return path if isinstance(path, str) and is_source(path) else None


def state_of(value: Any) -> object:
    """Differs once a variable was assigned, or its value was filled. It calls none of the project's code."""
    kind = type(value)
    for container in (dict, list, set):
        if issubclass(kind, container):
            return id(value), container.__len__(value)
    if kind is CACHED_FUNCTION:
        return value.cache_info().misses
    return id(value)


class Variables:
    """The variables of a module and of its classes, as last seen."""

    def __init__(self, module: ModuleType) -> None:
        own = vars(module)
        classes = [v for v in list(own.values()) if issubclass(type(v), type) and vars(v).get("__module__") == module.__name__]
        self.spaces: list[tuple[Mapping[str, Any], dict[str, object]]] = [
            (space, {name: state_of(value) for name, value in list(space.items())}) for space in [own, *map(vars, classes)]
        ]

    def changed(self, names: set[str]) -> Iterator[tuple[int, str]]:
        for space, states in self.spaces:
            for name in space.keys() & names:
                state = state_of(space.get(name))
                if states.get(name) != state:
                    states[name] = state
                    yield id(states), name


class Recorder:
    """Divides the work into parts, and finds which part uses which.

    Code uses the import of each module that it names, and the last part that changed a variable that it names.
    That goes by bare names, which can add needless uses.
    """

    def __init__(self) -> None:
        self.search = Part(search=True)
        self.stack = [Part(shared=True)]
        self.named: dict[Part, tuple[set[str], set[str]]] = {}  # the names and paths so far of the parts on the stack
        self.parts = [self.search, *self.stack]
        self.imports: dict[str, Part] = {}  # by the module's name, and by its path
        self.providers: dict[str, dict[object, Part]] = {}
        # pytest may have loaded some of the project for its own use.
        self.variables = {path: Variables(module) for module in list(sys.modules.values()) if (path := source_of(module))}
        self.ran: set[str] = set()
        self.calls = Calls()
        self.announce()
        self.watch_imports()
        os.register_at_fork(after_in_parent=lambda: self.stack[-1].facts.update(doubt="it forked Python"))

    def new(self, **facts: object) -> Part:
        self.parts.append(Part(**facts))
        return self.parts[-1]

    def announce(self) -> None:
        try:
            stat("/proc/tq-label/" + self.stack[-1].label)
        except OSError:
            pass

    @contextlib.contextmanager
    def within(self, part: Part) -> Iterator[None]:
        self.switch(functools.partial(self.stack.append, part))
        try:
            yield
        finally:
            self.switch(self.stack.pop)
            self.named.pop(part, None)

    def switch(self, move: Callable[[], object]) -> None:
        part = self.stack[-1]
        codes, whole = self.calls.take()
        if not whole:
            part.facts["doubt"] = "it used a profiler of its own"
        names: set[str] = set()
        paths: set[str] = set()
        for code in codes:
            if is_source(code.co_filename):
                paths.add(code.co_filename)
                names.update(code.co_names, [code.co_name])
                if code.co_name != "<module>":
                    part.ran.setdefault(code.co_filename, set()).add(code.co_firstlineno)
        names.update([word for name in names if "." in name for word in name.split(".")])
        for name in names & self.providers.keys():
            part.uses.update(self.providers[name].values())
        self.ran |= paths
        # A function that was called before an import goes on after it, and is not called again.
        all_names, all_paths = self.named.setdefault(part, (set(), set()))
        all_names |= names
        all_paths |= paths
        for path in all_paths & self.variables.keys():
            for space, name in self.variables[path].changed(all_names):
                providers = self.providers.setdefault(name, {})
                part.uses.add(providers.get(space, part))
                providers[space] = part
        move()
        self.announce()
        self.calls.resume()

    def loaded(self, part: Part, module: Any) -> bool:
        """Notes that a part has loaded a module, and reports whether that is one of the project's."""
        path = source_of(module)
        if not path:
            return False
        part.loads.add(path)
        if self.imports.setdefault(path, part) is part:
            self.variables[path] = Variables(module)
        part.uses.add(self.imports[path])
        return True

    @contextlib.contextmanager
    def importing(self, name: str) -> Iterator[None]:
        importer = self.stack[-1]
        if name in sys.modules:
            yield
        elif threading.current_thread() is not threading.main_thread():
            importer.facts["shared"] = True  # the parts follow the main thread
            yield
        else:
            package, _, last = name.rpartition(".")
            part = self.imports[name] = self.providers.setdefault(last, {})[name] = self.new()
            try:
                with self.within(part):
                    yield
            finally:
                if name in sys.modules and not self.loaded(part, sys.modules[name]):
                    part.facts["shared"] = True
                    self.providers[last].pop(name, None)
                part.uses.add(self.imports.get(package, part))
                importer.uses.add(part)
        importer.uses.add(self.imports.get(name, importer))

    def watch_imports(self) -> None:
        machinery: Any = sys.modules["_frozen_importlib"]
        finder: Any = sys.modules["_frozen_importlib_external"].FileFinder
        find_and_load, import_by_name = machinery._find_and_load, builtins.__import__

        def _find_and_load(name: str, *rest: object) -> object:
            with self.importing(name):
                return find_and_load(name, *rest)

        def __import__(name: str, *rest: Any, **options: Any) -> ModuleType:
            # A module that is loaded already never reaches _find_and_load, and its name may be computed.
            module = import_by_name(name, *rest, **options)
            if name in self.imports:
                self.stack[-1].uses.add(self.imports[name])
            return module

        # Under this file name, tracebacks and a warning's stacklevel pass over the frame.
        for function in (_find_and_load, __import__):
            function.__code__ = function.__code__.replace(co_filename=find_and_load.__code__.co_filename)
        machinery._find_and_load = _find_and_load
        vars(builtins)["__import__"] = __import__
        self.count_as_search(finder, "_fill_cache")
        self.count_as_search(getattr(importlib.metadata, "FastPath"), "children")

    def count_as_search(self, owner: type, name: str) -> None:
        """Gives to the search for modules a method that lists a folder of sys.path."""
        method = getattr(owner, name)

        def search(*arguments: object) -> object:
            on_main = threading.current_thread() is threading.main_thread()
            with self.within(self.search) if on_main else contextlib.nullcontext():
                return method(*arguments)

        setattr(owner, name, search)

    def finish(self) -> list[str]:
        """Returns the sources that ran though no part loaded them."""
        self.switch(lambda: None)
        for part in self.parts:
            part.uses.update(self.imports[path] for path in part.ran.keys() & self.imports.keys())
        return [path for path in self.ran if path not in self.imports]


class Selection:
    """Leaves out the tests that tq names."""

    def __init__(self) -> None:
        self.leave = set(SETTINGS["leave"] or [])
        self.files = {test.partition("::")[0] for test in self.leave} - {test.partition("::")[0] for test in SETTINGS["run"] or []}
        self.tests: list[str] = []

    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> bool | None:
        return os.path.relpath(collection_path, config.rootpath) in self.files or None

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        left = [item for item in items if item.nodeid in self.leave]
        if left:
            items[:] = [item for item in items if item.nodeid not in self.leave]
            config.hook.pytest_deselected(items=left)
        self.tests = [item.nodeid for item in items]

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and self.leave:
            session.exitstatus = pytest.ExitCode.OK

    def pytest_unconfigure(self) -> None:
        if not SETTINGS["trace"]:
            write_log({"parts": [{"test": test} for test in self.tests]})


class Tracing:
    """Gives a part to each test, to each test file, and to each fixture that tests share."""

    def __init__(self) -> None:
        self.recorder = Recorder()
        self.files: dict[str, Part] = {}
        self.fixtures: dict[str, Part] = {}
        self.tests: dict[str, Part] = {}
        self.barren: dict[str, str] = {}  # the outcomes of files, until they yield a test

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, Any, None]:
        with self.recorder.within(self.recorder.search):
            yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        file = collector.getparent(pytest.File)  # type: ignore[type-abstract]
        if file is None or isinstance(file, pytest.Package):
            yield
            return
        if file.nodeid not in self.files:
            self.files[file.nodeid], self.barren[file.nodeid] = self.recorder.new(), "skipped"
        part = self.files[file.nodeid]
        if isinstance(file, pytest.Module):
            part.loads.update(str(path) for path in [file.path, *(folder / "__init__.py" for folder in file.path.parents)])
        with self.recorder.within(part):
            report = (yield).get_result()
        if not self.recorder.loaded(part, vars(file).get("_obj")) and str(file.path) not in self.recorder.imports:
            part.loads.discard(str(file.path))
        if report.failed:
            self.barren[file.nodeid] = "failed"

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            part = self.tests[item.nodeid] = self.recorder.new(test=item.nodeid)
            file = item.nodeid.partition("::")[0]
            part.uses.add(self.files.get(file, part))
            if self.barren.get(file) == "skipped":
                del self.barren[file]
        # Such a file stands in for the tests that it may gain.
        for file, outcome in self.barren.items():
            self.recorder.new(test=file, outcome=outcome).uses.add(self.files[file])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        with self.recorder.within(self.tests.get(item.nodeid) or self.recorder.new(shared=True)):
            yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        if fixturedef.scope == "function":
            yield
            return
        part = self.fixtures[fixturedef.argname] = self.recorder.new()
        self.recorder.stack[-1].uses.add(part)
        with self.recorder.within(part):
            yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        # The request also knows the fixtures that the test asked for as it ran.
        names = getattr(getattr(item, "_request", None) or item, "fixturenames", [])
        self.recorder.stack[-1].uses.update(self.fixtures[name] for name in names if name in self.fixtures)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        facts = self.tests[report.nodeid].facts if report.nodeid in self.tests else {}
        if report.failed or "outcome" not in facts and (report.skipped or report.when == "call"):
            facts["outcome"] = report.outcome

    def pytest_unconfigure(self) -> None:
        whole = self.recorder.finish()
        write_log({"program": sys.executable, "parts": [part.describe() for part in self.recorder.parts], "whole": whole})


def write_log(log: dict[str, object]) -> None:
    (HERE / f"{PROCESS}.log").write_text(json.dumps(log))


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    global active
    if active:
        active = False
        early_config.pluginmanager.register(Selection())
        if SETTINGS["trace"]:
            early_config.pluginmanager.register(Tracing())
