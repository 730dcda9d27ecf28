package workspace

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/paths"
)

type tree map[string]string

func (t tree) read(path string) ([]byte, error) {
	if text, ok := t[path]; ok {
		return []byte(text), nil
	}
	return nil, fs.ErrNotExist
}

func (t tree) glob(texts []string) (files []string, err error) {
	patterns := make([]pattern.Pattern, len(texts))
	for i, text := range texts {
		if patterns[i], err = pattern.Parse(text); err != nil {
			return nil, err
		}
	}
	for _, file := range slices.Sorted(maps.Keys(t)) {
		if !excludes(patterns, file) && slices.ContainsFunc(patterns, func(p pattern.Pattern) bool { return p.Covers(file) }) {
			files = append(files, file)
		}
	}
	return files, nil
}

func load(source string, others tree) (*spec.Project, error) {
	files := tree{"WORKSPACE": source}
	maps.Copy(files, others)
	return Load("/ws/WORKSPACE", Options{Glob: files.glob, Read: files.read})
}

func mustLoad(t *testing.T, source string, others tree) *spec.Project {
	t.Helper()
	p, err := load(source, others)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// needsOf gives each step as "name: need need".
func needsOf(p *spec.Project) (lines []string) {
	for _, s := range p.Steps {
		line := s.Name + ":"
		for _, need := range s.Needs {
			line += " " + need.Name
		}
		lines = append(lines, line)
	}
	return lines
}

func TestEveryArgument(t *testing.T) {
	p := mustLoad(t, `workspace(default_branch = "main", remote = "grpc://r", instance = "i", pools = {"p": 2}, platform = {"k": "v"})
step("a", cmd = "true", inputs = None)
step(name = "b", cmd = ("x", "y"), inputs = ["src/", "!src/*.md", "//top", "../up"], outputs = ["out"], dir = "app/[id]",
  needs = ["a", "a"], visible = [".env"], caches = ["c"], unkeyed_inputs = ["/etc/x/", "u"], writable = ["~/w", "/w"],
  env = {"A": "1"}, pass_env = ["P_*"], unkeyed_env = ["U"], secrets = ["S"], network = True, cache = False,
  ttl = "1d12h", timeout = "90s", portable = True, relocatable = True, sandbox = False, observe = False,
  tags = ["slow"], estimate = "0.5d", light = True, pool = "p", test_report = "junit:*.xml", min_tests = 3,
  flaky = True, retries = 2, ports = 4)
mode("m", only = ["slow"], skip = ["x"], env = {"B": "2"}, cache = False)`, nil)
	a := spec.NewStep("a", []string{"sh", "-ec", "true"})
	a.Pos = "WORKSPACE:2"
	const dir = `app/\[id\]/`
	equal(t, p.Steps[1], &spec.Step{
		Name: "b", Pos: "WORKSPACE:3", Cmd: []string{"x", "y"}, Dir: "app/[id]",
		Inputs: []string{dir + "src", "!" + dir + "src/*.md", "top", "app/up"}, Outputs: []string{dir + "out"},
		Needs: []*spec.Step{a}, Visible: []string{dir + ".env"}, Caches: []string{"app/[id]/c"},
		UnkeyedInputs: []string{"/etc/x", dir + "u"}, Writable: []string{"~/w", "/w"},
		Env: map[string]string{"A": "1"}, PassEnv: []string{"P_*"}, UnkeyedEnv: []string{"U"}, Secrets: []string{"S"},
		Network: true, TTL: 36 * time.Hour, Timeout: 90 * time.Second, Portable: true, Relocatable: true,
		Tags: []string{"slow"}, Estimate: 12 * time.Hour, Light: true, Pool: "p",
		TestReport: "junit:" + dir + "*.xml", MinTests: 3, Flaky: true, Retries: 2, Ports: 4,
	})
	p.Steps, p.Tools = nil, nil
	equal(t, p, &spec.Project{
		Root: "/ws", DefaultBranch: "main", Remote: "grpc://r", Instance: "i",
		Pools: map[string]int{"p": 2}, Platform: map[string]string{"k": "v"},
		Modes: map[string]*spec.Mode{"m": {Name: "m", Only: []string{"slow"}, Skip: []string{"x"}, Env: map[string]string{"B": "2"}}},
	})
}

func TestDefaultsAndGroups(t *testing.T) {
	p := mustLoad(t, `workspace(defaults = {"needs": ["fetch"], "env": {"A": "1"}, "inputs": ["src"], "outputs": "auto"})
step("fetch", cmd = "x")
step("unit/a", cmd = "x", dir = "a", env = {"B": "2"}, outputs = ["out"])
step("unit/b/c", cmd = "x", needs = [])
step("unit/all", cmd = "x", needs = ["unit"])`, nil)
	equal(t, needsOf(p), []string{"fetch:", "unit/a: fetch", "unit/b/c:", "unit/all: unit/a unit/b/c"})
	equal(t, p.Steps[1].Env, map[string]string{"A": "1", "B": "2"})
	equal(t, p.Steps[2].Env, map[string]string{"A": "1"})
	equal(t, p.Steps[1].Inputs, []string{"a/src"})
	equal(t, []bool{p.Steps[0].AutoOutputs, p.Steps[1].AutoOutputs}, []bool{true, false})
}

func TestLoadGlobAndRead(t *testing.T) {
	p := mustLoad(t, `load("build/a.star", "define")
load("//build/b.star", "NAMES")
for name in NAMES:
    if name != read("absent", "skip"):
        define(name)`, tree{
		"build/a.star": "load('b.star', 'NAMES')\ndef define(name):\n  step(name, cmd = 'x', inputs = glob(['src'], exclude = ['**/*.md']))",
		"build/b.star": "NAMES = json.decode(read('names.json'))\nstep('once', cmd = 'x')",
		"names.json":   "\ufeff[\"skip\", \"one\"]", "src/[id].ts": "", "src/a.ts": "", "src/a.md": "",
	})
	equal(t, needsOf(p), []string{"once:", "one:"})
	equal(t, p.Steps[1].Pos, "build/a.star:3")
	equal(t, p.Steps[1].Inputs, []string{`src/\[id\].ts`, "src/a.ts"})
}

func TestFileAsEditorsSaveIt(t *testing.T) {
	const clean = "# übung\nstep('試験', cmd = '''a\nb''')\n"
	equal(t, mustLoad(t, "\ufeff"+strings.ReplaceAll(clean, "\n", "\r\n"), nil), mustLoad(t, clean, nil))
}

func TestBadInput(t *testing.T) {
	files := tree{
		"a.star": "load('b.star', 'b')", "b.star": "\nload('a.star', 'a')",
		"m.star": "def m():\n  step('x', cmd = 1)",
	}
	const ok = "step('ok', cmd = 'x')\n"
	cases := map[string]string{
		"step('a', cmd = 'x', needs = ['b'])\nstep('b', cmd = 'x', needs = ['c'])\nstep('c', cmd = 'x', needs = ['b'])": "WORKSPACE:2: steps need each other in a cycle: b -> c -> b",
		"step('a', cmd = 'x', outputs = ['out/'])\nstep('b', cmd = 'x', outputs = ['out/types/'])":                      `WORKSPACE:2: step "b": output "out/types" overlaps "out" of step "a" (WORKSPACE:1); give each step paths of its own, or add "!//out/types" to the outputs of "a"`,
		"step('a', cmd = 'x', outputs = ['out', '!out/t/x'])\nstep('b', cmd = 'x', outputs = ['out/t'])":                "overlaps",
		"step('build', cmd = 'x')\nstep('b', cmd = 'x', needs = ['biuld'])":                                             `WORKSPACE:2: step "b": needs: unknown step "biuld"; did you mean "build"?`,

		ok + ok:                            `WORKSPACE:2: step "ok": that name is taken, at WORKSPACE:1`,
		ok + "step('a', network = true)":   "undefined: true; write True",
		ok + "go_tests('a')":               `undefined: go_tests; add load("@tq//go.star", "go_tests") above`,
		ok + "stpe('a')":                   "WORKSPACE:2: undefined: stpe",
		ok + "step('a' cmd = 'x')":         "WORKSPACE:2: got identifier, want ','",
		ok + "mode('m', only = ['slow'])":  `WORKSPACE:2: mode "m": only: unknown tag "slow"`,
		ok + "workspace(defaults = {})":    "move workspace() above it",
		"workspace(defaults = {'ttl': 3})": "WORKSPACE:1: workspace: defaults: ttl: got the int 3",
		"workspace(pools = {'p': 0})":      "pools: p: got the int 0",
		"workspace()\nworkspace()":         "called already, at WORKSPACE:1",
		"workspace(name = 'x')":            "WORKSPACE.tq",
		"load('@rules//a:b.bzl', 'c')":     "WORKSPACE.tq",
		"# Bazel's root marker\n":          "WORKSPACE.tq",
		"x = 1":                            "defines no step",
		"step('a')":                        "no command",
		"step('a', 'x')":                   "by keyword",
		"step('-a', cmd = 'x')":            "like a flag",
		"step('a\\x1b', cmd = 'x')":        "control character",
		"load('a.star', 'a')":              "b.star:2: cannot load a.star: files load each other: a.star -> b.star -> a.star",
		"load('c.star', 'c')":              "WORKSPACE:1: cannot load c.star: there is no file",
		"load('../c.star', 'c')":           "leaves the workspace",
		"load('@tq//og.star', 'c')":        "ships only @tq//go.star",
		"load('m.star', 'm')\nm()":         "m.star:2: step \"x\": cmd: got the int 1, want a list\n  from WORKSPACE:2",
		"read('nothing')":                  "there is no file nothing",
		"glob(['[a'])":                     "glob: bad pattern",
		"tool('t*', version = 'x')":        "add one plain name",
		"tool('t')":                        "prints their version",
		"tool('t', folders = ['/usr'])":    "holds more than this tool",
		"tool('go', version = 'x')\n" + "tool('go', version = 'y')": "taken, at WORKSPACE:1",
	}
	for argument, want := range map[string]string{
		"input = []":                             `WORKSPACE:1: step "a": unknown argument "input"; did you mean "inputs"?`,
		"colour = None":                          "the arguments are cmd, dir",
		"inputs = 'src'":                         `want a list: ["src"]`,
		"inputs = [['a']]":                       "got a list, want a string",
		"inputs = ['a[']":                        `inputs: bad pattern "a["`,
		"inputs = ['!a']":                        "only exclusions",
		"inputs = ['']":                          "empty",
		"inputs = ['/etc']":                      "outside the workspace",
		"inputs = ['**/../a']":                   "after a wildcard",
		"inputs = ['../../a'], dir = 'd'":        "leaves the workspace",
		"dir = '..'":                             "leaves the workspace",
		"outputs = 'out'":                        `want "auto" or a list`,
		"outputs = ['.']":                        "covers the root",
		"outputs = ['*']":                        "covers .git",
		"outputs = ['.git/hooks']":               "covers .git",
		"outputs = ['W*']":                       "covers WORKSPACE",
		"outputs = ['gen'], inputs = ['gen/in']": `covers the input "gen/in"`,
		"caches = ['.']":                         "cannot be a cache",
		"writable = ['out']":                     "not a host path",
		"writable = ['/ws/out']":                 "use outputs or caches",
		"network = 1":                            "want True or False",
		"env = {'A': 1}":                         "env: A: got the int 1",
		"env = {'A=B': ''}":                      "not the name of a variable",
		"secrets = ['S'], pass_env = ['S']":      "values are in the key",
		"pool = 'p'":                             `unknown pool "p"`,
		"needs = ['a']":                          "cycle: a -> a",
		"test_report = 'junit'":                  "junit:GLOB",
		"retries = -1":                           "whole number",
	} {
		cases["step('a', cmd = 'x', "+argument+")"] = want
	}
	for _, duration := range []string{"", "d", "5", "0s", "-1h", "1d-1h", "1h1d", "1w", "999999d"} {
		cases["step('a', cmd = 'x', ttl = '"+duration+"')"] = "want a duration"
	}
	for source, want := range cases {
		if _, err := load(source, files); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot  %v\nwant %s", source, err, want)
		}
	}
}

