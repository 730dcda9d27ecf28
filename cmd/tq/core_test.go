package main

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/executor/journal"
)

// A coreWay is a way to run steps, in the words of a run's first line.
type coreWay string

const (
	coreIsolated   coreWay = "isolated and observed"
	coreInPlace    coreWay = "in place and observed"
	coreUnobserved coreWay = "isolated and unobserved"
	coreBare       coreWay = "in place and unobserved"
)

func (w coreWay) isolates() bool { return strings.HasPrefix(string(w), "isolated") }
func (w coreWay) observes() bool { return strings.HasSuffix(string(w), " observed") }

// coreMachine is found out once, by the first test that asks.
var coreMachine struct {
	sync.Once
	best coreWay
	bin  string
}

// corePrograms are all that the steps of these tests can find, so no toolchain is asked its version.
const corePrograms = "sh cat chmod cp env git grep head ln ls mkdir mv readlink rm sleep sort test tr wc"

func coreProbe(t testing.TB) {
	coreMachine.Do(func() {
		coreMachine.bin = filepath.Join(tqtest.Env("")["TQ_HOST_DIR"], "bin")
		coreOK(t, os.MkdirAll(coreMachine.bin, 0o755))
		for name := range strings.FieldsSeq(corePrograms) {
			for _, dir := range []string{"/usr/bin/", "/bin/"} {
				if _, err := os.Stat(dir + name); err == nil {
					_ = os.Symlink(dir+name, filepath.Join(coreMachine.bin, name)) // the first one stands
				}
			}
		}
		p := tqtest.New(t, map[string]string{"WORKSPACE": `step("s", cmd = ":")`})
		p.Env["PATH"] = coreMachine.bin
		coreMachine.best = coreWay(coreRecord(t, p.TQ(0, "run", "--json")).Sandbox)
	})
}

// require skips the test where the machine cannot run steps this way, and else returns the variables that choose it.
func (w coreWay) require(t testing.TB) map[string]string {
	coreProbe(t)
	if best := coreMachine.best; w.isolates() && !best.isolates() || w.observes() && !best.observes() {
		t.Skipf("steps cannot run %s here, only %s", w, best)
	}
	env := map[string]string{"PATH": coreMachine.bin, "TQ_SANDBOX": "in-place", "TQ_OBSERVE": "0"}
	if w.isolates() {
		env["TQ_SANDBOX"] = "namespaces"
	}
	if w.observes() {
		env["TQ_OBSERVE"] = "1"
	}
	return env
}

// project makes a checkout from a WORKSPACE, and pairs of a path and its content.
func (w coreWay) project(t testing.TB, workspace string, files ...string) *coreProject {
	t.Helper()
	env := w.require(t)
	p := &coreProject{tqtest.New(t, map[string]string{"WORKSPACE": workspace})}
	maps.Copy(p.Env, env)
	for ; len(files) > 0; files = files[2:] {
		p.Write(files[0], files[1])
	}
	return p
}

// coreEach runs a test in each of the ways, by default the two observed ones.
func coreEach(t *testing.T, test func(*testing.T, coreWay), ways ...coreWay) {
	t.Parallel()
	if len(ways) == 0 {
		ways = []coreWay{coreIsolated, coreInPlace}
	}
	for _, way := range ways {
		t.Run(string(way), func(t *testing.T) {
			t.Parallel()
			test(t, way)
		})
	}
}

// coreSize is the full size of a long test where TQ_TEST_FULL is set, and else the short one.
func coreSize(short, full int) int {
	if os.Getenv("TQ_TEST_FULL") != "" {
		return full
	}
	return short
}

func coreOK(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func coreRecord(t testing.TB, out tqtest.Output) *journal.Run {
	t.Helper()
	var run journal.Run
	if err := json.Unmarshal([]byte(out.Stdout), &run); err != nil {
		t.Fatalf("%v in %s", err, out)
	}
	return &run
}

// coreTree describes each path below dir but tq's and git's own.
func coreTree(t testing.TB, dir string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	coreOK(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		if entry.IsDir() && (entry.Name() == ".tq" || entry.Name() == ".git") {
			return fs.SkipDir
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		var content []byte
		if entry.Type().IsRegular() {
			content, err = os.ReadFile(path)
		}
		target, _ := os.Readlink(path)
		tree[path[len(dir)+1:]] = info.Mode().String() + " " + target + string(content)
		return err
	}))
	return tree
}

// A coreProject is a checkout with the checks that these tests share.
type coreProject struct{ *tqtest.Project }

// clone is a git clone at another path, with the same store.
func (p *coreProject) clone() *coreProject { return &coreProject{p.Clone()} }

func (p *coreProject) sh(script string) string {
	p.T.Helper()
	return p.Must("/bin/sh", "-ec", "PATH=/usr/bin:/bin; "+script)
}

