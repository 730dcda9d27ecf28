package initcmd

import (
	"go/build"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const networkComment = "Only a step with network = True can download."

func (g *generator) addGo() {
	var needs []string
	if regexp.MustCompile(`(?m)^\s*require\b`).MatchString(g.project.text("go.mod")) && !g.project.has("vendor/modules.txt") {
		needs = []string{g.name("go", "fetch")}
		g.paragraph(networkComment)
		g.add("step", quote(needs[0]), `cmd = "go mod download"`, "network = True")
	}
	g.paragraph("Checks that every package compiles. go_binary() in @tq//go.star keeps a program.")
	g.add("step", quote(g.name("go", "build")), `cmd = "go build -buildvcs=false -o /dev/null ./..."`, listArg("needs", needs...))

	tested, skip := g.goTestFolders()
	if !tested {
		return
	}
	name := g.name("go", "test")
	g.loadFrom("go.star", "go_tests")
	g.paragraph("A step " + name + "/PACKAGE for each package with tests.")
	g.add("go_tests", quote(name), `"./..."`, listArg("skip", skip...), listArg("needs", needs...))
	if len(skip) > 0 {
		g.note("build constraints leave out all the tests of %s, so go_tests skips them", strings.Join(quoteAll(skip), ", "))
	}
}

// goTestFolders reports whether the root module has tests, and the packages whose
// tests all need other build tags: go test fails for such a package when it is named.
func (g *generator) goTestFolders() (tested bool, skip []string) {
	foreign := []string{"!**/{testdata,vendor,_*}/**/*.go"}
	var modules []string
	for _, file := range g.project.glob("*/**/go.mod", "!**/{testdata,vendor,_*}/**") {
		modules = append(modules, path.Dir(file)+"/")
		g.note("%q is another module; give it steps with dir = %[1]q", path.Dir(file))
	}
	builds := map[string]bool{}
	for _, file := range g.project.glob(append(foreign, "**/[!._]*_test.go")...) {
		if dir := path.Dir(file); !builds[dir] && !slices.ContainsFunc(modules, func(m string) bool { return strings.HasPrefix(file, m) }) {
			ok, err := build.Default.MatchFile(filepath.Join(g.project.dir, dir), path.Base(file))
			builds[dir] = ok || err != nil
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(builds)) {
		if builds[dir] {
			tested = true
		} else {
			skip = append(skip, strings.TrimSuffix("./"+dir, "/."))
		}
	}
	return tested, skip
}

func (g *generator) addRust() {
	locked := ""
	if g.project.has("Cargo.lock") {
		locked = " --locked"
	} else {
		g.note("there is no Cargo.lock, so a newer dependency does not rerun the tests; run 'cargo generate-lockfile' and commit it")
	}
	fetch := g.name("cargo", "fetch")
	g.paragraph(networkComment)
	g.add("step", quote(fetch), "cmd = "+quote("cargo fetch"+locked), "network = True")
	g.paragraph("tq keeps this step's own target folder between runs.")
	g.add("step", quote(g.name("cargo", "test")), "cmd = "+quote("cargo test --workspace --offline"+locked), listArg("needs", fetch))
}

func (g *generator) addPython() {
	config := g.project.text("pyproject.toml")
	if !regexp.MustCompile(`(?m)^\s*\[(project|build-system|dependency-groups|tool\.(poetry|pytest))\b`).MatchString(config) &&
		g.project.glob("**/test_*.py", "**/*_test.py") == nil {
		return // it only sets up a formatter or the like
	}
	if strings.Contains(config, "[tool.poetry.") {
		g.note("Poetry's own tables of dependencies are not read; name those packages in python_install(more = [...])")
	}
	var more []string
	for _, file := range g.project.glob("requirements.txt", "requirements[-_]{dev,test,tests}.txt", "{dev,test}[-_]requirements.txt") {
		more = append(more, "-r", file)
	}
	check := "python3 -m compileall -q ."
	name := "compile"
	switch {
	case g.project.glob("**/test_*.py", "**/*_test.py") != nil || strings.Contains(config, "pytest"):
		name, check, more = "test", "python3 -m pytest", append(more, "pytest")
	case g.project.glob("test*.py") != nil:
		name, check = "test", "python3 -m unittest"
	}
	install := g.name("python", "install")
	g.loadFrom("python.star", "python_install")
	g.paragraph(networkComment + " This one puts what pyproject.toml\ndepends on in .pydeps.")
	g.add("python_install", quote(install), listArg("groups", pythonTestGroups(config)...), listArg("more", more...))

	source := "$PWD"
	if g.project.glob("src/**/*.py") != nil {
		source = "$PWD/src"
	}
	g.paragraph("The project itself is imported from its source, not installed.")
	g.add("step", quote(g.name("python", name)), `cmd = 'PYTHONPATH="`+source+`:$PWD/.pydeps" `+check+`'`, listArg("needs", install))
}

// pythonTestGroups returns the extras and dependency groups that are named for testing, else dev.
func pythonTestGroups(config string) []string {
	var groups []string
	inGroups := false
	for line := range strings.Lines(config) {
		line, _, _ = strings.Cut(line, "#")
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") {
			inGroups = line == "[dependency-groups]" || line == "[project.optional-dependencies]"
		} else if key, _, ok := strings.Cut(line, "="); ok && inGroups {
			groups = append(groups, strings.Trim(key, `"' `))
		}
	}
	for _, names := range [][]string{{"test", "tests", "testing"}, {"dev"}} {
		names = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(groups, name) })
		if len(names) > 0 {
			return names
		}
	}
	return nil
}

var enablesTests = regexp.MustCompile(`(?im)^\s*(enable_testing\s*\(|include\s*\(\s*CTest\s*\))`)

func (g *generator) addCMake() {
	build := g.name("cmake", "build")
	g.paragraph("Each run is a clean build, in which tq reuses the compilations that have not changed.")
	g.add("step", quote(build), `cmd = "cmake -S . -B build && cmake --build build -j $(getconf _NPROCESSORS_ONLN)"`, `outputs = ["build"]`)
	if enablesTests.MatchString(g.project.text("CMakeLists.txt")) {
		g.add("step", quote(g.name("cmake", "test")), `cmd = "ctest --test-dir build --output-on-failure --output-junit junit.xml"`,
			listArg("needs", build), `test_report = "junit:build/junit.xml"`)
	}
}

func (g *generator) addMake() {
	for _, file := range []string{"GNUmakefile", "makefile", "Makefile"} {
		if !g.project.has(file) {
			continue
		}
		text := g.project.text(file)
		for _, target := range []string{"test", "check", "tests"} {
			if regexp.MustCompile(`(?m)^([^\s#:=]+ +)*` + target + `( +[^\s#:=]+)* *::?([^:=]|$)`).MatchString(text) {
				g.paragraph("A step starts from a fresh clone, and only what it lists in outputs reaches the checkout.")
				g.add("step", quote(g.name("make", "test")), "cmd = "+quote("make && make "+target))
				return
			}
		}
		g.paragraph(`"auto" takes whatever the command writes as its outputs. Each run starts from a fresh clone.`)
		g.add("step", quote(g.name("make", "build")), `cmd = "make"`, `outputs = "auto"`)
		return
	}
}
