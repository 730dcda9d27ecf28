package report

import (
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/rivo/uniseg"

	"github.com/tq/tq/executor/journal"
)

// A transcript can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text []byte
	grew chan struct{}
}

func newTranscript() *transcript { return &transcript{grew: make(chan struct{}, 1)} }

func (tr *transcript) Write(p []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.text = append(tr.text, p...)
	select {
	case tr.grew <- struct{}{}:
	default:
	}
	return len(p), nil
}

func (tr *transcript) String() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return string(tr.text)
}

func (tr *transcript) await(t *testing.T, pattern string) {
	t.Helper()
	for deadline := time.After(time.Minute); !regexp.MustCompile(pattern).MatchString(tr.String()); {
		select {
		case <-tr.grew:
		case <-deadline:
			t.Fatalf("no %q in %q", pattern, tr)
		}
	}
}

func environment(pairs ...string) func(string) string {
	return func(name string) string {
		for _, pair := range pairs {
			if value, ok := strings.CutPrefix(pair, name+"="); ok {
				return value
			}
		}
		return ""
	}
}

func (l logs) started(name string, attempt int) journal.StepStarted {
	abs, _ := l.LogPath(name)
	return journal.StepStarted{Name: name, Cause: "new", Log: abs, Attempt: attempt}
}

// play gives all that a display prints for a run.
func (l logs) play(o Options, run *journal.Run) string {
	var out strings.Builder
	o.Out, o.Root = &out, l.root
	d := New(o)
	d.Handle(journal.RunStarted{Run: run})
	for _, step := range run.Steps {
		if Ran(step) {
			d.Handle(l.started(step.Name, 1))
		}
		d.Handle(journal.StepDone{Step: step})
	}
	d.Handle(journal.RunDone{Run: run})
	d.Close()
	return out.String()
}

func TestNothingToDoTakesThreeLines(t *testing.T) {
	l := newLogs(t)
	run := l.run(&journal.Step{Name: "a", Status: journal.Cached, Saved: 2 * s}, &journal.Step{Name: "b", Status: journal.Cached})
	run.Wall, run.Jobs = 12*time.Millisecond, 2
	same(t, l.play(Options{}, run), "tq: local; isolated\nsteps: 2 CACHED (2s saved)\ntime: 0.012 s wall\n")
	holds(t, l.play(Options{Verbose: true}, run), "\nCACHED a\nCACHED b\n")
}

func TestPipedRun(t *testing.T) {
	l := newLogs(t)
	run := l.run(
		&journal.Step{Name: "a", Status: journal.Pass, End: 1200 * time.Millisecond, Cause: "a.go changed", Log: l.add("a", "quiet")},
		&journal.Step{Name: "b", Status: journal.Cached, Notes: []string{"old"}},
		l.failed("c", "\x1b[31m::boom\n"),
	)
	same(t, l.play(Options{}, run), "tq: local; isolated\nPASS a (1.2s; a.go changed)\nCACHED b\nFAIL c (exit 1; 1s)\n"+string(Text(run, l.root)))
	holds(t, string(Text(run, l.root)), "\n  ::boom\n")
}

func TestWarningsAreSaidOnceInEachRun(t *testing.T) {
	var out strings.Builder
	d := New(Options{Out: &out})
	run := &journal.Run{Warnings: []string{"early", "late"}}
	for range 2 {
		for _, e := range []journal.Event{journal.Warning{Text: "early"}, journal.RunStarted{Run: run}, journal.Warning{Text: "early"}, journal.RunDone{Run: run}} {
			d.Handle(e)
		}
	}
	d.Close()
	d.Close()
	same(t, out.String(), strings.Repeat("warning: early\ntq: \nwarning: late\nsteps: none\ntime: 0.000 s wall\n", 2))
}

func TestHeartbeat(t *testing.T) {
	l, out := newLogs(t), newTranscript()
	d := New(Options{Out: out, Heartbeat: time.Millisecond})
	defer d.Close()
	d.Handle(journal.Waiting{Reason: "another run"})
	d.Handle(journal.RunStarted{Run: &journal.Run{Selected: 3}})
	d.Handle(l.started("slow", 2))
	d.Handle(l.started("done", 1))
	d.Handle(journal.StepDone{Step: l.failed("done", "")})
	d.Handle(journal.Transfer{Done: 1 << 20, Total: 20 << 20})
	out.await(t, `(?s)^waiting: another run\n.*\nafter \w+: 1 of 3 done, 1 failed; running slow \w+ \(attempt 2\); remote: 1.0 MiB of 20 MiB\n`)
}

