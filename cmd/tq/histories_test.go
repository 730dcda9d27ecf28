package main

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/paths"
	"github.com/tq/tq/internal/testenv"
)

// TestHistories changes random projects at random. After each change, a run must end
// as the same commands do in a fresh clone, lose no file and keep no secret.
// Where nothing in a key has changed, a step that passed must be CACHED.
//
// TQ_TEST_HISTORIES says how many there are, and TQ_TEST_SEED which is the first.
func TestHistories(t *testing.T) {
	t.Parallel()
	number := func(name string, usual uint64) uint64 {
		n, err := strconv.ParseUint(cmp.Or(os.Getenv(name), fmt.Sprint(usual)), 10, 64)
		tqtest.Check(t, err)
		return n
	}
	first, count := number("TQ_TEST_SEED", 1), number("TQ_TEST_HISTORIES", 24)
	makePath, err := exec.LookPath("make")
	if err != nil {
		testenv.Missing(t, "make is not installed")
	}
	var tally historyTally
	t.Cleanup(func() {
		t.Logf("%d histories, %d runs compared (%d with the bare commands): %d steps CACHED, %d PASS, %d FAIL; %d changes during a step; "+
			"%d steps had to be CACHED; %d logs shared, %d withheld", count, tally.runs.Load(), tally.bare.Load(), tally.cached.Load(),
			tally.passed.Load(), tally.failed.Load(), tally.disturbed.Load(), tally.required.Load(), tally.shared.Load(), tally.withheld.Load())
		if tally.runs.Load() >= 30 && tally.required.Load() == 0 {
			t.Error("no step had to be CACHED, so needless reruns went unchecked")
		}
	})
	for seed := first; seed < first+count; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			h := &history{historyDice: historyDice{rand.New(rand.NewPCG(seed, 0))}, tally: &tally, made: map[string]historyMade{}, built: map[string]bool{}}
			h.way = tqtest.Ways[seed%4]
			defer func() {
				if t.Failed() {
					t.Logf("again: TQ_TEST_SEED=%d TQ_TEST_HISTORIES=1 go test ./cmd/tq -run TestHistories\n%s\n%s", seed, h.way.Name, strings.Join(h.told, "\n"))
				}
			}()
			h.play(t, makePath)
		})
	}
}

type historyTally struct{ runs, bare, cached, passed, failed, disturbed, required, shared, withheld atomic.Int64 }

// A history is one project's life.
type history struct {
	historyDice
	*tqtest.Project
	way     tqtest.Way
	gate    *tqtest.Gate
	steps   []*historyStep
	tally   *historyTally
	told    []string
	made    map[string]historyMade
	built   map[string]bool // in place, the ignored folders that a step with automatic outputs has made its own
	flags   []string
	tracked map[string]bool // before the last run

	git, secret bool
	widened     bool // a sandbox shows some step more than a clone has
}

func (h *history) tell(format string, args ...any) {
	h.told = append(h.told, fmt.Sprintf(format, args...))
}

func (h *history) owner(name string) *historyStep {
	for _, step := range h.steps {
		if step.claims(name) {
			return step
		}
	}
	return nil
}

// inCache reports whether a path is a step's kept state, which a clone lacks.
func (h *history) inCache(name string) bool {
	return h.owner(name) == nil && slices.ContainsFunc(h.steps, func(s *historyStep) bool { return name == s.stamp || strings.HasPrefix(name+"/", s.cache+"/") })
}

func (h *history) begin(t *testing.T, makePath string) {
	h.gate, h.git, h.secret = tqtest.NewGate(t, tqtest.TempDir(t)), h.oneIn(4), h.oneIn(6)
	files := h.project(makePath)
	h.Project = tqtest.New(t, files).Use(h.way)
	// Most runs are kept cheap. And nothing tells which of two steps wrote a file, with neither a sandbox nor an observer.
	if !h.oneIn(3) || h.way == tqtest.Bare && slices.ContainsFunc(h.steps, func(s *historyStep) bool { return s.stamp != "" }) {
		h.Env["GOMAXPROCS"], h.flags = "1", []string{"-j1"}
	}
	_, steps, _ := strings.Cut(files["WORKSPACE"], "\n")
	h.tell("%sgen/.gitignore: %q; flags: %q", strings.ReplaceAll(steps, h.gate.Pause(), "PAUSE"), files["gen/.gitignore"], h.flags)
	for name := range files {
		tqtest.Check(t, os.Chmod(h.Path(name), 0o644))
	}
	for range 7 {
		h.put(h.path(), h.of(historyContents...))
	}
	if h.secret {
		h.rotate(0)
	}
	if h.git {
		h.shell("git init -q -b master --template=; git add -A; " + historyCommit)
	} else {
		h.Write("../empty.git/HEAD", "ref: refs/heads/master\n")
		tqtest.Check(t, cmp.Or(os.Mkdir(h.Path("../empty.git/objects"), 0o777), os.Mkdir(h.Path("../empty.git/refs"), 0o777)))
	}
}

func (h *history) play(t *testing.T, makePath string) {
	h.begin(t, makePath)
	h.change()
	h.change()
	last := h.compare(h.steps)
	for range 3 {
		settled := false
		switch h.IntN(8) {
		case 0, 1:
			h.disturb()
		case 2:
			settled = h.changeNothingKeyed(last)
		case 3:
			h.change()
			h.detour()
		default:
			for range 1 + h.IntN(3) {
				h.change()
			}
		}
		before := last
		if last = h.compare(h.steps); settled {
			h.allCached(before, last)
		} else if h.oneIn(3) {
			before, last = last, h.compare(h.steps)
			h.allCached(before, last)
		}
	}
	if h.secret {
		if h.oneIn(2) {
			h.share(t)
		}
		h.checkNoSecretKept()
	}
}

