package outcomes

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tq/tq/executor/journal"
)

func writeTree(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// runIn returns what a command printed, whether or not it passed.
func runIn(t *testing.T, dir string, cmd ...string) string {
	t.Helper()
	if len(cmd) == 0 {
		t.Fatal("no command")
	}
	c := exec.Command(cmd[0], cmd[1:]...)
	c.Dir = dir
	c.Env = append(os.Environ(), "GOWORK=off", "PYTEST_ADDOPTS=", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", "NODE_OPTIONS=")
	out, err := c.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	return string(out)
}

func readInto(format, name string, r io.Reader, into *journal.Tests) {
	problems := Scan(format, name, r, func(c Case) { c.AddTo(into) })
	into.Problems = append(into.Problems, problems...)
}

func read(format, text string) *journal.Tests {
	tests := new(journal.Tests)
	readInto(format, "report", strings.NewReader(text), tests)
	return tests
}

// expect checks every case. Keys are "suite|name", and values "outcome: part of the message".
func expect(t *testing.T, tests *journal.Tests, want map[string]string, problems ...string) {
	t.Helper()
	want = maps.Clone(want)
	counts := map[journal.Outcome]int{}
	for _, c := range tests.Cases {
		counts[c.Outcome]++
		key := c.Suite + "|" + c.Name
		outcome, part, _ := strings.Cut(want[key], ": ")
		if string(c.Outcome) != outcome || !strings.Contains(c.Message, part) {
			t.Errorf("%s is %s with %q, want %q", key, c.Outcome, c.Message, want[key])
		}
		delete(want, key)
	}
	if len(want) > 0 {
		t.Errorf("missing: %v", want)
	}
	if tests.Passed != counts[journal.TestPassed] || tests.Failed != counts[journal.TestFailed] || tests.Skipped != counts[journal.TestSkipped] {
		t.Errorf("counts are %d, %d and %d for the cases %v", tests.Passed, tests.Failed, tests.Skipped, counts)
	}
	if !slices.EqualFunc(tests.Problems, problems, strings.Contains) {
		t.Errorf("problems are %q, want %q", tests.Problems, problems)
	}
}

func find(t *testing.T, tests *journal.Tests, name string) journal.Test {
	t.Helper()
	i := slices.IndexFunc(tests.Cases, func(c journal.Test) bool { return c.Name == name })
	if i < 0 {
		t.Fatalf("no test %q in %+v", name, tests)
	}
	return tests.Cases[i]
}

func expectRan(t *testing.T, tests *journal.Tests, want ...string) {
	t.Helper()
	var ran []string
	for _, c := range tests.Cases {
		if c.Outcome != journal.TestSkipped {
			ran = append(ran, c.Name)
		}
	}
	if slices.Sort(ran); !slices.Equal(ran, want) {
		t.Errorf("ran %q, want %q", ran, want)
	}
}

func TestGoTest(t *testing.T) {
	t.Parallel()
	dir := writeTree(t, map[string]string{
		"go.mod": "module m\ngo 1.24\n",
		"a/a_test.go": `package a
import ("testing"; "fmt")
func TestGood(t *testing.T) { fmt.Print("{\"Action\":\"fail\"}") }
func TestTable(t *testing.T) {
	t.Run("x (1)", func(t *testing.T) { t.Error("\x1b[31mgot 2\x1b[0m") })
	t.Run("y", func(t *testing.T) {})
}
func TestTableMore(t *testing.T) {}
func TestSkip(t *testing.T) { t.Log("noise"); t.Skip("no database") }
func BenchmarkOne(b *testing.B) {}`,
		"broken/b_test.go": "package broken\nvar _ int = missing\n",
		"crash/c_test.go": `package crash
import ("testing"; "os")
func TestMain(m *testing.M) { if os.Getenv("EARLY") != "" { println("no fixture"); os.Exit(3) }; m.Run() }
func TestWaits(t *testing.T) { t.Parallel() }
func TestPanic(t *testing.T) { panic("boom") }
func TestExit(t *testing.T) { println("leaving"); os.Exit(1) }
func TestHang(t *testing.T) { select {} }`,
		"none/n.go": "package none\n",
	})
	log := runIn(t, dir, "sh", "-c", "echo not JSON; go test -json -vet=off ./...")
	tests := read("go", log)
	expect(t, tests, map[string]string{
		"m/a|TestGood":        "passed",
		"m/a|TestTable":       "failed: a subtest failed",
		"m/a|TestTable/x_(1)": "failed: a_test.go:5: got 2",
		"m/a|TestTable/y":     "passed",
		"m/a|TestTableMore":   "passed",
		"m/a|TestSkip":        "skipped: no database",
		"m/broken|(build)":    "failed: undefined: missing",
		"m/crash|TestWaits":   "skipped: before its turn",
		"m/crash|TestPanic":   "failed: panic: boom",
	})
	if c := find(t, tests, "TestTable/x_(1)"); c.File != "a_test.go" || c.Line != 5 {
		t.Errorf("failure is at %s:%d", c.File, c.Line)
	}
	if c := find(t, tests, "TestSkip"); c.Message != "no database" {
		t.Errorf("reason is %q", c.Message)
	}

	var text bytes.Buffer
	if err := Readable("go", &text, strings.NewReader(log)); err != nil {
		t.Fatal(err)
	}
	for _, part := range []string{"not JSON\n", "\n--- SKIP: TestSkip", "undefined: missing\n"} {
		if !strings.Contains(text.String(), part) || strings.Contains(text.String(), `"Time"`) {
			t.Errorf("readable log lacks %q, or holds events:\n%s", part, &text)
		}
	}

	for script, want := range map[string]map[string]string{
		"go test -json -vet=off ./crash -run Exit":                    {"m/crash|TestExit": "failed: started and never ended\nleaving"},
		"go test -json -vet=off ./crash -run Hang -timeout 1s":        {"m/crash|TestHang": "failed: test timed out"},
		"EARLY=1 go test -json -vet=off ./crash":                      {"m/crash|(package)": "failed: no fixture"},
		"go test -json -vet=off ./a -run None -bench . -benchtime 1x": {"m/a|BenchmarkOne": "passed"},
	} {
		expect(t, read("go", runIn(t, dir, "sh", "-c", script)), want)
	}

	cmd := []string{"sh", "-ec", "go test -json -vet=off -run Test ./a ./none"}
	again := Rerun("go", cmd, read("go", runIn(t, dir, cmd...)))
	expectRan(t, read("go", runIn(t, dir, append(again, "-json")...)), "TestTable", "TestTable/x_(1)")
}

func TestNodeTest(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("node"); err != nil {
		t.Skip("node is not installed")
	}
	dir := writeTree(t, map[string]string{
		"a.test.js": `const {test, describe, it, before} = require('node:test'), assert = require('assert');
test('a # SKIP \\ b', () => console.log('not ok 9 - printed'));
describe('outer', () => {
  it('bad (1)', () => assert.strictEqual(1, 2));
  it('good', () => {});
  it('later', {skip: 'no database'}, () => {});
  it('known', {todo: 'soon'}, () => { throw new Error('x') });
  describe('inner', () => it('deep', () => { throw new Error('first\nok 1 - second\n...') }));
});
test('parent', async t => { await t.test('child', () => { throw new Error("it's off") }) });`,
		"hook.test.js": `const {describe, it, before} = require('node:test');
describe('hooked', () => { before(() => { throw new Error('no fixture') }); it('victim', () => {}) });`,
		"syntax.test.js": "not javascript(",
	})
	cmd := []string{"node", "--test", "--test-reporter=tap", "a.test.js"}
	tests := read("tap", runIn(t, dir, cmd...))
	want := map[string]string{
		`|a # SKIP \ b`:      "passed",
		"outer|bad (1)":      "failed: 1 !== 2",
		"outer|good":         "passed",
		"outer|later":        "skipped: no database",
		"outer|known":        "skipped: todo: soon",
		"outer > inner|deep": "failed: first\nok 1 - second\n...",
		"parent|child":       "failed: it's off",
		"|parent":            "failed: a subtest failed",
	}
	expect(t, tests, want)
	if c := find(t, tests, "bad (1)"); filepath.Base(c.File) != "a.test.js" || c.Line != 4 || c.Duration <= 0 {
		t.Errorf("got %+v", c)
	}
	expectRan(t, read("tap", runIn(t, dir, Rerun("tap", cmd, tests)...)), "bad (1)", "child", "deep", "parent")

	cmd[2] = "--test-reporter=junit"
	tests = read("junit", runIn(t, dir, cmd...))
	delete(want, "|parent")
	want["outer > inner|deep"] = "failed: ok 1 - second"
	expect(t, tests, want)
	if again := read("junit", runIn(t, dir, Rerun("junit", cmd, tests)...)); again.Failed != 3 {
		t.Errorf("the rerun failed %d tests, want 3", again.Failed)
	}

	cmd = []string{"node", "--test", "--test-reporter=tap", "hook.test.js", "syntax.test.js"}
	tests = read("tap", runIn(t, dir, cmd...))
	if c := find(t, tests, "hooked"); !strings.Contains(c.Message, "no fixture") {
		t.Errorf("got %+v", c)
	}
	if c := tests.Cases[len(tests.Cases)-1]; c.Outcome != journal.TestFailed || !strings.Contains(c.Message, "SyntaxError") {
		t.Errorf("got %+v", c)
	}
	if again := Rerun("tap", cmd, tests); again != nil {
		t.Errorf("no name selects a file that does not load, yet the rerun is %q", again)
	}
}

func TestPytest(t *testing.T) {
	t.Parallel()
	pythons := []string{"python3", "/usr/bin/python3"}
	i := slices.IndexFunc(pythons, func(p string) bool { return exec.Command(p, "-c", "import pytest").Run() == nil })
	if i < 0 {
		t.Skip("pytest is not installed")
	}
	dir := writeTree(t, map[string]string{
		"t/test_mod.py": `import pytest
class TestSum:
    @pytest.mark.parametrize("x", ["a.b", "fine"])
    def test_param(self, x): assert x == "fine", "\x1b[31mred\x1b[0m"
@pytest.fixture
def leaky():
    yield
    raise Exception("leak")
def test_both(leaky): assert 1 == 2
def test_both_ways(): pass
@pytest.mark.skip(reason="no database")
def test_skip(): pass
@pytest.mark.xfail(reason="known")
def test_known(): assert 0
`,
		"broken/test_import.py": "import no_such_module\n",
	})
	run := func(cmd []string) *journal.Tests {
		runIn(t, dir, cmd...)
		report, err := os.ReadFile(filepath.Join(dir, "out.xml"))
		if err != nil {
			t.Fatal(err)
		}
		return read("junit", string(report))
	}
	cmd := []string{pythons[i], "-m", "pytest", "--junitxml=out.xml", "t"}
	tests := run(cmd)
	expect(t, tests, map[string]string{
		"t.test_mod.TestSum|test_param[a.b]":  "failed: AssertionError: red\n",
		"t.test_mod.TestSum|test_param[fine]": "passed",
		"t.test_mod|test_both":                "failed: Exception: leak",
		"t.test_mod|test_both_ways":           "passed",
		"t.test_mod|test_skip":                "skipped: no database",
		"t.test_mod|test_known":               "skipped: known",
	})
	if c := find(t, tests, "test_both"); c.File != "t/test_mod.py" || c.Line != 9 || !strings.Contains(c.Message, "assert 1 == 2") {
		t.Errorf("got %+v", c)
	}
	expectRan(t, run(Rerun("junit", cmd, tests)), "test_both", "test_param[a.b]")

	cmd[len(cmd)-1] = "broken"
	tests = run(cmd)
	expect(t, tests, map[string]string{"pytest|broken.test_import": "failed: no_such_module"})
	if again := Rerun("junit", cmd, tests); again != nil {
		t.Errorf("no keyword selects a file that does not load, yet the rerun is %q", again)
	}
}
