package main

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/executor/journal"
)

// TestHistories changes random projects at random. After each change, a run must end
// as one does in a copy of the tree with no cache and no state, and lose no file.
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
	first, count := number("TQ_TEST_SEED", 1), number("TQ_TEST_HISTORIES", 12)
	var tally historyTally
	t.Cleanup(func() {
		t.Logf("%d histories, %d runs compared: %d steps CACHED, %d PASS, %d FAIL; %d changes during a step; %d steps had to be CACHED",
			count, tally.runs.Load(), tally.cached.Load(), tally.passed.Load(), tally.failed.Load(), tally.disturbed.Load(), tally.required.Load())
		if tally.runs.Load() >= 30 && tally.required.Load() == 0 {
			t.Error("no step had to be CACHED, so needless reruns went unchecked")
		}
	})
	for seed := first; seed < first+count; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			h := &history{historyDice: historyDice{rand.New(rand.NewPCG(seed, 0))}, tally: &tally}
			h.way = []tqtest.Way{tqtest.Isolated, tqtest.InPlace, tqtest.Unobserved}[seed%3]
			defer func() {
				if t.Failed() {
					t.Logf("again: TQ_TEST_SEED=%d TQ_TEST_HISTORIES=1 go test ./cmd/tq -run TestHistories\n%s\n%s", seed, h.way.Name, strings.Join(h.told, "\n"))
				}
			}()
			h.play(t)
		})
	}
}

type historyTally struct{ runs, cached, passed, failed, disturbed, required atomic.Int64 }

// A history is one project's life.
type history struct {
	historyDice
	*tqtest.Project
	way   tqtest.Way
	gate  *tqtest.Gate
	steps []*historyStep
	tally *historyTally
	told  []string
	junk  []string // unique contents that were written over outputs
	git   bool
	flags []string
}

// A historyRun is how one run ended.
type historyRun struct {
	statuses map[string]journal.Status
	// movedSource says that tq displaced a source, which stood where an output's folder goes.
	// For the run after this one that is a change like any other.
	movedSource bool
}

func (h *history) tell(format string, args ...any) {
	h.told = append(h.told, fmt.Sprintf(format, args...))
}

func (h *history) play(t *testing.T) {
	var workspace string
	h.gate = tqtest.NewGate(t, tqtest.TempDir(t))
	h.steps, workspace = historyWorkspace(h.historyDice, h.way, h.gate)
	h.Project = tqtest.New(t, map[string]string{"WORKSPACE": workspace, "gen/.keep": ""}).Use(h.way)
	if !h.oneIn(3) { // most runs are kept cheap
		h.Env["GOMAXPROCS"], h.flags = "1", []string{"-j1"}
	}
	h.tell("%s", strings.ReplaceAll(workspace[strings.Index(workspace, "\n")+1:], h.gate.Pause(), "PAUSE"))
	for range 7 {
		h.put(h.path(), h.of(historyContents...))
	}
	if h.git = h.oneIn(8); h.git {
		h.Shell("git init -q --template=; git add -A")
		h.tell("git init; git add -A")
	}
	h.change()
	h.change()
	last := h.run(h.Project) // it has no cache and no state
	for range 3 {
		settled := false
		switch h.IntN(8) {
		case 0, 1:
			h.disturb()
		case 2:
			settled = h.changeNothingKeyed()
		case 3:
			h.change()
			h.detour()
		default:
			for range 1 + h.IntN(3) {
				h.change()
			}
		}
		before := last
		if last = h.compare(); settled {
			h.allCached(before, last)
		} else if h.oneIn(3) {
			before, last = last, h.run(h.Project)
			h.allCached(before, last)
		}
	}
}

func (h *history) run(p *tqtest.Project, args ...string) historyRun {
	out := p.Try(slices.Concat([]string{"run", "--json"}, h.flags, args)...)
	if out.Code != 0 && out.Code != 1 {
		h.T.Fatal(out)
	}
	h.tell("tq run %s", strings.Join(args, " "))
	run := historyRun{statuses: map[string]journal.Status{}}
	for _, step := range out.Record(h.T).Steps {
		run.statuses[step.Name] = step.Status
		if slices.ContainsFunc(step.Displaced, func(to string) bool { return slices.Contains(historyNames, path.Base(to)) }) {
			run.movedSource = true
		}
		h.tell("    %s %s (%s) %s %s", step.Name, step.Status, step.Cause, step.Failure, strings.Join(step.Notes, "; "))
	}
	return run
}

