package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/cmd/tq/internal/tracecmd/traces"
)

// traceProject skips the test where steps cannot be isolated and observed.
func traceProject(t *testing.T, files map[string]string) *tqtest.Project {
	t.Helper()
	probe := tqtest.New(t, map[string]string{"WORKSPACE": `step("a", cmd = "true")`})
	if out := probe.Run("a=PASS", "--json"); !strings.Contains(out.Stdout, "isolated and observed") {
		t.Skip("steps cannot be isolated and observed here")
	}
	return tqtest.New(t, files)
}

func traceJSON[T any](p *tqtest.Project, code int, args ...string) (value T) {
	p.T.Helper()
	out := p.TQ(code, append([]string{"trace", "--json"}, args...)...)
	if err := json.Unmarshal([]byte(out.Stdout), &value); err != nil {
		p.T.Fatalf("%v in %s", err, out)
	}
	return value
}

// traceAffects expects tests by their names, and whole steps as STEP:*.
func traceAffects(p *tqtest.Project, want string, args ...string) {
	p.T.Helper()
	selection := traceJSON[traces.Selection](p, 0, append([]string{"affected"}, args...)...)
	var got []string
	for _, a := range selection.Affected {
		if a.Test == "" {
			a.Test = a.Step + ":*"
		}
		got = append(got, a.Test)
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		p.T.Errorf("affected: want %q, got %+v", want, selection)
	}
}

// traceEdit replaces text in a file, and returns what undoes that.
func traceEdit(p *tqtest.Project, path, old, replacement string) (undo func()) {
	p.T.Helper()
	was := p.Read(path)
	if !strings.Contains(was, old) {
		p.T.Fatalf("%s lacks %q", path, old)
	}
	p.Write(path, strings.Replace(was, old, replacement, 1))
	return func() { p.Write(path, was) }
}

func traceSays(t *testing.T, out tqtest.Output, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(out.Stdout+out.Stderr, text) {
			t.Errorf("want %q in %s", text, out)
		}
	}
}

const traceCalc = `package calc

import (
	_ "embed"

	"example.com/m/word"
)

//go:embed banner.txt
var Banner string

const two = 2

var Ready = prepare()

func prepare() bool { return true }

func Double(n int) int { return n * two }

func Greet() string { return word.Hello() }

func InChild() int { return 7 }

func CleanUp() int { return 0 }

func Unused() int { return 1 }
`

const traceCalcTests = `package calc

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
)

func TestMain(m *testing.M) {
	switch os.Getenv("ROLE") {
	case "child":
		os.Exit(InChild())
	case "victim":
		self, _ := os.FindProcess(os.Getpid())
		self.Kill()
	}
	os.Exit(m.Run() + CleanUp())
}

func want(t *testing.T, got, wanted any) {
	if got != wanted {
		t.Fatal(got)
	}
}

func spawn(role string) int {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "ROLE="+role)
	cmd.Run()
	return cmd.ProcessState.ExitCode()
}

func TestDouble(t *testing.T) { want(t, Double(2), 4) }

func TestChild(t *testing.T) { want(t, spawn("child"), 7) }

func TestFile(t *testing.T) {
	if _, err := os.ReadFile("testdata/in.txt"); err != nil {
		t.Fatal(err)
	}
}

func TestLosesChild(t *testing.T) { spawn("victim") }

func ExampleGreet() {
	fmt.Println(Greet())
	// Output: hello
}
`

