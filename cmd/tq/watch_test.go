package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

const watchIdle = "watch: waiting for changes\n"

// A watchSession is a tq run --watch under way.
type watchSession struct {
	*tqtest.Project
	cmd  *exec.Cmd
	file string
	seen int // how much of its output was taken
}

// watchProject has a step "probe" beside the given ones, for quiet.
func watchProject(t *testing.T, files map[string]string) *tqtest.Project {
	t.Parallel()
	files["WORKSPACE"] += "\n" + watchProbe
	files["probe"] = ""
	return tqtest.New(t, files)
}

const watchProbe = `step("probe", cmd = "cat probe")`

func startWatch(p *tqtest.Project, args ...string) *watchSession {
	p.T.Helper()
	return startWatchAs(p, p.Command(tqtest.Binary(p.T), append([]string{"run", "--watch"}, args...)...))
}

func startWatchAs(p *tqtest.Project, cmd *exec.Cmd) *watchSession {
	p.T.Helper()
	w := &watchSession{Project: p, cmd: cmd, file: filepath.Join(p.T.TempDir(), "output")}
	file, err := os.Create(w.file)
	if w.cmd.Stdout, w.cmd.Stderr = file, file; err == nil {
		defer file.Close()
		err = w.cmd.Start()
	}
	if err != nil {
		p.T.Fatal(err)
	}
	p.T.Cleanup(func() {
		_ = w.cmd.Process.Signal(os.Interrupt)
		if _ = w.cmd.Wait(); w.cmd.ProcessState.ExitCode() != 130 || p.T.Failed() {
			p.T.Errorf("it ended with %v, after:\n%s", w.cmd.ProcessState, w.output())
		}
	})
	return w
}

func (w *watchSession) output() string {
	data, _ := os.ReadFile(w.file)
	return string(data)
}

// untilIdle returns what was printed up to the next wait.
func (w *watchSession) untilIdle() (text string) {
	w.T.Helper()
	tqtest.Eventually(w.T, "the watch is idle", func() (idle bool) {
		text, _, idle = strings.Cut(w.output()[w.seen:], watchIdle)
		return idle
	})
	w.seen += len(text) + len(watchIdle)
	return text
}

// runs demands that many runs up to the next wait, in which exactly the commands in want ended.
func (w *watchSession) runs(count int, want string) string {
	w.T.Helper()
	text := w.untilIdle()
	var got []string
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 1 && (words[0] == "PASS" || words[0] == "FAIL") {
			got = append(got, words[1]+"="+words[0])
		}
	}
	got = slices.Compact(slices.Sorted(slices.Values(got)))
	if strings.Count(text, "\nsteps: ") != count || strings.Join(got, " ") != want {
		w.T.Fatalf("want %d runs with %q, got:\n%s", count, want, text)
	}
	return text
}

// quiet shows that nothing so far has woken it, by an edit that must be the next thing that does.
func (w *watchSession) quiet() {
	w.T.Helper()
	w.save("probe", fmt.Sprint(w.seen))
	if text := w.runs(1, "probe=PASS"); !strings.HasPrefix(text, "watch: probe is out of date\n") {
		w.T.Fatalf("something else woke it:\n%s", text)
	}
}

// save changes a file in one stroke, so that no run can see half of that.
func (w *watchSession) save(path, content string) {
	w.T.Helper()
	w.Write("../saved", content)
	w.Must("mv", "../saved", path)
}

