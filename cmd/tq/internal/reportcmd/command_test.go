package reportcmd

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tq/tq/executor/journal"
)

const s = time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// checkout enters a folder within a new workspace, and returns its root.
func checkout(t *testing.T) string {
	root := t.TempDir()
	must(t, os.WriteFile(root+"/WORKSPACE", nil, 0o666))
	must(t, os.Mkdir(root+"/sub", 0o777))
	t.Chdir(root + "/sub")
	return root
}

// record keeps a run. A step's Log is given as the log's text.
func record(t *testing.T, root string, run *journal.Run) {
	t.Helper()
	run.Started = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	w, err := journal.Begin(root, run.Started)
	must(t, err)
	run.ID = w.ID()
	for _, step := range run.Steps {
		if step.Log != "" {
			abs, shown := w.LogPath(step.Name)
			must(t, os.WriteFile(abs, []byte(step.Log), 0o666))
			step.Log = shown
		}
	}
	must(t, w.Finish(run, nil))
}

func tqReport(args ...string) (stdout, stderr string, err error) {
	var out, errOut bytes.Buffer
	cmd := Command()
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	cmd.SetArgs(append([]string{}, args...))
	cmd.SetOut(&out)
	cmd.SetErr(&errOut)
	err = cmd.Execute()
	return out.String(), errOut.String(), err
}

func output(t *testing.T, args ...string) string {
	t.Helper()
	out, _, err := tqReport(args...)
	must(t, err)
	return out
}

func wantEnd(t *testing.T, got, want string) {
	t.Helper()
	if !strings.HasSuffix(got, want) {
		t.Errorf("got:\n%s\nwant it to end:\n%s", got, want)
	}
}

func ran(name string, status journal.Status, start, end time.Duration, needs ...string) *journal.Step {
	return &journal.Step{Name: name, Status: status, Ready: start, Start: start, End: end, Needs: needs, Slot: 1, Attempts: 1}
}

func withTests(step *journal.Step, outcome journal.Outcome, names ...string) *journal.Step {
	step.Tests = &journal.Tests{Passed: len(names)}
	for _, name := range names {
		step.Tests.Cases = append(step.Tests.Cases, journal.Test{Name: name, Outcome: outcome})
	}
	return step
}

func diamond() *journal.Run {
	run := &journal.Run{Wall: 12 * s, Jobs: 2, Policy: "local", Sandbox: "isolated", Steps: []*journal.Step{
		ran("gen", journal.Pass, 0, 2*s),
		ran("lint", journal.Pass, 0, 9*s),
		ran("small", journal.Pass, 2*s, 3*s, "gen"),
		ran("big", journal.Pass, 3*s, 8*s, "gen"),
		ran("e2e", journal.Fail, 8*s, 12*s, "small", "big"),
		{Name: "ship", Status: journal.NotRun, Needs: []string{"e2e"}},
	}}
	run.Steps[1].Slot, run.Steps[3].Ready, run.Steps[4].Log = 2, 2*s, "it broke\n"
	return run
}

func TestPastRunHasItsOwnLogAndCriticalPath(t *testing.T) {
	root := checkout(t)
	record(t, root, diamond())
	later := ran("e2e", journal.Fail, 0, s)
	later.Log = "another matter\n"
	record(t, root, &journal.Run{Steps: []*journal.Step{later}})

	wantEnd(t, output(t, "1"), `FAIL e2e
  it broke
  log:   ../.tq/runs/1-20260301-120000/logs/e2e.log
  again: tq run e2e
NOT RUN ship
critical path: 11s of the run's 12s
       2s  gen
       5s  big (waited 1s to start)
       4s  e2e
`)
	if out := output(t); !strings.Contains(out, "another matter") {
		t.Errorf("the last run is:\n%s", out)
	}
	var got struct {
		Steps []*journal.Step
		Path  []string `json:"critical_path"`
	}
	must(t, json.Unmarshal([]byte(output(t, "1", "--json")), &got))
	if len(got.Steps) != 6 || strings.Join(got.Path, " ") != "gen big e2e" {
		t.Errorf("JSON gives %+v", got)
	}
}

func TestCycleInARecordEnds(t *testing.T) {
	run := &journal.Run{Steps: []*journal.Step{ran("a", journal.Pass, 0, s, "b", "gone"), ran("b", journal.Pass, 0, s, "a")}}
	if got := criticalPath(run).length(); got != 2*s {
		t.Errorf("length is %v", got)
	}
}