func TestTraceGo(t *testing.T) {
	t.Parallel()
	env, err := exec.Command("go", "env", "GOROOT", "GOCACHE").Output()
	if err != nil {
		t.Skip("needs the go command:", err)
	}
	goroot, cache, _ := strings.Cut(strings.TrimSpace(string(env)), "\n")
	p := traceProject(t, map[string]string{
		// With a cache of its own, the step would first compile the standard library.
		"WORKSPACE":            fmt.Sprintf(`step("unit", cmd = "go test ./calc/...", env = {"GOCACHE": %q}, writable = [%[1]q])`, cache),
		"go.mod":               "module example.com/m\n\ngo 1.22\n",
		"calc/calc.go":         traceCalc,
		"calc/calc_test.go":    traceCalcTests,
		"calc/banner.txt":      "hi",
		"calc/testdata/in.txt": "in",
		"word/word.go":         "package word\n\nfunc Hello() string { return \"hello\" }\n",
		"word/word_test.go":    "package word\n\nconst unrelated = 1\n",
	})
	p.Env["PATH"] = filepath.Join(goroot, "bin") + ":" + p.Env["PATH"]
	p.Commit()

	traceSays(t, p.TQ(0, "trace", "record"), "4 of 5 traces complete", "TestLosesChild: a process could not be followed")
	traceSays(t, p.TQ(1, "trace", "census"), "(80.0%)", "not met")
	p.TQ(0, "trace", "census", "--min", "80")

	const all = "ExampleGreet TestChild TestDouble TestFile TestLosesChild"
	for _, edit := range []struct{ path, old, replacement, want string }{
		{"word/word_test.go", "= 1", "= 2", "TestLosesChild"},
		{"word/word.go", `"hello"`, `"bye"`, "ExampleGreet TestLosesChild"},
		{"calc/calc.go", "return 7", "return 8", "TestChild TestLosesChild"},
		{"calc/calc_test.go", "t.Fatal(got)\n\t}\n}", "t.Error(got)\n\t}\n}\n\nfunc TestNew(*testing.T) {}", "TestChild TestDouble TestLosesChild TestNew"},
		{"calc/testdata/in.txt", "in", "out", "TestFile TestLosesChild"},
		{"calc/calc.go", "return 1", `return "does not compile"`, all},
		{"calc/calc.go", "return true", "return false", all},
		{"calc/calc.go", "return 0", "return 3", all},
		{"calc/calc.go", "two = 2", "two = 3", all},
		{"calc/banner.txt", "hi", "ho", all},
		{"go.mod", "1.22", "1.21", all},
		{"WORKSPACE", "go test", "go test -short", "unit:*"},
	} {
		undo := traceEdit(p, edit.path, edit.old, edit.replacement)
		t.Logf("%s: %s", edit.path, edit.replacement)
		traceAffects(p, edit.want)
		undo()
	}
	p.Write("word/more.go", "package word\n\nfunc init() {}\n")
	p.Write("calc/sub/sub_test.go", "package sub\n")
	traceAffects(p, all+" unit:*")
	traceSays(t, p.TQ(2, "trace", "audit"), "out of date")
	p.Must("git", "clean", "-fdq")

	// The traces match the checkout, and the earlier commit had another Double.
	undo := traceEdit(p, "calc/calc.go", "n * two", "n + n")
	p.Commit()
	undo()
	traceAffects(p, "TestDouble TestLosesChild", "HEAD")

	traceSays(t, p.TQ(0, "trace", "audit"), "4 as traced", "once per process", "calc/calc.go: prepare", "calc/calc.go: CleanUp")
	traceTamper(p, func(g *traces.Group) {
		for i := range g.Tests {
			g.Tests[i].Functions, g.Tests[i].Files = nil, nil
		}
	})
	traceSays(t, p.TQ(1, "trace", "audit"), "TestDouble: it ran calc/calc.go: Double, which its trace lacks")
	traceSays(t, p.TQ(1, "trace", "file-census"), "3 as traced, 1 not", "TestFile: it reads the content of calc/testdata/in.txt")
}

// traceTamper edits the recording of the step unit.
func traceTamper(p *tqtest.Project, edit func(*traces.Group)) {
	p.T.Helper()
	store := traces.StoreAt(p.Path(".tq/traces"))
	r, err := store.Load("unit")
	if err == nil {
		edit(r.Groups[0])
		err = store.Save(r)
	}
	if err != nil {
		p.T.Fatal(err)
	}
}

const traceRunner = "#!/bin/sh\nfor file; do sh -e \"$file\" || exit 1; done\n"