// compare runs steps with tq, and without it in a fresh clone.
func (h *history) compare(steps []*historyStep, flags ...string) *historyRun {
	r := &historyRun{before: h.tree(h.Dir), statuses: map[string]journal.Status{}}
	r.clone = h.clone(r.before)
	statuses, changes := h.expect(r.clone, steps)
	args := slices.Concat([]string{"run", "--json"}, h.flags, flags, slices.Sorted(maps.Keys(statuses)))
	h.tell("tq %s", strings.Join(args, " "))
	out := h.Try(args...)
	if out.Code != 0 && out.Code != 1 {
		h.T.Fatal(out)
	}
	h.tally.runs.Add(1)
	if !h.widened {
		h.tally.bare.Add(1)
	}
	counts := map[journal.Status]*atomic.Int64{journal.Cached: &h.tally.cached, journal.Pass: &h.tally.passed, journal.Fail: &h.tally.failed}
	for _, step := range out.Record(h.T).Steps {
		h.tell("    %s %s (%s) %s %s", step.Name, step.Status, step.Cause, step.Failure, strings.Join(step.Notes, "; "))
		r.statuses[step.Name] = step.Status
		if count := counts[step.Status]; count != nil {
			count.Add(1)
		}
	}
	for step, want := range statuses {
		if got := r.statuses[step]; got != want && (got != journal.Cached || want != journal.Pass) {
			h.T.Fatalf("%s is %s, and in a fresh clone %s", step, got, want)
		}
	}
	r.after = h.tree(h.Dir)
	h.checkFiles(r, changes)
	h.checkNothingLost(r)
	if h.T.Failed() {
		h.T.FailNow()
	}
	h.noteMade(r, changes)
	return r
}

// allCached checks a run for which nothing in any key has changed.
func (h *history) allCached(before, now *historyRun) {
	for _, step := range h.steps {
		if before.changedSource || !before.passed(step) {
			continue
		}
		h.tally.required.Add(1)
		if now.statuses[step.name] != journal.Cached {
			h.T.Fatalf("%s is %s, though nothing that it depends on has changed", step.name, now.statuses[step.name])
		}
	}
}

// disturb changes the tree while a step runs, and may undo that before the step ends.
func (h *history) disturb() {
	step := h.steps[h.IntN(len(h.steps))]
	r := &historyRun{before: h.tree(h.Dir), statuses: map[string]journal.Status{}}
	r.clone = h.clone(r.before)
	h.gate.Hold(step.name)
	run := h.Start(tqtest.Binary(h.T), append([]string{"run", "--rerun", step.name}, h.flags...)...)
	h.tell("tq run --rerun %s", step.name)
	var undo func()
	timing := h.IntN(5)
	// With neither a sandbox nor an observer, a file that comes and goes, or a new ignored one, looks like the step's own.
	mayAdd := h.way != tqtest.Bare || timing <= 2 && r.before[".gitignore"]+r.before["a/.gitignore"]+r.before["b/.gitignore"] == ""
	if h.gate.Reached(run) {
		h.tally.disturbed.Add(1)
		if timing > 1 {
			h.tell("  before it reads:")
			undo = h.changeForNow(mayAdd)
		}
		h.gate.Resume()
	}
	if h.gate.Reached(run) {
		h.tell("  after it has read:")
		if timing == 1 && h.saveAmongOutputs(step, r) {
			undo = nil
		} else if timing <= 1 {
			undo = h.changeForNow(mayAdd)
		} else if timing > 2 {
			undo()
			undo = nil
		}
		h.gate.Resume()
	}
	h.gate.Release()
	if out := run.Wait(); out.Code > 1 {
		h.T.Fatal(out)
	}
	h.tell("  it has ended: %v", h.Statuses())
	for name, status := range h.Statuses() {
		r.statuses[name] = journal.Status(status)
	}
	r.after = h.tree(h.Dir)
	for _, tree := range []historyTree{r.before, r.after} { // the rest is what was changed above
		maps.DeleteFunc(tree, func(name, _ string) bool { return h.owner(name) == nil })
	}
	if h.checkNothingLost(r); h.T.Failed() {
		h.T.FailNow()
	}
	h.noteMade(r, nil)
	if undo != nil && h.oneIn(2) {
		undo()
	}
}

// saveAmongOutputs writes a new file beside those that a running step makes.
func (h *history) saveAmongOutputs(step *historyStep, r *historyRun) bool {
	// With neither a sandbox nor an observer, nothing tells who wrote it.
	if len(step.outputs) < 2 || h.way == tqtest.Bare {
		return false
	}
	name := step.outputs[len(step.outputs)-1]
	if r.before[name] != "" || slices.ContainsFunc(slices.Collect(paths.Upwards(name)), r.before.isFile) {
		return false
	}
	h.put(name, "saved meanwhile\n")
	r.before[name] = h.tree(h.Dir)[name]
	if step.auto && !h.way.Isolated {
		r.clone[name] = r.before[name]
	}
	return true
}

// detour does something that must not mislead the next run.
func (h *history) detour() {
	step := h.steps[h.IntN(len(h.steps))]
	switch some := append(slices.Clone(step.needs), step); h.IntN(4) {
	case 0:
		h.tell("tq run --dry-run")
		h.TQ(0, "run", "--dry-run")
	case 1:
		h.compare(some)
	case 2:
		h.compare(some, "--rerun")
	default:
		undo := h.changeForNow(true)
		h.compare(h.steps)
		undo()
	}
}
