package sandbox

import (
	"bufio"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/testenv"
)

// roleVariable has the test binary play one of roles and not run the tests.
const roleVariable = "SANDBOX_TEST_ROLE"

// A role that starts a pool of its own takes one of these as an argument.
const wayIsolated, wayInPlace = "isolated", "in-place"

var roles = map[string]func(args []string) error{}

func TestMain(m *testing.M) {
	Init()
	if role := os.Getenv(roleVariable); role != "" {
		if err := roles[role](os.Args[1:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			syscall.Exit(1)
		}
		syscall.Exit(0) // os.Exit takes a second under the race detector
	}
	// These tests mostly wait, some for the whole grace of a stop, so run more of them than
	// there are processors. A value on the command line still wins, as flags are parsed later.
	check(flag.Set("test.parallel", "8"))
	os.Exit(m.Run())
}

// TestAsPlainUser runs all the other tests again without root's powers.
func TestAsPlainUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("the tests already run as a plain user")
	}
	t.Parallel()
	dir := must(os.MkdirTemp("/tmp", "plain"))
	t.Cleanup(func() { check(fsutil.RemoveAll(dir)) })
	binary := filepath.Join(dir, "sandbox.test")
	check(os.Chmod(dir, 0o777))
	// Were it written here, a child forked meanwhile could keep it busy.
	check(exec.Command("install", "-m", "755", self(), binary).Run())
	cmd := exec.Command(binary, "-test.v", "-test.short", "-test.timeout=5m")
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + systemPath, "TMPDIR=" + dir, "TQ_TEST_NO_SKIP=" + os.Getenv("TQ_TEST_NO_SKIP")}
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 54321, Gid: 54321}}
	out, err := cmd.CombinedOutput()
	if cmd.Process == nil {
		testenv.Skip(t, "cannot become another user: %v", err)
	}
	if err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	t.Logf("%d passed, %d skipped", strings.Count(string(out), "--- PASS"), strings.Count(string(out), "--- SKIP"))
}

const systemPath = "/usr/bin:/bin:/usr/sbin:/sbin"

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func self() string { return must(os.Executable()) }

// A bench is a workspace with a pool.
type bench struct {
	*testing.T
	*Pool
	root, outside string
	isolated      bool
	mask          *Mask
}

func newBench(t *testing.T, inPlace bool) *bench {
	t.Helper()
	dir := must(filepath.EvalSymlinks(must(os.MkdirTemp("", "bench"))))
	b := &bench{T: t, root: dir + "/work, a:b", outside: dir + "/outside", isolated: !inPlace, mask: &Mask{Paths: []string{".tq"}}}
	scratch := b.root + "/.tq/tmp"
	check(os.MkdirAll(scratch, 0o755))
	check(os.Mkdir(b.outside, 0o755))
	b.Pool = New(Options{Root: b.root, Scratch: scratch, InPlace: inPlace})
	t.Cleanup(func() {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
		if left := must(os.ReadDir(scratch)); len(left) > 0 {
			t.Errorf("Close left %v", left)
		}
		check(fsutil.RemoveAll(dir))
	})
	return b
}

func (b *bench) need(what string, ability Ability) {
	b.Helper()
	if !ability.OK {
		testenv.Skip(b, "no %s: %s", what, ability.Cause)
	}
}

func isolated(t *testing.T) *bench {
	t.Helper()
	b := newBench(t, false)
	b.need("isolation", b.Abilities().Isolate)
	return b
}

func bothWays(t *testing.T, test func(b *bench)) {
	t.Parallel()
	t.Run("isolated", func(t *testing.T) {
		t.Parallel()
		test(isolated(t))
	})
	t.Run("in place", func(t *testing.T) {
		t.Parallel()
		test(newBench(t, true))
	})
}

func observedBothWays(t *testing.T, test func(b *bench)) {
	bothWays(t, func(b *bench) {
		b.need("observer", b.Abilities().Observe)
		test(b)
	})
}

// write makes "dir/", "link -> target" or "file=content", the last executable if
// it begins with #!. Paths are relative to the root.
func (b *bench) write(entries ...string) {
	// A child forked meanwhile would keep a file open, and so keep a script busy or count as another writer.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	for _, entry := range entries {
		name, target, isLink := strings.Cut(entry, " -> ")
		name, content, _ := strings.Cut(name, "=")
		path := filepath.Join(b.root, name)
		check(os.MkdirAll(filepath.Dir(path), 0o755))
		switch {
		case isLink:
			check(os.Symlink(target, path))
		case strings.HasSuffix(name, "/"):
			check(os.MkdirAll(path, 0o755))
		case strings.HasPrefix(content, "#!"):
			check(os.WriteFile(path, []byte(content), 0o755))
		default:
			check(os.WriteFile(path, []byte(content), 0o644))
		}
	}
}

