package executor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/executor/internal/outputs"
	"github.com/tq/tq/executor/journal"
)

// lookupsWithRemote is how many lookups may wait for a remote at once.
const lookupsWithRemote = 512

// queueLookup hands a task to goroutines that are kept, since each would grow a stack anew.
func (r *run) queueLookup(ctx context.Context, t *task) {
	most := 2 * runtime.GOMAXPROCS(0)
	if r.Remote != nil {
		most = lookupsWithRemote
	}
	r.underWay++
	if r.lookups <- t; r.lookers >= min(most, r.underWay) {
		return
	}
	r.lookers++
	go func() {
		for t := range r.lookups {
			if ctx.Err() == nil {
				r.take(ctx, t, nil)
			}
			r.done <- t
		}
	}()
}

// take ends a task if it has a result whose outputs can be delivered, and that passes
// check if there is one. Else it gives the task a cause.
func (w *Workspace) take(ctx context.Context, t *task, check func(*actions.Result) error) {
	result, cause, err := t.action.Lookup(ctx)
	if err != nil {
		cause = err.Error() // running the step meets the same error, and fails it
	}
	if result == nil {
		t.record.Cause = cause
		return
	}
	if check != nil {
		err = check(result)
	}
	if err == nil {
		fetch := func(_ string, entry cas.Entry, dst string) error {
			return outputs.Create(dst, func(file *os.File) error { return t.action.CopyBlob(ctx, entry.Digest, file) })
		}
		t.action.Work(func() { err = w.deliver(ctx, t, result.Outputs, result.Removed, fetch) })
	}
	switch {
	case errors.Is(err, cas.ErrDamaged):
		t.record.Cause = "its result was damaged"
	case errors.Is(err, cas.ErrNotFound):
		t.record.Cause = "part of its result is gone"
	case err != nil:
		t.record.Cause = "its outputs could not be delivered: " + err.Error()
	default:
		t.action.Remember(ctx, result)
		t.took(result)
	}
}

func (t *task) took(result *actions.Result) {
	t.usable = true
	s := &t.record
	s.Status, s.Key, s.Scope = journal.Cached, cas.Digest(result.Key).Hex(), string(result.Scope)
	s.FromCI, s.Saved = result.Scope != scope.Local, result.Duration
	if len(result.Tests) > 0 && json.Unmarshal(result.Tests, &s.Tests) != nil {
		s.Tests = &journal.Tests{Problems: []string{"the result's test counts cannot be read"}}
	}
}

// deliver makes the checkout hold a step's outputs.
func (w *Workspace) deliver(ctx context.Context, t *task, want *cas.Folder, removed []string, fetch func(string, cas.Entry, string) error) error {
	have, err := t.action.Standing(want, removed)
	if err != nil {
		return err
	}
	delivery := &outputs.Delivery{
		Root: w.Project.Root, Tracker: t.action, Rescue: w.rescue(ctx), Fetch: fetch,
		Staging:         func() (string, error) { return w.scratch.name(".") },
		KeepFolderModes: t.step.AutoOutputs,
	}
	err = delivery.Apply(have, want)
	w.noteDisplaced(t, delivery.Rescue)
	t.noteSwept(delivery.Rescue, want)
	for _, path := range delivery.Left {
		t.note("%s was edited meanwhile, and stays as you left it", path)
	}
	w.keepLinks(ctx, want)
	return err
}

func (t *task) note(format string, args ...any) {
	t.record.Notes = append(t.record.Notes, fmt.Sprintf(format, args...))
}

func (w *Workspace) rescue(ctx context.Context) *outputs.Rescue {
	return &outputs.Rescue{Folder: displacedFolder(w.Project.Root), Stored: func(entry cas.Entry) bool {
		if !entry.Mode.IsRegular() {
			entry.Digest = cas.Sum([]byte(entry.Target))
		}
		missing, err := w.Store.Missing(ctx, []cas.Digest{entry.Digest})
		return err == nil && len(missing) == 0
	}}
}

// keepLinks stores the targets of output links, so that replacing one later displaces nothing.
func (w *Workspace) keepLinks(ctx context.Context, made *cas.Folder) {
	for _, entry := range made.All() {
		if entry.Target != "" {
			_ = w.Store.Put(ctx, cas.Sum([]byte(entry.Target)), cas.Bytes([]byte(entry.Target)))
		}
	}
}

func (w *Workspace) noteDisplaced(t *task, rescue *outputs.Rescue) {
	for _, path := range rescue.Displaced {
		shown, _ := filepath.Rel(w.Project.Root, path)
		t.record.Displaced = append(t.record.Displaced, shown)
	}
}

// noteSwept warns of outputs that take in more than the step makes, as a folder of sources would.
func (t *task) noteSwept(rescue *outputs.Rescue, made *cas.Folder) {
	for _, path := range rescue.Paths {
		if _, remade := made.Find(path); !remade && !t.step.AutoOutputs {
			t.note("its outputs take in %s, which it did not make; if that is yours, move it back from .tq/displaced and narrow outputs", path)
			return
		}
	}
}