// compare runs the steps here, and from nothing in a copy.
func (h *history) compare() historyRun {
	fresh := &tqtest.Project{T: h.T, Dir: h.Dir + "-copy", Env: maps.Clone(h.Env)}
	fresh.Env["CI"], fresh.Env["TQ_CACHE_DIR"] = "true", h.Env["TQ_CACHE_DIR"]+"-copy" // such a run stores nothing either
	fresh.Env["GOMAXPROCS"] = "1"
	tqtest.Check(h.T, os.RemoveAll(fresh.Dir))
	historyCopy(h.T, h.Dir, fresh.Dir)
	before := tqtest.Tree(h.T, h.Dir)
	run := h.run(h.Project)
	got, want := run.statuses, h.run(fresh, "--no-cache", "-j1").statuses
	h.tally.runs.Add(1)
	for step, status := range want {
		switch got[step] {
		case journal.Cached:
			h.tally.cached.Add(1)
		case journal.Pass:
			h.tally.passed.Add(1)
		case journal.Fail:
			h.tally.failed.Add(1)
		}
		if got[step] != status && (got[step] != journal.Cached || status != journal.Pass) {
			h.T.Errorf("%s is %s, and with no cache %s", step, got[step], status)
		}
	}
	tree, wantTree := tqtest.Tree(h.T, h.Dir), tqtest.Tree(h.T, fresh.Dir)
	for _, path := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(tree)), maps.Keys(wantTree))))) {
		if tree[path] != wantTree[path] {
			h.T.Errorf("%s is %q, and with no cache %q", path, tree[path], wantTree[path])
		}
	}
	h.nothingLost(before, tree)
	if h.T.Failed() {
		h.T.FailNow()
	}
	return run
}

func (h *history) nothingLost(before, after map[string]string) {
	was, is := fmt.Sprint(before), fmt.Sprint(after)
	for _, junk := range h.junk {
		if strings.Contains(was, junk) && !strings.Contains(is, junk) && !strings.Contains(fmt.Sprint(tqtest.Tree(h.T, h.Path(".tq/displaced"))), junk) {
			h.T.Errorf("%q is neither in the checkout nor displaced", junk)
		}
	}
}

func (h *history) hasAuto() bool {
	return slices.ContainsFunc(h.steps, func(s *historyStep) bool { return s.auto })
}

// allCached checks a run for which nothing in any key has changed.
func (h *history) allCached(before, now historyRun) {
	if h.hasAuto() && !h.way.Observed {
		return // a key holds the whole tree, which a step that it does not need may have changed since
	}
	if before.movedSource {
		return
	}
	for step, status := range before.statuses {
		if status != journal.Pass && status != journal.Cached {
			continue
		}
		h.tally.required.Add(1)
		if now.statuses[step] != journal.Cached {
			h.T.Fatalf("%s is %s, though nothing that it depends on has changed", step, now.statuses[step])
		}
	}
}

// disturb changes the tree while a step runs, and may undo that before the step ends.
func (h *history) disturb() {
	step := h.steps[h.IntN(len(h.steps))].name
	h.gate.Hold(step)
	run := h.Start(tqtest.Binary(h.T), "run", "--rerun", step)
	h.tell("tq run --rerun %s", step)
	var undo func()
	timing := h.IntN(4)
	if h.gate.Reached(run) {
		h.tally.disturbed.Add(1)
		if timing > 0 {
			h.tell("  before it reads:")
			undo = h.changeForNow()
		}
		h.gate.Resume()
	}
	if h.gate.Reached(run) {
		h.tell("  after it has read:")
		if timing == 0 {
			undo = h.changeForNow()
		} else if timing > 1 {
			undo()
			undo = nil
		}
		h.gate.Resume()
	}
	h.gate.Release()
	if out := run.Wait(); out.Code > 1 {
		h.T.Fatal(out)
	}
	h.tell("  it has ended")
	if undo != nil && h.oneIn(2) {
		undo()
	}
}

// detour does something that must not mislead the next run.
func (h *history) detour() {
	switch h.IntN(3) {
	case 0:
		h.tell("tq run --dry-run")
		h.TQ(0, "run", "--dry-run")
	case 1:
		h.run(h.Project, h.steps[h.IntN(len(h.steps))].name)
	default:
		undo := h.changeForNow()
		h.run(h.Project)
		undo()
	}
}

func historyCopy(t testing.TB, from, to string) {
	info, err := os.Lstat(from)
	tqtest.Check(t, err)
	switch {
	case info.IsDir():
		tqtest.Check(t, os.Mkdir(to, 0o700))
		entries, err := os.ReadDir(from)
		tqtest.Check(t, err)
		for _, entry := range entries {
			if entry.Name() != ".tq" {
				historyCopy(t, filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name()))
			}
		}
	case info.Mode().IsRegular():
		data, err := os.ReadFile(from)
		tqtest.Check(t, cmp.Or(err, os.WriteFile(to, data, 0o600)))
	default:
		target, err := os.Readlink(from)
		tqtest.Check(t, cmp.Or(err, os.Symlink(target, to)))
		return
	}
	tqtest.Check(t, os.Chmod(to, info.Mode().Perm()))
}
