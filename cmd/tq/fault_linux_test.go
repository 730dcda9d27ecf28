package main

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"hash/fnv"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/internal/testenv"
)

// The fault tests all use one small project, and ask the same after each fault:
// the next run gives the verdicts and files of a run with no cache, the user's
// files are all somewhere, and nothing is left lying about.
//
// TQ_TEST_FAULTS=full runs the long form. TQ_TEST_SEED picks other faults.

const faultWorkspace = `
step("gen", cmd = "sh gen.sh", inputs = ["src"], outputs = ["out/gen"], writable = [marks], unkeyed_env = ["MARKS"])
step("pack", needs = ["gen"], outputs = ["out/pack"], caches = ["scratch"],
     cmd = "mkdir -p scratch; echo warm > scratch/note; cksum out/gen/big out/gen/sub/* > out/pack; echo packed")
step("stamp", cmd = "read v < src/version; echo $v > stamp.txt", outputs = "auto")
step("check", cmd = "sleep 600 & read bad < tracked.ignored; read v < src/version; test $v != $bad")
step("after", cmd = "test -s out/pack", needs = ["check", "pack"])
`

const faultGenerator = `set -e
read v < src/version
mkdir -p out/gen/empty out/gen/sub out/gen/only-$v
for a in 0 1 2 3; do
	echo > "$MARKS/running"
	for b in 0 1 2 3 4 5; do echo "$v $a $b" > out/gen/sub/f$a$b; done
done
echo $v > out/gen/only-$v/file
cat src/version src/big > out/gen/big
ln -s sub/f0$v out/gen/link
case $v in 0|2) echo file > out/gen/shape;; *) mkdir out/gen/shape; echo folder > out/gen/shape/in;; esac
chmod 555 out/gen/big out/gen/only-$v
echo generated $v
`

// faultVersions is how many states the sources have. In the last, a step fails.
const faultVersions = 4

// isolatedAndInPlace runs copies of a test isolated and in place.
func isolatedAndInPlace(t *testing.T, copies int, test func(*faultProject)) {
	for i := range 2 * copies {
		name, way := []string{"namespaces", "in-place"}[i%2], []string{"", "in-place"}[i%2]
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFaultProject(t, t.TempDir())
			f.Env["TQ_SANDBOX"] = way
			if out := f.next(); way == "" && !strings.Contains(out.Stdout, "isolated") {
				testenv.Skip(t, "steps are not isolated here: %s", out)
			}
			test(f)
		})
	}
}

// A faultProject is a checkout of that project.
type faultProject struct {
	*tqtest.Project
	*rand.Rand
	t        *testing.T
	base     string
	version  int
	precious []string // contents that only the user has
	fault    string   // the last one, in words
}

func newFaultProject(t *testing.T, base string) *faultProject {
	t.Helper()
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("TQ_TEST_SEED"), "1"), 10, 64)
	if err != nil {
		t.Fatal("TQ_TEST_SEED: ", err)
	}
	name := fnv.New64()
	name.Write([]byte(t.Name()))
	f := &faultProject{t: t, Rand: rand.New(rand.NewPCG(seed, name.Sum64())), fault: "no fault"}
	f.base, err = filepath.EvalSymlinks(base)
	f.must(err)
	f.Project = &tqtest.Project{T: t, Dir: f.base + "/project", Env: tqtest.Env(f.base)}
	f.Env["TMPDIR"], f.Env["MARKS"] = f.base+"/tmp", f.base+"/marks"
	for _, dir := range []string{f.Dir, f.Env["HOME"], f.Env["TMPDIR"], f.Env["MARKS"]} {
		f.must(os.Mkdir(dir, 0o777))
	}
	t.Cleanup(func() { f.openUp(f.base) })
	f.Write("WORKSPACE", fmt.Sprintf("marks = %q%s", f.Env["MARKS"], faultWorkspace))
	f.Write("gen.sh", faultGenerator)
	f.Write("src/big", strings.Repeat("past the size that is handled in memory\n", 2500))
	f.Write("tracked.ignored", fmt.Sprintln(faultVersions-1))
	f.setVersion(0)
	f.Commit()
	f.Write(".gitignore", "/out\n/scratch\n*.ignored\n")
	f.Write("notes.ignored", "the user's own\n")
	return f
}

func (f *faultProject) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatalf("after %s: %v", f.fault, err)
	}
}

func (f *faultProject) store(names ...string) string {
	return filepath.Join(append([]string{f.Env["TQ_CACHE_DIR"]}, names...)...)
}

func (f *faultProject) setVersion(version int) {
	f.version = version
	f.Write("src/version", fmt.Sprintln(version))
}

// change moves the sources to another state.
func (f *faultProject) change() {
	f.setVersion((f.version + 1 + f.IntN(faultVersions-1)) % faultVersions)
}

// scribble puts work of the user's where outputs go.
func (f *faultProject) scribble() {
	for _, path := range []string{"out/pack", "out/gen/sub/f12", "out/gen/mine", "out/gen/sub/my/own"} {
		text := fmt.Sprintf("the user's work %x\n", f.Uint64())
		f.precious = append(f.precious, text)
		f.Write(path, text)
	}
}