func TestWatchRestoresOnceAndRunsOncePerSave(t *testing.T) {
	p := watchProject(t, map[string]string{
		"src/in": "one", "src/unread": "", "notes": "", ".gitignore": "*.swp\n",
		"WORKSPACE": `
step("copy", cmd = "mkdir -p out/deep; cat src/in >out/deep/copy", outputs = ["out"])
step("use", cmd = "cat out/deep/copy; ls src", needs = ["copy"])`,
	})
	p.Run("copy=PASS use=PASS probe=PASS")
	p.Must("rm", "-r", "out")
	w := startWatch(p)
	w.runs(1, "")
	if got := p.Read("out/deep/copy"); got != "one" {
		t.Fatalf("the output holds %q", got)
	}
	w.quiet()
	w.save("src/in", "two")
	w.runs(1, "copy=PASS use=PASS")
	w.Must("sh", "-ec", "echo x >notes; echo x >src/unread; echo x >src/.in.swp; touch src/in WORKSPACE; mkdir src/empty")
	w.quiet()
	w.Must("mv", "out", "../away")
	w.runs(1, "")
	if got := p.Read("out/deep/copy"); got != "two" {
		t.Fatalf("the output holds %q", got)
	}
	p.Run("copy=CACHED use=CACHED probe=CACHED") // the lock is free
	w.quiet()
}

func TestWatchFollowsFoldersAndFailures(t *testing.T) {
	p := watchProject(t, map[string]string{
		".gitignore": "deps\n", "deps/a/b/lib": "true", "tests/old/t": "true",
		"WORKSPACE": `step("test", cmd = ". deps/a/b/lib; for t in tests/*/t; do . $t; done", visible = ["deps"])`,
	})
	w := startWatch(p)
	w.runs(1, "probe=PASS test=PASS")
	w.save("deps/a/b/lib", "false")
	w.runs(1, "test=FAIL")
	w.save("deps/a/b/lib", "true # mended")
	w.runs(1, "test=PASS")
	w.Must("mkdir", "tests/new")
	w.quiet()
	w.save("tests/new/t", "true")
	w.runs(1, "test=PASS")
	// The old folders' watches go with them.
	w.Must("sh", "-ec", "cp -r deps ../fresh; mv deps ../old")
	w.runs(1, "test=FAIL")
	w.Must("mv", "../fresh", "deps")
	w.runs(1, "")
	w.Must("sh", "-c", "echo ' again' | tee -a deps/a/b/lib")
	w.runs(1, "test=PASS")
}

func TestWatchReloadsAndSwitchesBranches(t *testing.T) {
	p := watchProject(t, map[string]string{
		"rules/r.star": `CMD = "cat in"`, "in": "",
		"WORKSPACE": `load("rules/r.star", "CMD")` + "\n" + `step("a", cmd = CMD, inputs = ["in"])`,
	})
	p.Commit()
	p.Must("git", "checkout", "-qb", "other")
	p.Write("WORKSPACE", watchProbe+"\n"+`step("b", cmd = "cat lib/in")`)
	p.Write("lib/in", "")
	p.Commit()
	p.Must("git", "checkout", "-q", "master")
	w := startWatch(p)
	w.runs(1, "a=PASS probe=PASS")
	w.save("rules/r.star", `CMD = (`)
	if text := w.runs(0, ""); !strings.Contains(text, "rules/r.star:1") {
		t.Errorf("the error was not shown:\n%s", text)
	}
	w.save("rules/r.star", `CMD = "cat in in"`)
	w.runs(1, "a=PASS")
	w.Must("mv", "in", "in~")
	if text := w.runs(0, ""); !strings.Contains(text, "does not exist") {
		t.Errorf("the error was not shown:\n%s", text)
	}
	w.save("in", "new")
	w.runs(1, "a=PASS")
	w.Must("git", "checkout", "-qf", "other")
	for text := ""; !strings.Contains(text, "PASS b"); { // a slow git may give several runs
		text = w.untilIdle()
	}
	w.save("lib/in", "edited")
	w.runs(1, "b=PASS")
}