func TestVerboseFollowsLogs(t *testing.T) {
	l, out := newLogs(t), newTranscript()
	d := New(Options{Out: out, Root: l.root, Verbose: true})
	defer d.Close()
	d.Handle(journal.RunStarted{Run: l.run()})
	d.Handle(l.started("a", 1))
	l.add("a", "one\ntw")
	out.await(t, `\[a\] one\n`)
	l.add("a", "o\nunended")
	d.Handle(l.started("a", 2))
	l.add("a", "appended\n")
	out.await(t, `appended\n`)
	must(t, os.WriteFile(l.started("a", 3).Log, []byte("afresh\n"), 0o666))
	d.Handle(journal.StepDone{Step: &journal.Step{Name: "a", Status: journal.Pass}})
	d.Handle(journal.StepDone{Step: &journal.Step{Name: "b", Status: journal.Cached, Log: l.add("b", "replayed")}})
	same(t, out.String(), `tq: local; isolated
start a (new)
[a] one
[a] two
[a] unended
start a (attempt 2; new)
[a] appended
[a] afresh
PASS a (0s)
[b] replayed
CACHED b
`)
}

func TestVerboseLosesNothingOfALongLine(t *testing.T) {
	l := newLogs(t)
	step := &journal.Step{Name: "a", Status: journal.Pass, Log: l.add("a", strings.Repeat("界", 5*chunkBytes))}
	if got := strings.Count(l.play(Options{Verbose: true}, l.run(step)), "界"); got != 5*chunkBytes {
		t.Errorf("%d of %d characters were shown", got, 5*chunkBytes)
	}
}

// rows gives what a terminal would show, knowing only how the display erases.
func rows(text string) (shown []string) {
	erase := regexp.MustCompile(`^\r\x1b\[(\d+)A\x1b\[J`)
	text = strings.NewReplacer("\x1b[?7l", "", "\x1b[?7h", "", "\r\n", "\n").Replace(text)
	for line := range strings.Lines(text) {
		for m := erase.FindStringSubmatch(line); m != nil; m = erase.FindStringSubmatch(line) {
			shown, line = shown[:len(shown)-int(m[1][0]-'0')], line[len(m[0]):]
		}
		if line != "" {
			shown = append(shown, strings.TrimSuffix(line, "\n"))
		}
	}
	return shown
}

func onTerminal(t *testing.T, env ...string) (o Options, out *transcript) {
	screen, tty, err := pty.Open()
	if err != nil {
		t.Skipf("no pseudo-terminal: %v", err)
	}
	t.Cleanup(func() { tty.Close(); screen.Close() })
	must(t, pty.Setsize(tty, &pty.Winsize{Cols: 30, Rows: 6}))
	out = newTranscript()
	go func() { _, _ = io.Copy(out, screen) }()
	return Options{Out: tty, Getenv: environment(env...)}, out
}

func TestLiveProgressFitsAndLeavesNoTrace(t *testing.T) {
	l := newLogs(t)
	o, out := onTerminal(t, "NO_COLOR=1")
	o.Root = l.root
	d := New(o)
	defer d.Close()
	run := l.run(l.failed("a", "\x1b[31mboom"))
	d.Handle(journal.RunStarted{Run: run})
	for _, name := range []string{strings.Repeat("試験", 20), "a", "b", "c", "d"} {
		d.Handle(l.started(name, 1))
	}
	d.Handle(journal.Transfer{Done: 1, Total: 2})
	out.await(t, `remote: 1 B of 2 B[^\x1b]*and 3 more\r\n\x1b\[\?7h$`)
	live := rows(out.String())[1:]
	for _, row := range live {
		if uniseg.StringWidth(row) >= 30 || len(live) >= 6 {
			t.Fatalf("does not fit 30 by 6: %q", live)
		}
	}
	d.Handle(journal.StepDone{Step: run.Steps[0]})
	out.await(t, `1 failed`)
	d.Handle(journal.RunDone{Run: run})
	out.await(t, `again: tq run a\r\n`)
	same(t, strings.Join(rows(out.String()), "\n")+"\n", "tq: local; isolated\nFAIL a (exit 1; 1s)\n"+string(Text(run, l.root)))
}

func TestColourSuitsTheTerminal(t *testing.T) {
	for env, coloured := range map[string]bool{"TERM=xterm": true, "CI=true": true, "TERM=dumb": false, "NO_COLOR=1": false} {
		l := newLogs(t)
		o, out := onTerminal(t, env)
		o.Root = l.root
		d := New(o)
		d.Handle(journal.RunDone{Run: l.run(l.failed("a", "\x1b[35mboom"))})
		d.Close()
		out.await(t, `again`)
		if text := out.String(); strings.Contains(text, red+"FAIL") != coloured || strings.Contains(text, "\x1b[35mboom"+reset) != coloured {
			t.Errorf("with %s: %q", env, text)
		}
		if live := d.screen != nil; live != (env == "TERM=xterm" || env == "NO_COLOR=1") {
			t.Errorf("with %s, live progress: %v", env, live)
		}
	}
}