func TestTraceSuite(t *testing.T) {
	t.Parallel()
	p := traceProject(t, map[string]string{
		"WORKSPACE": `
step("gen", cmd = "cp seed made", outputs = ["made"])
suite("sh", files = ["t/*.sh"], cmd = ["./run"])
suite("late", files = ["late.sh"], cmd = ["./run"], needs = ["gen"])
mode("loud", env = {"LOUD": "1"})`,
		".gitignore": "made\n*.log\n",
		"run":        traceRunner,
		"seed":       "1",
		"late.sh":    "grep -q 1 made",
		"t/read.sh":  "grep -q a data/link; echo litter > litter",
		"t/list.sh":  `test "$(ls names)" = one`,
		"t/none.sh":  "test ! -e data/later",
		"data/a":     "a",
		"names/one":  "",
	})
	p.Must("ln", "-s", "a", "data/link")
	p.Commit()
	for _, check := range []string{"census", "audit", "file-census", "affected"} {
		traceSays(t, p.TQ(2, "trace", check), "tq trace record")
	}
	if _, err := os.Stat(p.Path(".tq")); err == nil {
		t.Error("a check made a store")
	}

	traceSays(t, p.TQ(0, "trace", "record"), "3 of 3 traces complete", "gen: refused")
	if _, err := os.Stat(p.Path("litter")); err == nil {
		t.Error("a traced test wrote in the checkout")
	}
	traceSays(t, p.TQ(0, "trace", "census"), "4 of 4 tests complete")
	traceSays(t, p.TQ(0, "trace", "file-census"), "4 as traced")
	first, second := traceJSON[traces.Check](p, 0, "audit", "--sample", "2"), traceJSON[traces.Check](p, 0, "audit", "--sample", "2")
	if len(first.Tests) != 2 || first.Tests[0].TestID != second.Tests[0].TestID || first.Tests[1].TestID != second.Tests[1].TestID {
		t.Errorf("one seed chose %+v, then %+v", first, second)
	}
	p.TQ(1, "trace", "overhead", "sh", "--rounds", "1", "--max-cpu", "0.0001")

	p.Write("names/ignored.log", "")
	traceAffects(p, "gen:*")
	traceAffects(p, "late/late.sh:*", "--mode", "loud", "--step", "late")
	p.Write("data/a", "b")
	traceAffects(p, "gen:* t/read.sh")
	p.Write("data/later", "")
	p.Write("names/two", "")
	traceAffects(p, "gen:* t/list.sh t/none.sh t/read.sh")
	p.Must("sh", "-ec", "git checkout -q .; git clean -fdq")
	p.Write("seed", "2")
	traceAffects(p, "gen:* late.sh")
	traceSays(t, p.TQ(2, "trace", "affected", "no-such-ref"), "cannot compare with no-such-ref")

	if out := p.TQ(0, "run", "sh"); strings.Contains(p.Read(".tq/last/steps.tsv"), "CACHED") {
		t.Errorf("tracing stored a result: %s", out)
	}
	stored, _ := filepath.Glob(p.Path(".tq/traces/*/*.json"))
	for _, file := range stored {
		p.Must("sh", "-c", `echo "{" > "$0"`, file)
	}
	traceSays(t, p.TQ(2, "trace", "census"), "damaged")
}

func TestTraceGivesReasons(t *testing.T) {
	t.Parallel()
	shared := t.TempDir()
	p := traceProject(t, map[string]string{
		"WORKSPACE": fmt.Sprintf(`
suite("sh", files = ["t/*.sh"], cmd = ["sh", "-e"], chunk = 1, writable = [%q], env = {"SHARED": %[1]q})
step("tap", cmd = "echo 1..1; echo ok 1", test_report = "tap")
step("blind", cmd = ["go", "test"], observe = False, env = {"PATH": "/nowhere"})`, shared),
		"t/fails.sh":   "false",
		"t/killed.sh":  "kill -9 $$",
		"t/moves.sh":   `cat data; touch "$SHARED/read"; until test -e "$SHARED/edited"; do sleep 0.02; done`,
		"t/wanders.sh": `if test -e "$SHARED/second"; then cat b; else cat a; fi`,
		"data":         "old",
		"a":            "",
		"b":            "",
	})
	var out strings.Builder
	record := p.Command(tqtest.Binary(t), "trace", "record")
	record.Stdout, record.Stderr = &out, &out
	if err := record.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = record.Process.Kill() })
	tqtest.Eventually(t, "the test has read its file", func() bool { _, err := os.Stat(filepath.Join(shared, "read")); return err == nil })
	p.Write("data", "new")
	p.Must("touch", filepath.Join(shared, "edited"))
	if _ = record.Wait(); record.ProcessState.ExitCode() != 1 {
		t.Fatalf("want exit 1, got %s\n%s", record.ProcessState, &out)
	}
	if got := p.Statuses(); got["tap"] != "PASS" || got["blind"] != "FAIL" {
		t.Errorf("the refused steps did not run as usual: %v", got)
	}
	traceSays(t, p.TQ(1, "trace", "census"), "t/fails.sh: did not pass: exit 1", "t/killed.sh: killed", "t/moves.sh: a source changed meanwhile: data",
		"tap: 0 of 1 test traced; refused", "blind: refused: it runs unobserved", "1 of 5 tests complete", "partial")
	traceAffects(p, "blind:* t/fails.sh t/killed.sh t/moves.sh tap:*")

	p.TQ(0, "trace", "audit")
	p.Must("touch", filepath.Join(shared, "second"))
	traceSays(t, p.TQ(1, "trace", "audit"), "it read the content of b, which its trace lacks", "it did not read the content of a")
	traceSays(t, p.TQ(1, "trace", "file-census"), "with only its recorded files in sight it failed")
	traceSays(t, p.TQ(2, "trace", "overhead", "tap"), "unavailable")
	p.Env["TQ_SANDBOX"] = "in-place"
	traceSays(t, p.TQ(2, "trace", "file-census"), "nothing can be hidden")
}
