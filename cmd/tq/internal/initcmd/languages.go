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

func (d *draft) addGo() {
	var needs []string
	if regexp.MustCompile(`(?m)^\s*require\b`).MatchString(d.text("go.mod")) && !d.has("vendor/modules.txt") {
		needs = []string{d.name("go", "fetch")}
		d.paragraph(networkComment)
		d.add("step", quote(needs[0]), `cmd = "go mod download"`, "network = True")
	}
	d.paragraph("Checks that every package compiles. go_binary() in @tq//go.star keeps a program.")
	d.add("step", quote(d.name("go", "build")), `cmd = "go build -o /dev/null ./..."`, listArg("needs", needs...))

	tested, skip := d.goTestFolders()
	if !tested {
		return
	}
	name := d.name("go", "test")
	d.loadFrom("go.star", "go_tests")
	d.paragraph("A step " + name + "/PACKAGE for each package with tests.")
	d.add("go_tests", quote(name), `"./..."`, listArg("skip", skip...), listArg("needs", needs...))
	if len(skip) > 0 {
		d.note("build constraints leave out all the tests of %s, so go_tests skips them", strings.Join(quoteAll(skip), ", "))
	}
}

// goTestFolders reports whether the root module has tests, and the packages whose
// tests all need other build tags: go test fails for such a package when it is named.
func (d *draft) goTestFolders() (tested bool, skip []string) {
	foreign := []string{"!**/{testdata,vendor,_*}/**/*.go"}
	var modules []string
	for _, file := range d.glob("*/**/go.mod", "!**/{testdata,vendor,_*}/**") {
		modules = append(modules, path.Dir(file)+"/")
		d.note("%q is another module; give it steps with dir = %[1]q", path.Dir(file))
	}
	builds := map[string]bool{}
	for _, file := range d.glob(append(foreign, "**/[!._]*_test.go")...) {
		if dir := path.Dir(file); !builds[dir] && !slices.ContainsFunc(modules, func(m string) bool { return strings.HasPrefix(file, m) }) {
			ok, err := build.Default.MatchFile(filepath.Join(d.dir, dir), path.Base(file))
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

func (d *draft) addRust() {
	locked := ""
	if d.has("Cargo.lock") {
		locked = " --locked"
	} else {
		d.note("there is no Cargo.lock, so a newer dependency does not rerun the tests; run 'cargo generate-lockfile' and commit it")
	}
	fetch := d.name("cargo", "fetch")
	d.paragraph(networkComment)
	d.add("step", quote(fetch), "cmd = "+quote("cargo fetch"+locked), "network = True")
	d.paragraph("tq keeps this step's own target folder between runs.")
	d.add("step", quote(d.name("cargo", "test")), "cmd = "+quote("cargo test --workspace --offline"+locked), listArg("needs", fetch))
}

func (d *draft) addPython() {
	config := d.text("pyproject.toml")
	if !regexp.MustCompile(`(?m)^\s*\[(project|build-system|dependency-groups|tool\.(poetry|pytest))\b`).MatchString(config) &&
		d.glob("**/test_*.py", "**/*_test.py") == nil {
		return // it only sets up a formatter or the like
	}
	if strings.Contains(config, "[tool.poetry.") {
		d.note("Poetry's own tables of dependencies are not read; name those packages in python_install(more = [...])")
	}
	var more []string
	for _, file := range d.glob("requirements.txt", "requirements[-_]{dev,test,tests}.txt", "{dev,test}[-_]requirements.txt") {
		more = append(more, "-r", file)
	}
	check := "python3 -m compileall -q ."
	name := "compile"
	switch {
	case d.glob("**/test_*.py", "**/*_test.py") != nil || strings.Contains(config, "pytest"):
		name, check, more = "test", "python3 -m pytest", append(more, "pytest")
	case d.glob("test*.py") != nil:
		name, check = "test", "python3 -m unittest"
	}
	install := d.name("python", "install")
	d.loadFrom("python.star", "python_install")
	d.paragraph(networkComment + " This one puts what pyproject.toml\ndepends on in .pydeps.")
	d.add("python_install", quote(install), listArg("groups", pythonTestGroups(config)...), listArg("more", more...))

	source := "$PWD"
	if d.glob("src/**/*.py") != nil {
		source = "$PWD/src"
	}
	d.paragraph("The project itself is imported from its source, not installed.")
	d.add("step", quote(d.name("python", name)), `cmd = 'PYTHONPATH="`+source+`:$PWD/.pydeps" `+check+`'`, listArg("needs", install))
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
		if names = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(groups, name) }); len(names) > 0 {
			return names
		}
	}
	return nil
}

func (d *draft) addMake() {
	for _, file := range []string{"GNUmakefile", "makefile", "Makefile"} {
		if !d.has(file) {
			continue
		}
		text := d.text(file)
		for _, target := range []string{"test", "check", "tests"} {
			if regexp.MustCompile(`(?m)^([^\s#:=]+ +)*` + target + `( +[^\s#:=]+)* *::?([^:=]|$)`).MatchString(text) {
				d.paragraph("A step starts from a fresh clone, and only what it lists in outputs reaches the checkout.")
				d.add("step", quote(d.name("make", "test")), "cmd = "+quote("make && make "+target))
				return
			}
		}
		d.paragraph(`"auto" keeps whatever the command writes. With a list of outputs, it starts from a fresh clone.`)
		d.add("step", quote(d.name("make", "build")), `cmd = "make"`, `outputs = "auto"`)
		return
	}
}