// walk visits all below a folder, if there is one.
func (f *faultProject) walk(dir string, visit func(path string, entry fs.DirEntry)) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != dir {
			visit(path, entry)
		}
		return nil
	})
}

func (f *faultProject) openUp(dir string) {
	f.walk(dir, func(path string, entry fs.DirEntry) {
		if entry.IsDir() {
			_ = os.Chmod(path, 0o755)
		}
	})
}

func (f *faultProject) remove(path string) {
	f.openUp(path)
	f.must(os.RemoveAll(path))
}

// state describes the last run's verdicts and the checkout's files.
func (f *faultProject) state(out tqtest.Output) map[string]string {
	f.t.Helper()
	if out.Code != 0 && out.Code != 1 {
		f.t.Fatalf("after %s: %s", f.fault, out)
	}
	state := map[string]string{"exit": strconv.Itoa(out.Code)}
	for step, status := range f.Statuses() {
		state["step "+step] = strings.Replace(status, "CACHED", "PASS", 1)
	}
	f.must(filepath.WalkDir(f.Dir, func(path string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, f.Dir)
		if slices.Contains([]string{"/.git", "/.tq", "/scratch"}, name) {
			return fs.SkipDir
		}
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		target, _ := os.Readlink(path)
		data, _ := os.ReadFile(path)
		state[name] = fmt.Sprintf("%v %s %.6x", info.Mode(), target, sha256.Sum256(bytes.ReplaceAll(data, []byte(f.base), nil)))
		return nil
	}))
	return state
}

var faultOracle struct {
	sync.Mutex
	states [faultVersions]map[string]string
}

// uncached returns the state that a run with no cache leaves in a new checkout.
func (f *faultProject) uncached() map[string]string {
	faultOracle.Lock()
	defer faultOracle.Unlock()
	if faultOracle.states[f.version] == nil {
		fresh := newFaultProject(f.t, f.t.TempDir())
		fresh.setVersion(f.version)
		code := 0
		if f.version == faultVersions-1 {
			code = 1
		}
		faultOracle.states[f.version] = fresh.state(fresh.TQ(code, "run", "--no-cache"))
	}
	return faultOracle.states[f.version]
}

// next makes a run, which must be right and leave nothing behind.
func (f *faultProject) next(args ...string) tqtest.Output {
	f.t.Helper()
	out := f.Try(append([]string{"run"}, args...)...)
	f.wantRight(out)
	f.wantTidy(f.store("tmp"))
	return out
}

// wantCached makes a run in which no step that passes may run.
func (f *faultProject) wantCached() {
	f.t.Helper()
	if out := f.next(); slices.Contains(slices.Collect(maps.Values(f.Statuses())), "PASS") {
		f.t.Fatalf("after %s, steps ran again: %s", f.fault, out)
	}
}

func (f *faultProject) wantRight(out tqtest.Output) {
	f.t.Helper()
	// The user's files stay where they are, unless a step writes that path.
	found := map[string]bool{}
	for _, path := range []string{"out/gen/mine", "out/gen/sub/my/own"} {
		data, _ := os.ReadFile(f.Path(path))
		found[string(data)] = true
	}
	f.remove(f.Path("out/gen/mine"))
	f.remove(f.Path("out/gen/sub/my"))
	got, want := f.state(out), f.uncached()
	names := maps.Clone(got)
	maps.Copy(names, want)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if got[name] != want[name] {
			f.t.Errorf("%s is %q, and with no cache %q", name, got[name], want[name])
		}
	}
	f.walk(f.Path(".tq/displaced"), func(path string, _ fs.DirEntry) {
		data, _ := os.ReadFile(path)
		found[string(data)] = true
	})
	for _, text := range f.precious {
		if !found[text] {
			f.t.Errorf("%q is lost", text)
		}
	}
	if f.t.Failed() {
		f.t.Fatalf("after %s, at version %d: %s", f.fault, f.version, out)
	}
	f.precious = nil
	f.remove(f.Path(".tq/displaced"))
}

// wantTidy looks for processes, mounts and temporary files, in more folders too.
func (f *faultProject) wantTidy(more ...string) {
	f.t.Helper()
	tqtest.Eventually(f.t, "all processes had ended after "+f.fault, func() bool { return !f.hasProcesses() })
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	f.must(err)
	if bytes.Contains(mounts, []byte(f.base+"/")) {
		f.t.Errorf("a mount is left:\n%s", mounts)
	}
	for _, dir := range append(more, f.Path(".tq/tmp"), f.Env["TMPDIR"]) {
		f.walk(dir, func(path string, _ fs.DirEntry) { f.t.Errorf("%s is left", path) })
	}
	entries, _ := os.ReadDir(f.Path(".tq"))
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".tmp") {
			f.t.Errorf(".tq/%s is left", entry.Name())
		}
	}
	if f.t.Failed() {
		f.t.Fatalf("after %s", f.fault)
	}
}

// hasProcesses finds steps by their working folder, and the sandbox's helpers by their arguments.
func (f *faultProject) hasProcesses() bool {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	return slices.ContainsFunc(processes, func(process string) bool {
		dir, _ := os.Readlink(process + "/cwd")
		args, _ := os.ReadFile(process + "/cmdline")
		return strings.HasPrefix(dir, f.Dir) || bytes.Contains(args, []byte(f.Dir))
	})
}
