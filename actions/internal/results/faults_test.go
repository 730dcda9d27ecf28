package results

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"

	"github.com/tq/tq/actions/internal/key"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/internal/cause"
)

var (
	errBusy = errors.New("busy")
	base    = key.Base{Command: key.Command{Bytes: []byte("command"), Digest: cas.Sum([]byte("command"))}}
)

// A faultyRemote fails to read the entries of some keys.
type faultyRemote struct {
	cas.Store
	faults map[cas.Key]error
}

func (r faultyRemote) GetResult(ctx context.Context, instance string, k cas.Key) (*repb.ActionResult, error) {
	if err := r.faults[k]; err != nil {
		return nil, err
	}
	return r.Store.GetResult(ctx, instance, k)
}

func newDisk(t *testing.T) *disk.Store {
	store, err := disk.Open(filepath.Join(t.TempDir(), "store"), 0)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

// machine returns the stores of a new machine that uses the remote.
func (r faultyRemote) machine(t *testing.T) *Stores {
	return NewStores(newDisk(t), r, "", func(string) {})
}

// save stores and uploads a trusted pass that read one file, and returns its full action.
func save(t *testing.T, s *Stores, file string) key.Action {
	reads := readset.New([]readset.Read{readset.File.Of(file)})
	pass := Pass{Result: Result{Step: "s", Scope: scope.Trusted, Made: time.Now()}, Base: base, Reads: reads}
	if _, err := Save(t.Context(), s, pass); err != nil {
		t.Fatal(err)
	}
	s.Wait()
	return base.With(cas.Sum(reads.Encode()))
}

// unchanged finds every stored read set to hold.
type unchanged struct{}

func (unchanged) Evaluate(reads readset.Set) (readset.Set, error) { return reads, nil }
func (unchanged) ChangedStamp(cas.Digest) (string, error)         { return "", nil }
func (unchanged) CheckOutputs(*Result) error                      { return nil }

func query(scopes ...scope.Scope) Query {
	return Query{Base: base, Scopes: scopes, TTL: time.Hour, Checker: unchanged{}}
}

func withdraw(t *testing.T, s *Stores, in scope.Scope) {
	if _, found := Withdraw(t.Context(), s, query(in, scope.Trusted), func() Result { return Result{Step: "s", Scope: in, Made: time.Now()} }); !found {
		t.Fatal("there was no pass to withdraw")
	}
	s.Wait()
}

func TestAnIndexThatCannotBeReadIsKept(t *testing.T) {
	for fault, want := range map[error]int{nil: 3, errBusy: 2, cas.ErrDenied: 2, cas.ErrNotFound: 1, cas.ErrDamaged: 1} {
		remote := faultyRemote{newDisk(t), map[cas.Key]error{}}
		s, index := remote.machine(t), base.Action().In(scope.Trusted).Key()
		save(t, s, "a")
		save(t, s, "b")
		remote.faults[index] = fault
		save(t, s, "c")
		clear(remote.faults)
		shared, _ := s.onRemote(scope.Trusted)
		if sets, err := shared.readSets(t.Context(), base); err != nil || len(sets) != want {
			t.Errorf("after the fault %v the index has %d read sets (%v), want %d", fault, len(sets), err, want)
		}
	}
}

func TestAWithdrawalThatTheRemoteFailsToReadLetsNoPassThrough(t *testing.T) {
	const own = scope.Scope("pr/1")
	for fault, want := range map[error]cause.Kind{nil: cause.Withdrawn, errBusy: cause.NotFetched, cas.ErrDenied: "", cas.ErrNotFound: ""} {
		remote := faultyRemote{newDisk(t), map[cas.Key]error{}}
		action := save(t, remote.machine(t), "a")
		withdraw(t, remote.machine(t), own)
		remote.faults[action.In(own).Key()] = fault
		hit, miss := Find(t.Context(), remote.machine(t), query(own, scope.Trusted))
		if miss.Cause.Kind != want || (hit != nil) != (want == "") {
			t.Errorf("with the fault %v: hit %v, cause %q, want the cause %q", fault, hit != nil, miss.Cause.Kind, want)
		}
	}
}

func TestAWithdrawalThatTheDiskFailsToReadLetsNoPassThrough(t *testing.T) {
	remote := faultyRemote{Store: newDisk(t)}
	save(t, remote.machine(t), "a")
	s := remote.machine(t)
	withdraw(t, s, scope.Local)
	entries, _ := filepath.Glob(s.disk.Dir() + "/results/*/*")
	for _, entry := range entries { // not even root can read a folder as a file
		if err := errors.Join(os.Remove(entry), os.MkdirAll(entry+"/inside", 0o777)); err != nil {
			t.Fatal(err)
		}
	}
	if hit, miss := Find(t.Context(), s, query(scope.Local, scope.Trusted)); hit != nil || miss.Cause.Kind != cause.NotFetched {
		t.Errorf("hit %v, cause %v", hit != nil, miss.Cause)
	}
}

func (r faultyRemote) In(string) cas.Store                          { return r }
func (faultyRemote) Flush(context.Context) error                    { return nil }
func (faultyRemote) CanWrite(context.Context, string) (bool, error) { return true, nil }
func (faultyRemote) Close() error                                   { return nil }
