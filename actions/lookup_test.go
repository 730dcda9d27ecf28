package actions_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/cause"
	"github.com/tq/tq/internal/fsutil"
)

// A world is a checkout and a store, in which runs of one step are made up rather than run.
type world struct {
	t      *testing.T
	root   string
	store  *disk.Store
	step   *spec.Step
	policy scope.Policy
}

func newWorld(t *testing.T) *world {
	store, err := disk.Open(filepath.Join(t.TempDir(), "store"), 1<<30)
	if err != nil {
		t.Fatal(err)
	}
	w := &world{t, fsutil.RealPath(t.TempDir()), store, spec.NewStep("s", []string{"true"}), scope.Policy{Take: []scope.Scope{scope.Local}, Write: scope.Local}}
	w.write("a", "first")
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) write(name, text string) {
	w.must(os.WriteFile(filepath.Join(w.root, name), []byte(text), 0o666))
}

// plan starts a new run.
func (w *world) plan() *actions.Action {
	cache := actions.NewCache(actions.OpenCheckout(w.root, nil), actions.Config{
		Project: &spec.Project{Root: w.root, Steps: []*spec.Step{w.step}}, Policy: w.policy, Store: w.store,
		Abilities: func() (bool, bool) { return true, true }, Machine: func() string { return "" },
		EmptyCache: func(string) (string, error) { return w.t.TempDir(), nil }, Warn: func(text string) { w.t.Error(text) },
	})
	w.t.Cleanup(cache.Close)
	return actions.Plan(cache, w.step)
}

// pass records a run that read some files, after which meanwhile is called.
func (w *world) pass(meanwhile func(), reads ...string) cause.Cause {
	launch, err := actions.Prepare(w.t.Context(), w.plan())
	w.must(err)
	trace := &access.Trace{Isolated: true, Observed: true, Writes: w.t.TempDir()}
	for _, name := range reads {
		a := access.Access{Path: filepath.Join(w.root, name), Ops: access.Read}
		var st unix.Stat_t
		if unix.Lstat(a.Path, &st) == nil {
			a.Exists, a.Mode, a.Size, a.ChangeTime, a.Inode = true, 0o644, st.Size, st.Ctim.Nano(), st.Ino
		}
		trace.Accesses = append(trace.Accesses, a)
	}
	meanwhile()
	made, err := actions.Collect(w.t.Context(), launch, trace)
	w.must(err)
	_, why := actions.Record(w.t.Context(), launch, actions.Pass{Trace: trace, Outputs: made})
	return why
}

// stored is pass for a run that nothing disturbs.
func (w *world) stored(reads ...string) {
	if why := w.pass(func() {}, reads...); !why.None() {
		w.must(why)
	}
}

// expect checks a lookup: "hit", the kind of its cause, or its first difference.
func (w *world) expect(want string) {
	w.t.Helper()
	hit, why, err := actions.Lookup(w.t.Context(), w.plan(), actions.ToDeliver)
	w.must(err)
	got := string(why.Cause.Kind)
	if hit != nil {
		got = "hit"
	} else if got == "" {
		got = why.Differences[0].Name + " " + why.Differences[0].Change
	}
	if got != want {
		w.t.Errorf("the lookup gives %q, want %q", got, want)
	}
}

func TestLookupFollowsWhatWasRead(t *testing.T) {
	w := newWorld(t)
	w.expect("never-run")
	w.stored("a", "missing")
	w.write("unread", "anything")
	w.expect("hit")
	w.write("a", "second")
	w.expect("a edited")
	w.write("a", "first")
	w.expect("hit")
	w.write("missing", "")
	w.expect("missing added")
}

func TestLookupKeepsSeveralReadSets(t *testing.T) {
	w := newWorld(t)
	w.stored("a")
	w.write("a", "include b")
	w.write("b", "first")
	w.stored("a", "b")
	w.expect("hit")
	w.write("a", "first")
	w.write("b", "second")
	w.expect("hit")
}

func TestAnEditDuringTheRunIsNotStoredEvenIfUndone(t *testing.T) {
	w := newWorld(t)
	why := w.pass(func() {
		w.write("a", "other")
		w.write("a", "first")
	}, "a")
	if why != cause.FileChanged.Of("a") {
		t.Errorf("the cause is %v", why)
	}
	w.expect("never-run")
}

func TestLookupHonoursScopesExpiryAndWithdrawal(t *testing.T) {
	w := newWorld(t)
	w.stored("a")
	own := w.policy
	w.policy = scope.Policy{Take: []scope.Scope{scope.Trusted}}
	w.expect("never-run")
	w.policy = scope.Policy{Write: scope.Trusted}
	w.expect("takes-nothing")
	w.policy, w.step.TTL = own, time.Nanosecond
	w.expect("expired")
	w.step.TTL = time.Hour
	launch, err := actions.Prepare(t.Context(), w.plan())
	w.must(err)
	if _, found := actions.Withdraw(t.Context(), launch, &access.Trace{Isolated: true, Observed: true}); !found {
		t.Error("there was no pass to withdraw")
	}
	w.expect("withdrawn")
}
