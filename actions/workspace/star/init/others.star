"""The kinds of project that take a step or two."""

load("@tq//init/writer.star", "NETWORK", "add", "code", "first_of", "note", "paragraph", "reserve", "table")

def add_rust(w):
    if "Cargo.toml" not in w["files"]:
        return
    locked = " --locked" if "Cargo.lock" in w["files"] else ""
    if not locked:
        note(w, "Cargo.lock is not committed, so a newer dependency does not rerun the tests; commit it")
    fetch = reserve(w, "cargo", "fetch")
    paragraph(w, NETWORK)
    add(w, "step", fetch, cmd = "cargo fetch" + locked, network = True, outputs = None if locked else ["Cargo.lock"])
    paragraph(w, "Each run is a clean build, in which tq reuses the crates that have not changed.")
    add(w, "step", reserve(w, "cargo", "test"), cmd = "cargo test --workspace --offline" + locked, needs = [fetch])

def add_java(w):
    maven = "pom.xml" in w["files"]
    if maven:
        wrapper = "mvnw" in w["files"]
        cmd, reports = ("./mvnw" if wrapper else "mvn") + " --batch-mode --no-transfer-progress test", "surefire-reports"
        writable = ["~/.m2"] if wrapper else None
    elif first_of(w, "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"):
        cmd = ("./gradlew" if "gradlew" in w["files"] else "gradle") + " --no-daemon --no-build-cache --console=plain test"
        reports, writable = "test-results/test", ["~/.gradle"]
    else:
        return
    has_tests = glob("**/src/test/**/*.{java,kt,groovy,scala}")
    paragraph(w, "%s finds out what to download only as it builds, so this step has the network." % ("Maven" if maven else "Gradle"))
    report = "junit:**/%s/TEST-*.xml" % reports if has_tests else None
    modules = 'glob("*/**/pom.xml", exclude = ["**/src/**"])'
    has_modules = maven and glob("*/**/pom.xml", exclude = ["**/src/**"])
    caches = code('[pom.removesuffix("pom.xml") + "target" for pom in %s]' % modules) if has_modules else None
    add(w, "step", reserve(w, "java", "test" if has_tests else "build"), cmd = cmd, network = True, writable = writable, caches = caches, test_report = report)

def add_cmake(w):
    if "CMakeLists.txt" not in w["files"]:
        return
    build = reserve(w, "cmake", "build")
    paragraph(w, "Each run is a clean build, in which tq reuses the compilations that have not changed.")
    add(w, "step", build, cmd = "cmake -S . -B build && cmake --build build -j $(getconf _NPROCESSORS_ONLN)", outputs = ["build"])
    if _find(r"(?im)^\s*(enable_testing\s*\(|include\s*\(\s*CTest\s*\))", read("CMakeLists.txt")):
        cmd = "ctest --test-dir build --output-on-failure --output-junit junit.xml"
        add(w, "step", reserve(w, "cmake", "test"), cmd = cmd, needs = [build], test_report = "junit:build/junit.xml")

def _add_targets(w, targets, test, build):
    """Adds a step for the first target that tests, else the build. test has a %s for the target."""
    found = [target for target in ["test", "check", "tests"] if target in targets]
    if found:
        paragraph(w, "A step starts from a fresh clone, and only what it lists in outputs reaches the checkout.")
        add(w, "step", reserve(w, "", "test"), cmd = test % found[0])
    elif build:
        paragraph(w, '"auto" takes whatever the command writes as its outputs. Each run starts from a fresh clone.')
        add(w, "step", reserve(w, "", "build"), cmd = build, outputs = "auto")

def add_make(w):
    file = first_of(w, "GNUmakefile", "makefile", "Makefile")
    if file:
        targets = " ".join(_find(r"(?m)^([^\s#:=][^#:=\n]*)::?(?:[^:=]|$)", read(file))).split()
        _add_targets(w, targets, "make && make %s", "make")

def add_just(w):
    file = first_of(w, "justfile", "Justfile", ".justfile")
    if file:
        # A recipe with a parameter that has no default cannot run by its name alone.
        recipes = _find(r"""(?m)^@?([\w-]+)(?: +(?:\*\$?\w+|[+*]?\$?\w+ *= *(?:'[^']*'|"[^"]*"|\w+)))* *:(?:[^=]|$)""", read(file))
        _add_targets(w, recipes, "just %s", "just build" if "build" in recipes else None)

def add_task(w):
    file = first_of(w, *[name + end for end in [".yml", ".yaml", ".dist.yml", ".dist.yaml"] for name in ["Taskfile", "taskfile"]])
    if file:
        tasks = table(_decode(file), "tasks")
        _add_targets(w, tasks, "task --force %s", "task --force build" if "build" in tasks else None)