func TestCompare(t *testing.T) {
	root := checkout(t)
	const ok = journal.TestPassed
	record(t, root, &journal.Run{Jobs: 2, Steps: []*journal.Step{
		ran("slow", journal.Pass, 0, 2*s), ran("noise", journal.Pass, 0, 10*s), ran("quick", journal.Pass, 0, 9*s),
		withTests(ran("old", journal.Pass, 0, s), ok, "Moved", "Dropped"),
		withTests(ran("unit", journal.Pass, 0, s), ok, "Kept", "Gone"),
		withTests(ran("race", journal.Pass, 0, s), ok, "Kept", "Gone"),
		withTests(ran("hit", journal.Pass, 0, 5*s), ok, "Unseen"),
	}})
	record(t, root, &journal.Run{Jobs: 4, Mode: "quick", Selection: []string{"a b"}, Steps: []*journal.Step{
		ran("slow", journal.Fail, 0, 3*s), ran("noise", journal.Pass, 0, 11*s), ran("quick", journal.Pass, 0, s),
		withTests(ran("new\x1b[2J", journal.Pass, 0, s), ok, "Moved"),
		withTests(ran("unit", journal.Pass, 0, s), ok, "Kept"),
		withTests(ran("race", journal.Pass, 0, s), ok, "Kept", "Gone"),
		{Name: "hit", Status: journal.Cached, Tests: &journal.Tests{Passed: 1}},
	}})
	wantEnd(t, output(t, "1", "last"), `
warning: the runs are not alike; mode: none, then quick
warning: the runs are not alike; selection: all steps, then 'a b'
warning: the runs are not alike; jobs: 2, then 4
warning: the runs are not alike; hits: 0 CACHED only in the first, 1 only in the second
changed status:
  slow: PASS -> FAIL
steps gained:
  new\x1b[2J
steps lost:
  old
slower:
  slow: 2s -> 3s
faster:
  quick: 9s -> 1s
tests that vanished:
  Dropped (in old)
  Gone (in unit)
fewer tests:
  unit: 2 -> 1
tests not compared by name, as the step was CACHED or NOT RUN:
  hit
`)
	wantEnd(t, output(t, "1", "1"), "tests\nno step was gained, lost or much changed in time, and no test vanished\n")
	var got comparison
	must(t, json.Unmarshal([]byte(output(t, "1", "2", "--json")), &got))
	if want := []timeChange{{"slow", 2 * s, 3 * s}}; !reflect.DeepEqual(got.Slower, want) {
		t.Errorf("JSON gives %+v", got)
	}
}

func TestFlakesAreRanked(t *testing.T) {
	root := checkout(t)
	keyed := func(name string, status journal.Status, key string) *journal.Step {
		step := ran(name, status, 0, s)
		if step.Key = key; status == journal.Fail {
			withTests(step, journal.TestFailed, "TestRace")
		}
		return step
	}
	for _, steps := range [][]*journal.Step{
		{keyed("retried", journal.Flaky, ""), keyed("flips", journal.Fail, "k"), keyed("mended", journal.Fail, "old"), keyed("unkeyed", journal.Fail, "")},
		{keyed("retried", journal.Flaky, ""), keyed("flips", journal.Pass, "k"), keyed("mended", journal.Pass, "new"), keyed("unkeyed", journal.Pass, "")},
		{keyed("retried", journal.Pass, "r"), keyed("flips", journal.Cached, "k")},
		{},
	} {
		record(t, root, &journal.Run{Steps: steps})
	}
	must(t, os.WriteFile(root+"/.tq/last/run.json", []byte("{"), 0o666))
	out, warnings, err := tqReport("--flaky")
	must(t, err)
	wantEnd(t, out, `flakes in 3 runs:
   2 of 3  retried (last in run 2-20260301-120000)
   1 of 2  flips (last in run 1-20260301-120000)
           TestRace failed 1 time
`)
	if !strings.Contains(warnings, "run 4-20260301-120000 is damaged") {
		t.Errorf("warnings: %q", warnings)
	}
	wantEnd(t, output(t, "--list"), "1-20260301-120000      0s  3 FAIL, 1 FLAKY; 3 tests\n")
}

func TestBadUse(t *testing.T) {
	root := checkout(t)
	refused := func(args, want string) {
		t.Helper()
		if _, _, err := tqReport(strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", args, err, want)
		}
	}
	refused("", "tq run")
	refused("--flaky", "tq run")
	if _, err := os.Stat(root + "/.tq"); err == nil {
		t.Error("looking made .tq")
	}
	record(t, root, diamond())
	refused("7", `no run "7"`)
	refused("1 1 1", "two to compare")
	refused("--flaky 1", "take no RUN")
	refused("1 1 --html x", "for one run")
	refused("--json --junit -", "two formats")
	refused("--html x --junit ./x", "two formats")
	refused("--html ../WORKSPACE/x", "WORKSPACE")
}

func TestChromeTrace(t *testing.T) {
	run := diamond()
	run.Load = []journal.Load{{Run: 1.5, Other: 0.25}}
	run.Steps[0].Profile = []journal.Process{
		{Program: "make", End: 2 * s}, {Program: "cc", Args: []string{"cc", "a b.c"}, Start: s / 2, End: s}, {Program: "ld", Start: s, End: 2 * s},
	}
	for _, name := range []string{"wait1", "wait2"} {
		run.Steps = append(run.Steps, &journal.Step{Name: name, Status: journal.Pass, End: s})
	}
	root := checkout(t)
	record(t, root, run)
	output(t, "--chrome-trace", "new/trace.json", "--junit", "junit.xml")
	if xml, _ := os.ReadFile("junit.xml"); !bytes.Contains(xml, []byte("it broke")) {
		t.Errorf("junit.xml holds %s", xml)
	}
	data, err := os.ReadFile(filepath.Join(root, "sub/new/trace.json"))
	must(t, err)
	var got trace
	must(t, json.Unmarshal(data, &got))
	names, rows := map[int]string{}, map[string]string{}
	for _, e := range got.Events {
		switch {
		case e.Name == "thread_name":
			names[e.Thread] = e.Args["name"].(string)
		case e.Phase == "X":
			rows[names[e.Thread]] += e.Name + " "
		}
		if e.Name == "big" && (e.Time != 3e6 || e.Duration != 5e6 || e.Args["critical"] != true) ||
			e.Name == "cc" && e.Args["command"] != "cc 'a b.c'" {
			t.Errorf("event %+v", e)
		}
	}
	want := map[string]string{"slot 1": "gen small big e2e ", "slot 2": "lint ", "no slot 1": "wait1 ", "no slot 2": "wait2 ",
		"processes 1": "make ", "processes 2": "cc ld "}
	if !reflect.DeepEqual(rows, want) || !bytes.Contains(data, []byte(`{"other":0.25,"run":1.5}`)) {
		t.Errorf("rows are %q, of %s", rows, data)
	}
}
