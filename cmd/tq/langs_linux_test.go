package main

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

// langsProject makes a repository whose PATH has the programs, or skips the test.
func langsProject(t *testing.T, programs string, files map[string]string) *tqtest.Project {
	t.Helper()
	p := tqtest.New(t, files)
	for name := range strings.FieldsSeq(programs) {
		path, err := exec.LookPath(name)
		if err != nil {
			t.Skipf("%s is not installed", name)
		}
		if dir := filepath.Dir(path); !slices.Contains(filepath.SplitList(p.Env["PATH"]), dir) {
			p.Env["PATH"] = dir + ":" + p.Env["PATH"]
		}
	}
	p.Env["RUSTUP_HOME"] = cmp.Or(os.Getenv("RUSTUP_HOME"), filepath.Join(os.Getenv("HOME"), ".rustup"))
	p.Env["RUSTUP_AUTO_INSTALL"] = "0"
	p.Write("README.md", "About\n")
	p.Commit()
	return p
}

// langsIsolated skips the rest of a test where a step would see ignored files.
func langsIsolated(t *testing.T) {
	t.Helper()
	p := tqtest.New(t, map[string]string{"WORKSPACE": `step("a", cmd = "test ! -e litter")`, ".gitignore": "litter", "litter": ""})
	if p.Try("run").Code != 0 {
		t.Skip("this machine cannot isolate a step")
	}
}

// A langsEdit adds a line to a file, and names the steps that must then run.
type langsEdit struct{ file, line, reruns string }

// langsRun runs all steps: those of reruns must pass, and the others be cached.
func langsRun(p *tqtest.Project, steps, reruns string) {
	p.T.Helper()
	var want []string
	for step := range strings.FieldsSeq(steps) {
		if slices.Contains(strings.Fields(reruns), step) {
			want = append(want, step+"=PASS")
		} else {
			want = append(want, step+"=CACHED")
		}
	}
	p.Run(strings.Join(want, " "))
}

// langsLife takes a project through its first runs, edits and a littered second checkout.
func langsLife(t *testing.T, p *tqtest.Project, steps string, edits []langsEdit, litter ...string) {
	t.Helper()
	langsRun(p, steps, steps)
	langsRun(p, steps, "")
	readme := langsEdit{"README.md", "More", ""}
	for _, edit := range slices.Concat([]langsEdit{readme}, edits, []langsEdit{readme}) {
		t.Logf("editing %s", edit.file)
		p.Write(edit.file, p.Read(edit.file)+edit.line+"\n")
		langsRun(p, steps, edit.reruns)
	}
	t.Run("littered clone", func(t *testing.T) {
		langsIsolated(t)
		clone := p.Clone()
		clone.T = t
		clone.Write(".git/info/exclude", "*.swp\n*~\n.idea/\n")
		for _, path := range append(litter, ".README.md.swp", "README.md~", ".idea/workspace.xml") {
			clone.Write(path, "litter")
		}
		langsRun(clone, steps, "")
	})
}

func TestLangsGo(t *testing.T) {
	t.Parallel()
	p := langsProject(t, "go", map[string]string{
		"WORKSPACE": `load("@tq//go.star", "go_binary", "go_tests")
# The standard library is compiled once, and quickly.
workspace(defaults = {"pool": "one", "env": {"GOFLAGS": "'-gcflags=all=-N -l -dwarf=false'", "GOGC": "400"}}, pools = {"one": 1})
go_tests("unit", flags = ["-vet=off"])
go_binary("app", flags = ["-trimpath=false"], relocatable = True)
step("all", cmd = "go test -vet=off ./...")`,
		".gitignore": "out/\n*.test\n",
		"go.mod":     "module example.com/m\n\ngo 1.21\n",
		"main.go":    "package main\n\nimport \"example.com/m/a\"\n\nfunc main() { println(a.One) }\n",
		"a/a.go":     "package a\n\nconst One = 1\n",
		"a/a_test.go": `package a
import "testing"
func TestOne(t *testing.T) { if One != 1 { t.Fail() } }
`,
		"b/b_test.go": `package b
import ("os"; "testing")
func TestFixture(t *testing.T) { if _, err := os.ReadFile("testdata/page.md"); err != nil { t.Fatal(err) } }
`,
		"b/testdata/page.md": "page\n",
	})
	const steps = "unit/a unit/b app all"
	langsLife(t, p, steps, []langsEdit{
		{"a/a.go", "// more", "unit/a app all"},
		{"b/testdata/page.md", "more", "unit/b all"},
	}, "a/a.test", "out/other")
	if got := p.Must(p.Path("out/app")); got != "1\n" {
		t.Errorf("the program printed %q", got)
	}
	t.Run("no process", func(t *testing.T) {
		trace := filepath.Join(t.TempDir(), "trace")
		if p.Command("strace", "-o", trace, "true").Run() != nil {
			t.Skip("strace does not run here")
		}
		langsRun(p, steps, "")
		p.Must("strace", "-f", "-e", "trace=execve,execveat", "-o", trace, tqtest.Binary(t), "run")
		if calls, _ := os.ReadFile(trace); strings.Count(string(calls), " execve") != 1 {
			t.Errorf("a run with nothing to do started processes:\n%s", calls)
		}
	})
}

