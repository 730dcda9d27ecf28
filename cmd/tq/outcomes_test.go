package main

import (
	"encoding/xml"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

func TestOutcomesOfGo(t *testing.T) {
	t.Parallel()
	cache, err := exec.Command("go", "env", "GOCACHE").Output()
	if err != nil {
		t.Skip("go env:", err)
	}
	const source = `package p
import "testing"
func TestGood(t *testing.T) {}
func TestLater(t *testing.T) { t.Skip("needs a moon") }
func TestSum(t *testing.T) { t.Run("small", func(t *testing.T) { %s }) }
`
	// The build cache of these tests spares a cold build of the standard library.
	p := suiteProject(t, fmt.Sprintf(`load("@tq//go.star", "go_tests")
go_tests("unit", flags = ["-vet=off"], env = {"GOCACHE": %q}, writable = [%[1]q], min_tests = 3)`, strings.TrimSpace(string(cache))),
		map[string]string{"go.mod": "module example.com/m\ngo 1.22\n", "p/p_test.go": fmt.Sprintf(source, `t.Error("got 5")`)})
	suiteNeeds(p, "go", "version")
	suiteSays(t, p.Run("unit/p=FAIL"), "failed: example.com/m/p TestSum/small", "got 5", "-run '^TestSum$/^small$'")
	p.Write("p/p_test.go", fmt.Sprintf(source, ""))
	for _, want := range []string{"unit/p=PASS", "unit/p=CACHED"} {
		suiteSays(t, p.Run(want), "4 tests, 1 skipped", "TestLater: needs a moon")
	}
}

func TestOutcomesOfPytest(t *testing.T) {
	t.Parallel()
	p := suiteProject(t, `suite("py", files = ["tests/test_*.py"], cmd = ["/usr/bin/python3", "-m", "pytest", "--junitxml=report.xml"],
    test_report = "junit:report.xml", expectations = "known", env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})`, map[string]string{
		"tests/test_a.py": "def test_good(): pass\ndef test_old(): assert 1 == 2\ndef test_new(): assert 2 == 3\n",
		"known":           "FAIL tests/test_a.py :: tests.test_a test_old\n",
	})
	suiteNeeds(p, "/usr/bin/python3", "-c", "import pytest")
	suiteSays(t, p.Run("py/tests/test_a.py=FAIL"), "failed: tests.test_a test_new", "assert 2 == 3", "-k 'test_a and test_new'")
	p.Write("tests/test_a.py", "def test_good(): pass\ndef test_old(): assert 1 == 2\n")
	for _, want := range []string{"PASS", "CACHED"} {
		suiteSays(t, p.Run("py/tests/test_a.py="+want), "2 tests, 1 skipped", "test_old: expected to fail")
	}
}

func TestOutcomesOverBudget(t *testing.T) {
	t.Parallel()
	const step = `step("s", cmd = ["cat", "report"], test_report = "tap", test_budget = %q)`
	p := tqtest.New(t, map[string]string{"WORKSPACE": fmt.Sprintf(step, "5s"), "report": "ok 1 - quick # time=9ms\nok 2 - slow # time=3000ms\nok 3 - untimed\n1..3\n"})
	suiteSays(t, p.Run("s=PASS"), "could not be applied to 1 test")
	p.Write("WORKSPACE", fmt.Sprintf(step, "2s"))
	p.Run("s=PASS", "--timeout-scale=2")
	suiteSays(t, p.Run("s=FAIL"), "1 test over budget", "failed: slow", "it took 3s, and test_budget is 2s")
}

func TestOutcomesThatExitZeroDoesNotHide(t *testing.T) {
	t.Parallel()
	p := tqtest.New(t, map[string]string{"old.xml": `<testsuite><testcase name="a"/></testsuite>`, "WORKSPACE": `
step("failed", cmd = "echo not ok 1; echo 1..1", test_report = "tap")
step("short", cmd = "echo 1..3; echo ok 1", test_report = "tap")
step("few", cmd = "echo ok 1; echo 1..1", test_report = "tap", min_tests = 2)
step("stale", cmd = "true", test_report = "junit:old.xml")`})
	suiteSays(t, p.Run("failed=FAIL short=FAIL few=FAIL stale=FAIL"),
		"exit 0, but tests failed", "planned 3 tests and reported 1", "1 test ran, and min_tests is 2", "old.xml: the step wrote no such report")
}

func TestOutcomesInDamagedXML(t *testing.T) {
	t.Parallel()
	p := tqtest.New(t, map[string]string{
		"raw":       "<testsuite><testcase name=\"loud\"><failure>\x1b[31mred\x1b[0m \x00\x07 &lt;b&gt;</failure><system-out>\x01</system-out></testcase></testsuite>",
		"cut":       `<testsuite><testcase name="first"/><testcase name="sec`,
		"WORKSPACE": `[step(name, cmd = "cp %s %s.xml; cat raw; exit 1" % (name, name), test_report = "junit:*.xml") for name in ["raw", "cut"]]`,
	})
	summary := filepath.Join(t.TempDir(), "summary")
	p.Env["GITHUB_ACTIONS"], p.Env["GITHUB_STEP_SUMMARY"], p.Env["TQ_CI"] = "true", summary, "pr/1"
	suiteSays(t, p.Run("raw=FAIL cut=FAIL", "--junit=out/all.xml"), "cut.xml: is cut off", "failed: loud", "::error")
	var all struct {
		Failures int `xml:"failures,attr"`
		Errors   int `xml:"errors,attr"`
	}
	if err := xml.Unmarshal([]byte(p.Read("out/all.xml")), &all); err != nil || all.Failures+all.Errors != 2 {
		t.Fatalf("%v, %+v in %s", err, all, p.Read("out/all.xml"))
	}
	text, _ := os.ReadFile(summary)
	suiteSays(t, string(text), "2 FAIL", "loud")
}

func TestRetryNeedsAnAttemptInWhichAllRan(t *testing.T) {
	t.Parallel()
	p := suiteProject(t, `
[step(name, cmd = ["./run", "tests"], env = {"ABORT": abort, "THIRD": third}, test_report = "tap", retries = 1)
 for name, abort, third in [("abort", "134", "true"), ("quiet", "0", "true"), ("third", "134", "false")]]`,
		map[string]string{"tests": `check one true; [ "$(nth $TQ_STEP)" -gt 1 ] || exit $ABORT; check two true; check three $THIRD`})
	run, text := suiteRun(p, 1)
	for _, s := range run.Steps {
		if want := map[bool]string{true: "FAIL", false: "FLAKY"}[s.Name == "third"]; string(s.Status) != want || s.Attempts != 2 || s.Tests.Total() != 3 {
			t.Fatalf("%s: want %s with three tests in its second attempt:\n%s", s.Name, want, text)
		}
	}
	p.Run("abort=PASS quiet=PASS third=FAIL")
}

func TestFlakesAreMeasuredAndRanked(t *testing.T) {
	t.Parallel()
	p := suiteProject(t, `step("maker", cmd = "echo >> $STATE/maker")
step("third", cmd = ["./run", "third"], test_report = "tap", needs = ["maker"])
step("good", cmd = "echo >> $STATE/good")
step("bad", cmd = "false")
step("known", cmd = "false", flaky = True)`, map[string]string{"third": `check sometimes [ "$(nth third)" -ne 2 ]`})
	suiteSays(t, p.Run("maker=PASS third=FLAKY good=PASS bad=FAIL known=FLAKY", "third", "good", "bad", "known", "--repeat=3"),
		"failed 1 of 3 runs", "failed 3 of 3 runs", "failed: sometimes")
	suiteSays(t, p.Must("sh", "-c", "cd $STATE; echo $(wc -l < maker) $(wc -l < good)"), "1 3")
	p.Run("maker=CACHED third=PASS good=CACHED known=FLAKY", "third", "good", "known")
	text := p.TQ(0, "report", "--flaky").Stdout
	if suiteSays(t, text, "known", "sometimes failed 1 time"); strings.Index(text, "known") > strings.Index(text, "third") || strings.Contains(text, "bad") {
		t.Fatalf("want known, then third:\n%s", text)
	}
}

func TestKilledFromOutsideIsRetriedOnce(t *testing.T) {
	t.Parallel()
	p := suiteProject(t, `[step(name, cmd = ["./run", name], test_report = "tap") for name in ["once", "always", "failed"]]`, map[string]string{
		"once":   `[ "$(nth once)" -gt 1 ] || kill -9 $$; check a true`,
		"always": `kill -9 $$`,
		"failed": `[ "$(nth failed)" -gt 1 ] || { check a false; kill -9 $$; }; check a true`,
	})
	suiteSays(t, p.Run("once=PASS always=FAIL failed=FLAKY"), "killed by SIGKILL, 2 attempts, INFRASTRUCTURE")
}

func TestTimeoutOnAContendedMachine(t *testing.T) {
	t.Parallel()
	p := suiteProject(t, `step("s", cmd = "sleep 600", timeout = "50ms", retries = 1)`, nil)
	suiteSays(t, p.Run("s=STUCK"), "(timed out after 50ms, 2 attempts)")
	suiteUsualSpeed(p, "1")
	summary := filepath.Join(t.TempDir(), "summary")
	p.Env["GITHUB_ACTIONS"], p.Env["GITHUB_STEP_SUMMARY"], p.Env["TQ_CI"] = "true", summary, "pr/1"
	suiteSays(t, p.Run("s=STUCK"), "(timed out after 50ms, RUNNER-CONTENDED)")
	text, _ := os.ReadFile(summary)
	suiteSays(t, string(text), "CONTENDED")
}

func TestCheckoutsShareSlotsAndPorts(t *testing.T) {
	t.Parallel()
	p := suiteProject(t, `[step(name, ports = 10, sandbox = False, cache = False,
    cmd = 'echo $TQ_PORT_BASE >> $STATE/bases; until [ -e $STATE/go ]; do sleep 0.05; done') for name in ["a", "b"]]`, nil)
	p.Env["TQ_HOST_SLOTS"] = "2"
	other := p.Clone()
	var runs []*exec.Cmd
	var bases []string
	start := func(p *tqtest.Project, running int) {
		cmd := p.Command(tqtest.Binary(t), "run", "-j2")
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
		runs = append(runs, cmd)
		tqtest.Eventually(t, fmt.Sprint(running, " steps have started"), func() bool {
			text, _ := os.ReadFile(filepath.Join(p.Env["STATE"], "bases"))
			bases = strings.Fields(string(text))
			return len(bases) >= running
		})
	}
	start(p, 2)
	start(other, 3) // each run always gets one
	var a, b, c int
	if n, _ := fmt.Sscan(strings.Join(bases, " "), &a, &b, &c); n != 3 || len(bases) != 3 || min(max(a-b, b-a), max(a-c, c-a), max(b-c, c-b)) < 10 {
		t.Fatalf("want three blocks of ten ports, got %v", bases)
	}
	_ = runs[0].Process.Kill()
	tqtest.Eventually(t, "the killed run's slots serve the other", func() bool {
		text, _ := os.ReadFile(filepath.Join(p.Env["STATE"], "bases"))
		return len(strings.Fields(string(text))) == 4
	})
	p.Must("sh", "-c", ": > $STATE/go")
	if err := runs[1].Wait(); err != nil {
		t.Fatal(err)
	}
}