func TestOutputsThatStayApart(t *testing.T) {
	for _, pair := range [][2]string{
		{"'out', '!out/types'", "'out/types'"},
		{"'out/types/*.ts'", "'out', '!out/types'"},
		{"'out', '!**/*.map'", "'out/*.js.map'"},
		{"'**/*.css', '!gen'", "'gen'"},
		{"'**/*.css'", "'**/*.pb.go'"},
		{"'out'", "'out2', 'out2/x'"},
	} {
		mustLoad(t, fmt.Sprintf("step('a', cmd = 'x', outputs = [%s])\nstep('b', cmd = 'x', outputs = [%s])", pair[0], pair[1]), nil)
	}
}

func TestLimits(t *testing.T) {
	for source, want := range map[string]string{
		"for i in range(100001): step(str(i), cmd = 'x')": "100,000 steps",
		"while True: pass": "10^8 operations",
	} {
		l := newLoader("/ws", "WORKSPACE", Options{})
		l.interpreter.thread.Steps = maxOperations - 5_000_000 // counting all the way takes seconds
		if _, err := l.interpreter.exec("WORKSPACE", []byte(source)); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "WORKSPACE:1:") {
			t.Errorf("%s: got %v", source, err)
		}
	}
}

func TestFind(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	link := filepath.Join(t.TempDir(), "link")
	if err := os.MkdirAll(root+"/sub/WORKSPACE", 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(root+"/sub", link); err != nil {
		t.Fatal(err)
	}
	if _, err := Find(link); err == nil || !strings.Contains(err.Error(), "tq init") {
		t.Errorf("got %v", err)
	}
	for _, name := range []string{"/WORKSPACE", "/WORKSPACE.tq"} {
		if err := os.WriteFile(root+name, nil, 0o666); err != nil {
			t.Fatal(err)
		}
		file, _ := Find(link)
		equal(t, file, root+name)
	}
}

func TestNearest(t *testing.T) {
	for name, want := range map[string]string{"tets": "test", "LINT": "lint", "unit/cahce": "unit/cache", "x": "", "deploy": ""} {
		equal(t, Nearest(name, []string{"a", "lint", "test", "unit/cache", "unit/cas"}), want)
	}
}

func FuzzNormalize(f *testing.F) {
	f.Add("a/[b]", "!../c/**/*.go")
	f.Fuzz(func(t *testing.T, dir, text string) {
		dir, err := resolvePath(".", dir)
		if err != nil {
			return
		}
		once, err := Normalize(dir, text)
		if err != nil {
			return
		}
		p, err := pattern.Parse(once)
		if err != nil || paths.Within(p.Prefix(), "..") || p.Exclude != strings.HasPrefix(text, "!") {
			t.Errorf("%q in %q became %q: %v", text, dir, once, err)
		}
	})
}

func BenchmarkLoad(b *testing.B) {
	for _, n := range []int{1, 500, 5000} {
		source := fmt.Sprintf(`for i in range(%d):
    step("p%%d" %% i, cmd = "make", dir = "p%%d" %% i, inputs = ["src"], outputs = ["out/sum.txt"], needs = ["p%%d" %% (i // 2)] if i else [])`, n)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				if _, err := load(source, nil); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