// outside returns a new host folder that is no neighbour of the checkout's.
func (p *coreProject) outside() string {
	dir, err := filepath.EvalSymlinks(p.T.TempDir())
	coreOK(p.T, err)
	return dir
}

func (p *coreProject) holds(path, want string) {
	p.T.Helper()
	if got := p.Read(path); got != want {
		p.T.Fatalf("%s holds %q, want %q", path, got, want)
	}
}

func (p *coreProject) lacks(path string) {
	p.T.Helper()
	if _, err := os.Lstat(p.Path(path)); err == nil {
		p.T.Fatalf("%s exists", path)
	}
}

func (p *coreProject) says(out tqtest.Output, parts ...string) {
	p.T.Helper()
	for _, part := range parts {
		if !strings.Contains(out.Stdout+out.Stderr, part) {
			p.T.Fatalf("no %q in %s", part, out)
		}
	}
}

// last returns the record of a step in the last run.
func (p *coreProject) last(step string) *journal.Step {
	p.T.Helper()
	run, err := journal.Read(p.Dir, "")
	coreOK(p.T, err)
	for _, s := range run.Steps {
		if s.Name == step {
			return s
		}
	}
	p.T.Fatalf("the last run has no step %s", step)
	return nil
}

// A coreRun is a tq command under way.
type coreRun struct {
	*exec.Cmd
	output string // a file
	done   chan struct{}
	t      testing.TB
}

func (p *coreProject) start(args ...string) *coreRun {
	p.T.Helper()
	r := &coreRun{Cmd: p.Command(tqtest.Binary(p.T), args...), done: make(chan struct{}), t: p.T}
	file, err := os.CreateTemp(p.Env["HOME"], "output")
	coreOK(p.T, err)
	defer file.Close()
	r.Stdout, r.Stderr, r.output = file, file, file.Name()
	coreOK(p.T, r.Start())
	go func() {
		_ = r.Wait() // its exit status is asked for later
		close(r.done)
	}()
	p.T.Cleanup(func() {
		_ = r.Process.Kill()
		<-r.done
	})
	return r
}

func (r *coreRun) printed() string {
	data, _ := os.ReadFile(r.output)
	return string(data)
}

func (r *coreRun) end(code int) tqtest.Output {
	r.t.Helper()
	<-r.done
	out := tqtest.Output{Code: r.ProcessState.ExitCode(), Stdout: r.printed()}
	if out.Code != code {
		r.t.Fatalf("want exit %d, got %s", code, out)
	}
	return out
}

// corePause is a command that waits at a gate, in the step that $PAUSE names. The
// step needs coreGated among its arguments.
const corePause = `[ "$PAUSE" != "$TQ_STEP" ] || { echo >"$GATE/reached"; read -r _ <"$GATE/open"; }`

const coreGated = `unkeyed_env = ["PAUSE", "GATE"], writable = ["~/gate"]`

// A coreGate holds a step at each corePause.
type coreGate struct {
	reached chan struct{}
	open    *os.File
	t       testing.TB
}

// gate makes a step pause in the commands that follow, until PAUSE is taken from Env.
func (p *coreProject) gate(step string) *coreGate {
	dir := filepath.Join(p.Env["HOME"], "gate")
	coreOK(p.T, os.RemoveAll(dir))
	coreOK(p.T, os.Mkdir(dir, 0o777))
	pipe := func(name string) *os.File {
		coreOK(p.T, syscall.Mkfifo(filepath.Join(dir, name), 0o666))
		file, err := os.OpenFile(filepath.Join(dir, name), os.O_RDWR, 0)
		coreOK(p.T, err)
		return file
	}
	g, reached := &coreGate{make(chan struct{}, 64), pipe("open"), p.T}, pipe("reached")
	go func() {
		defer reached.Close()
		for signal := []byte{0}; ; g.reached <- struct{}{} {
			if _, err := reached.Read(signal); err != nil || !bytes.Equal(signal, []byte("\n")) {
				return
			}
		}
	}()
	p.T.Cleanup(func() {
		_, _ = reached.WriteString("end") // closing does not end a read on every system
		g.open.Close()
	})
	p.Env["PAUSE"], p.Env["GATE"] = step, dir
	return g
}

// during does something while the step waits, and is false if the run ended first.
func (g *coreGate) during(r *coreRun, do func()) bool {
	select {
	case <-r.done:
		return false
	case <-g.reached:
	}
	do()
	_, err := g.open.WriteString("\n")
	coreOK(g.t, err)
	return true
}

// disturbed does a tq run that passes, and one of the actions at each of a step's pauses.
func (p *coreProject) disturbed(step string, actions ...func()) tqtest.Output {
	p.T.Helper()
	gate, run := p.gate(step), p.start("run")
	delete(p.Env, "PAUSE")
	for _, action := range actions {
		if !gate.during(run, action) {
			p.T.Fatalf("%s did not pause:\n%s", step, run.printed())
		}
	}
	return run.end(0)
}