func TestWatchCancelsOnlyWhatIsOutdated(t *testing.T) {
	gate := t.TempDir()
	p := watchProject(t, map[string]string{
		"src/in": "first", "other": "",
		"WORKSPACE": fmt.Sprintf(`step("slow", writable = [%q], cmd = 'v=$(cat src/in); cd %[1]s; echo $v >>began; until [ -e $v ]; do sleep 0.02; done')`, gate),
	})
	began := func(want string) {
		t.Helper()
		tqtest.Eventually(t, "it has begun on "+want, func() bool {
			data, _ := os.ReadFile(filepath.Join(gate, "began"))
			return strings.Join(strings.Fields(string(data)), " ") == want
		})
	}
	w := startWatch(p, "slow")
	began("first")
	// On its first run nothing is known of its reads, so it ends, and then runs again.
	w.save("src/in", "second")
	p.Must("touch", gate+"/first")
	began("first second")
	w.save("src/in", "third")
	began("first second third")
	w.save("other", "edited")
	w.save("probe", "edited")
	p.Must("touch", gate+"/third")
	if text := w.runs(3, "slow=PASS"); strings.Count(text, "interrupted") != 1 {
		t.Errorf("want one run cancelled:\n%s", text)
	}
	began("first second third")
}

func TestWatchIsNotWokenByAFormatter(t *testing.T) {
	p := watchProject(t, map[string]string{"in": "a", "WORKSPACE": `step("fmt", cmd = "v=$(tr a-z A-Z <in); echo $v >in", outputs = "auto")`})
	p.Env["TQ_WATCH_POLL"] = "50ms"
	w := startWatch(p)
	w.runs(1, "fmt=PASS probe=PASS")
	w.save("in", "b")
	w.runs(1, "fmt=PASS")
	w.quiet()
	if got := p.Read("in"); got != "B\n" {
		t.Errorf("in holds %q", got)
	}
}

func TestWatchStopsChasingStepsThatUndoEachOther(t *testing.T) {
	p := watchProject(t, map[string]string{"in": "a", "WORKSPACE": `
step("upper", cmd = "v=$(tr a-z A-Z <in); echo $v >in", outputs = "auto")
step("lower", cmd = "v=$(tr A-Z a-z <in); echo $v >in", outputs = "auto", needs = ["upper"])`})
	w := startWatch(p, "lower")
	if text := w.untilIdle(); !strings.Contains(text, "upper is out of date after each run") {
		t.Errorf("it did not say why it stopped:\n%s", text)
	}
}

func TestWatchPastTheLimitOfWatches(t *testing.T) {
	p := watchProject(t, map[string]string{"a/b/in": "", "WORKSPACE": `step("s", cmd = "cat a/b/in")`})
	// The limit is that of a new user namespace, and holds for nothing else.
	p.Write("../limited", "#!/bin/sh\n"+`exec unshare -Ur sh -ec 'echo 1 >/proc/sys/user/max_inotify_watches; exec "$@"' sh "$@"`)
	if out, err := p.Command(p.Path("../limited"), "true").CombinedOutput(); err != nil {
		t.Skipf("no user namespace with a limit of its own: %v: %s", err, out)
	}
	w := startWatchAs(p, p.Command(p.Path("../limited"), tqtest.Binary(p.T), "run", "--watch"))
	w.runs(1, "probe=PASS s=PASS")
	w.save("a/b/in", "edited")
	w.runs(1, "s=PASS")
	if strings.Count(w.output(), "fs.inotify.max_user_watches") != 1 {
		t.Error("want the limit named once")
	}
}

func TestWatchKeepsToTheFailedSteps(t *testing.T) {
	p := watchProject(t, map[string]string{"t": "false", "WORKSPACE": `step("t", cmd = ". ./t")`})
	p.TQ(2, "run", "--watch", "--failed")
	p.TQ(2, "run", "--watch", "--dry-run")
	p.Run("t=FAIL probe=PASS")
	w := startWatch(p, "--failed")
	w.runs(1, "t=FAIL")
	for _, text := range []string{"true", "true again"} {
		w.save("probe", text)
		w.save("t", text)
		w.runs(1, "t=PASS")
	}
}