func TestLangsNode(t *testing.T) {
	t.Parallel()
	p := langsProject(t, "node npm", map[string]string{
		"WORKSPACE": `step("test", cmd = "npm test")
step("sum", cmd = "node sum.js")`,
		".gitignore":   "node_modules/\ncoverage/\n",
		"package.json": `{"name": "sum", "scripts": {"test": "node --test"}}`,
		"sum.js":       "module.exports = (a, b) => a + b\n",
		"cases.json":   "[1, 2, 3]\n",
		"sum.test.js":  `const [a, b, c] = require("./cases.json"); require("assert").equal(require("./sum")(a, b), c)`,
	})
	langsLife(t, p, "test sum", []langsEdit{{"sum.js", "// more", "test sum"}, {"cases.json", "", "test"}}, "coverage/old.test.js")
}

func TestLangsPython(t *testing.T) {
	t.Parallel()
	p := langsProject(t, "/usr/bin/python3", map[string]string{
		"WORKSPACE": `step("test", cmd = "/usr/bin/python3 -m pytest")
step("import", cmd = "/usr/bin/python3 -c 'import total'")`,
		".gitignore":    "__pycache__/\n.pytest_cache/\n",
		"total.py":      "def total(text):\n    return sum(map(int, text.split()))\n",
		"numbers.csv":   "1 2\n",
		"test_total.py": "from total import total\n\ndef test_total():\n    assert total(open('numbers.csv').read()) == 3\n",
	})
	if p.Command("/usr/bin/python3", "-c", "import pytest").Run() != nil {
		t.Skip("pytest is not installed")
	}
	langsLife(t, p, "test import", []langsEdit{{"total.py", "# more", "test import"}, {"numbers.csv", "0", "test"}},
		"__pycache__/total.cpython-311.pyc", ".pytest_cache/v/cache/lastfailed")
}

func TestLangsRust(t *testing.T) {
	t.Parallel()
	p := langsProject(t, "cargo cc", map[string]string{
		"WORKSPACE": `step("test", cmd = "cargo test --offline --lib")
step("check", cmd = "cargo check --offline")`,
		".gitignore": "target/\n",
		"Cargo.toml": "[package]\nname = \"one\"\nversion = \"0.1.0\"\nedition = \"2021\"\n",
		"Cargo.lock": "version = 3\n\n[[package]]\nname = \"one\"\nversion = \"0.1.0\"\n",
		"guide.md":   "Guide\n",
		"one.csv":    "1\n",
		"src/lib.rs": `#![doc = include_str!("../guide.md")]
#[test] fn one() { assert_eq!(std::fs::read_to_string("one.csv").unwrap().trim(), "1") }
`,
	})
	langsLife(t, p, "test check", []langsEdit{
		{"src/lib.rs", "// more", "test check"},
		{"one.csv", "", "test"},
		{"guide.md", "More", "test check"}, // a warm cargo would only have stat'ed it
	}, "target/debug/one")
}

func TestLangsC(t *testing.T) {
	t.Parallel()
	p := langsProject(t, "make cc", map[string]string{
		"WORKSPACE": `step("a", cmd = "make a && ./a")
step("b", cmd = "make b && ./b < input.csv")`,
		".gitignore": "*.o\n/a\n/b\n",
		"Makefile":   "a: a.o\nb: b.o\n",
		"zero.h":     "#define ZERO 0\n",
		"a.c":        "#include \"zero.h\"\nint main(void) { return ZERO; }\n",
		"b.c":        "#include <stdio.h>\nint main(void) { return getchar() != '1'; }\n",
		"input.csv":  "1\n",
	})
	langsLife(t, p, "a b", []langsEdit{{"zero.h", "// more", "a"}, {"b.c", "// more", "b"}, {"input.csv", "2", "b"}}, "a.o", "b")
}

func TestLangsJava(t *testing.T) {
	t.Parallel()
	p := langsProject(t, "java javac", map[string]string{
		"WORKSPACE": `step("build", cmd = "javac -J-XX:TieredStopAtLevel=1 -d classes Check.java", outputs = ["classes"])
step("test", cmd = "java -cp classes Check < data/input.csv", needs = ["build"])`,
		".gitignore":     "classes/\n*.class\n",
		"Check.java":     "class Check { public static void main(String[] a) throws Exception { System.exit(System.in.read() - '1'); } }\n",
		"data/input.csv": "1\n",
	})
	langsLife(t, p, "build test", []langsEdit{{"Check.java", "class More {}", "build test"}, {"data/input.csv", "2", "test"}}, "Check.class")
}

func TestLangsSkimInPlace(t *testing.T) {
	t.Parallel()
	p := toolsProject(t, `step("a", cmd = "scan; test -f .git/HEAD; test -f .tq/format")
step("litter", cmd = "scan; test -f stamp")`)
	p.Env["TQ_SANDBOX"] = "in-place"
	p.Write(".gitignore", "stamp")
	p.Write("stamp", "")
	p.Run("a=PASS litter=PASS")
	p.Write("README.md", "Another text\n")
	p.Run("a=CACHED litter=PASS")
}
