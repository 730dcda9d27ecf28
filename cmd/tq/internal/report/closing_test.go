package report

import (
	"fmt"
	"os"
	"path/filepath"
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

func same(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func holds(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("no %q in:\n%s", part, got)
		}
	}
}

// logs is the folder of a run that has not finished, so that there is no .tq/last.
type logs struct {
	t    *testing.T
	root string
	*journal.Writer
}

func newLogs(t *testing.T) logs {
	root := t.TempDir()
	w, err := journal.Begin(root, time.Time{})
	must(t, err)
	return logs{t, root, w}
}

// add appends to a step's log, and returns the log's path for the record.
func (l logs) add(step, text string) string {
	abs, shown := l.LogPath(step)
	file, err := os.OpenFile(abs, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	must(l.t, err)
	_, err = file.WriteString(text)
	must(l.t, err)
	must(l.t, file.Close())
	return shown
}

func (l logs) failed(name, log string) *journal.Step {
	return &journal.Step{Name: name, Status: journal.Fail, Failure: "exit 1", End: s, Log: l.add(name, log)}
}

func (l logs) run(steps ...*journal.Step) *journal.Run {
	return &journal.Run{ID: l.ID(), Policy: "local", Sandbox: "isolated", Wall: s, Selected: len(steps), Steps: steps}
}

func (l logs) text(steps ...*journal.Step) string { return string(Text(l.run(steps...), l.root)) }

func TestClosingReport(t *testing.T) {
	l := newLogs(t)
	// Of 200 slot-seconds, 120 are busy, and one slot is free for 40 while unit waits for app.
	run := l.run(
		&journal.Step{Name: "app", Status: journal.Pass, Slot: 1, End: 60 * s, CPU: 90 * s, Displaced: []string{".tq/displaced/app"}, Notes: []string{"not stored"}},
		&journal.Step{Name: "net", Status: journal.Flaky, Slot: 2, End: 20 * s, Attempts: 2, Log: l.add("net", "\x1b[31mreset by peer\x1b[0m\r\n\n")},
		&journal.Step{Name: "unit/it's", Status: journal.Fail, Failure: "exit 1", Slot: 1, Ready: 60 * s, Start: 60 * s, End: 100 * s,
			Log: l.add("unit/it's", "not quoted"), Kept: ".tq/last/logs/unit_it_s.kept", Hints: []string{"x is hidden\nadd visible"},
			Again: []string{"go", "test", "-run", "^TestA$"},
			Tests: &journal.Tests{Passed: 5, Failed: 1, Problems: []string{"b.xml is cut off"}, Cases: []journal.Test{
				{Suite: "cache", Name: "TestA", File: "a_test.go", Line: 7, Outcome: journal.TestFailed, Message: "got 1\nwant 2\n"}}}},
		&journal.Step{Name: "ship", Status: journal.NotRun, Cause: "unit/it's failed"},
		&journal.Step{Name: "lint", Status: journal.Cached, FromCI: true, Saved: 360 * s, Notes: []string{"not stored"}},
		&journal.Step{Name: "db", Status: journal.Cached, Saved: 10 * s, Tests: &journal.Tests{Passed: 1, Skipped: 2, Cases: []journal.Test{
			{Name: "TestX", Outcome: journal.TestSkipped, Message: "no\n  server"}, {Name: "TestY", Outcome: journal.TestSkipped, Message: "no server"}}}},
	)
	run.Wall, run.Jobs, run.LeftOut, run.Shard, run.Warnings = 100*s, 2, 4, "2/3", []string{"the remote is down"}
	same(t, string(Text(run, l.root)), `skipped: TestX, TestY: no server
note: app, lint: not stored
displaced: app: .tq/displaced/app
warning: the remote is down
shard: 2/3 took 100 s wall
slowest: app 1m0s, unit/it's 40s, net 20s
steps: 1 FAIL, 1 FLAKY, 1 NOT RUN, 1 PASS, 2 CACHED (1 from CI, 6m10s saved); 9 tests, 2 skipped; 4 left out
time: 100 s wall, 120 s of steps, 90 s CPU; of 2 slots 60% busy, 20% waiting on needs, 20% idle
FAIL unit/it's (exit 1)
  failed: cache TestA (a_test.go:7)
    got 1
    want 2
  test report: b.xml is cut off
  hint:  x is hidden
    add visible
  kept:  .tq/last/logs/unit_it_s.kept
  log:   .tq/last/logs/unit_it_s.log
  again: tq run 'unit/it'"'"'s'
  again: go test -run '^TestA$'
FLAKY net (2 attempts)
  reset by peer
  log:   .tq/last/logs/net.log
  again: tq run net
NOT RUN ship (unit/it's failed)
`)
}

func TestOnlyTheEndOfALogIsRead(t *testing.T) {
	l := newLogs(t)
	step := l.failed("big", "")
	abs, _ := l.LogPath("big")
	must(t, os.Truncate(abs, 64<<30)) // a hole, which takes no room
	for i := range 30 {
		l.add("big", fmt.Sprintln("line", i))
	}
	l.add("big", strings.Repeat("界", 5000))
	holds(t, l.text(step), "(exit 1)\n  ...\n  line 11\n", "line 29\n  "+strings.Repeat("界", 498)+"...\n  log:")

	must(t, os.Remove(abs))
	holds(t, l.text(step), "(the log cannot be read: no such file or directory)")
}

func TestLogIsQuotedWhereTestsDoNotExplain(t *testing.T) {
	l := newLogs(t)
	step := l.failed("x", "goroutine 1 waits")
	step.Tests = &journal.Tests{Failed: 1, Cases: []journal.Test{{Name: "TestA", Outcome: journal.TestFailed}}}
	holds(t, l.text(step), "  failed: TestA\n  goroutine 1 waits\n", "again: tq run x\n")

	step.Status, step.Failure, step.Labels = journal.Stuck, "timed out after 1s", []string{"RUNNER-CONTENDED"}
	step.Tests.Cases[0].Message = "first\n" + strings.Repeat("middle\n", 98) + "last"
	holds(t, l.text(step), "STUCK x (timed out after 1s, RUNNER-CONTENDED)", "first\n", "... 80 more lines", "last\n  goroutine 1 waits\n")
}

func TestManyFailuresAreAllNamed(t *testing.T) {
	l := newLogs(t)
	var steps []*journal.Step
	for i := range 30 {
		steps = append(steps, l.failed(fmt.Sprint("f", i), "quoted"), &journal.Step{Name: fmt.Sprint("n", i), Status: journal.NotRun})
	}
	text := l.text(steps...)
	holds(t, text, "again: tq run f29\n", "NOT RUN n9\nNOT RUN 20 steps more\n")
	if n := strings.Count(text, "quoted"); n != maxQuoted {
		t.Errorf("%d logs are quoted", n)
	}
}

func TestProfile(t *testing.T) {
	l := newLogs(t)
	run := l.run(&journal.Step{Name: "c", Status: journal.Pass, Profile: []journal.Process{
		{Program: "/bin/sh", End: 3 * s, CPU: s / 100},
		{Program: "/usr/bin/cc", End: 2 * s, CPU: 2 * s, Peak: 30 << 20},
		{Program: "cc", Start: 2 * s, End: 3 * s, CPU: s / 2},
	}}, &journal.Step{Name: "unobserved", Status: journal.Pass})
	holds(t, string(Text(run, l.root)), "processor use by second is unavailable")
	run.Load = []journal.Load{{Run: 1.9, Other: 0.1}, {Run: 12}, {}, {}, {}, {Run: 1}}
	holds(t, string(Text(run, l.root)), `
      2.5 s     3.0 s         2    >= 30 MiB  cc
    0.010 s     3.0 s         1  unavailable  sh
the profile is partial: no processes were recorded for unobserved
`, "\n      0 s   1.9 + 0.1   12.0 + 0.0 ", "\n      5 s   1.0 + 0.0\n")
}

func TestPathsLeadFromTheCurrentFolder(t *testing.T) {
	l := newLogs(t)
	t.Chdir(filepath.Join(l.root, ".tq/runs"))
	var out strings.Builder
	must(t, Replay(Options{Out: &out, Root: l.root}, l.run(l.failed("a", ""))))
	holds(t, out.String(), "log:   ../../.tq/last/logs/a.log\n")
}