func (b *bench) shell(script string) *Spec {
	return &Spec{
		Args: []string{"sh", "-ec", script}, Env: []string{"PATH=" + systemPath, "OUTSIDE=" + b.outside},
		Mask: b.mask, Observe: true, Timeout: 4 * time.Minute,
	}
}

func (b *bench) role(name string, args ...string) *Spec {
	spec := b.shell("")
	spec.Args, spec.Expose = append([]string{self()}, args...), []string{self()}
	spec.Env = append(spec.Env, roleVariable+"="+name)
	return spec
}

// An outcome is a result with what the command printed.
type outcome struct {
	*Result
	b   *bench
	log string
}

func (b *bench) run(spec *Spec) outcome {
	b.Helper()
	log := must(os.CreateTemp(filepath.Dir(b.root), "log"))
	defer log.Close()
	spec.Stdout, spec.Stderr = log, log
	result, err := b.Pool.Run(b.Context(), spec)
	if err != nil {
		b.Fatal(err)
	}
	return outcome{result, b, string(must(os.ReadFile(log.Name())))}
}

// pass runs a command that must succeed, with nothing lacking.
func (b *bench) pass(spec *Spec) outcome {
	b.Helper()
	o := b.run(spec)
	if o.ExitCode != 0 || o.Incomplete != "" || o.Conflict != "" || o.Isolated != (b.isolated && !spec.Unconfined) {
		b.Fatalf("exit %d, incomplete %q, conflict %q, isolated %v\n%s", o.ExitCode, o.Incomplete, o.Conflict, o.Isolated, o.log)
	}
	return o
}

// A live command is one that a test talks to while it runs.
type live struct {
	b      *bench
	lines  *bufio.Reader
	result chan *Result
}

// awaitGo holds a script until the test calls proceed.
const awaitGo = `echo ready; read _ < "$OUTSIDE/go"; `

// start returns when the command has printed its first line.
func (b *bench) start(run func(*Spec) (*Result, error), spec *Spec) live {
	b.Helper()
	_ = syscall.Mkfifo(b.outside+"/go", 0o666)
	r, w, err := os.Pipe()
	check(err)
	b.Cleanup(func() { r.Close() })
	spec.Stdout, spec.Stderr, spec.Expose = w, w, append(spec.Expose, b.outside)
	l := live{b, bufio.NewReader(r), make(chan *Result, 1)}
	go func() {
		defer w.Close()
		l.result <- must(run(spec))
	}()
	if line, _ := l.lines.ReadString('\n'); line != "ready\n" {
		b.Fatalf("the command said %q", line)
	}
	return l
}

func (b *bench) runner(spec *Spec) (*Result, error) { return b.Pool.Run(b.Context(), spec) }

func (l live) proceed() outcome {
	check(os.WriteFile(l.b.outside+"/go", []byte("\n"), 0))
	return l.wait()
}

// wait returns only when no process holds the command's output open.
func (l live) wait() outcome {
	var log strings.Builder
	must(l.lines.WriteTo(&log))
	return outcome{<-l.result, l.b, log.String()}
}

func (o outcome) access(path string) access.Access {
	if !filepath.IsAbs(path) {
		path = filepath.Join(o.b.root, path)
	}
	if i := slices.IndexFunc(o.Accesses, func(a access.Access) bool { return a.Path == path }); i >= 0 {
		return o.Accesses[i]
	}
	return access.Access{}
}

// changes spells a removal -path, and a replaced folder !path.
func (o outcome) changes() string {
	var words []string
	for _, c := range o.Changes {
		switch {
		case c.Removed:
			words = append(words, "-"+c.Path)
		case c.Replaced:
			words = append(words, "!"+c.Path)
		default:
			words = append(words, c.Path)
		}
	}
	return strings.Join(words, " ")
}

func (b *bench) equal(what string, got, want any) {
	b.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		b.Errorf("%s: got %q, want %q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (b *bench) contains(text string, parts ...string) {
	b.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			b.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func listTree(root string) string {
	var paths []string
	check(fs.WalkDir(os.DirFS(root), ".", func(path string, _ fs.DirEntry, err error) error {
		if path == ".tq" {
			return fs.SkipDir
		}
		paths = append(paths, path)
		return err
	}))
	return strings.Join(paths[1:], " ")
}
