package actions

import (
	"context"
	"slices"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/snapshot"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/cause"
)

// An InputSnapshot is the workspace as one step found it, whatever its verdict. Watch mode uses it
// to tell when the step is worth another look. It never says that a result may be taken.
type InputSnapshot struct {
	action  cas.Key     // the base action's; with stored, the full action's
	stored  cas.Digest  // a read set in the store, in place of reads
	reads   readset.Set // in the workspace
	broken  string      // why there was no base action
	changed bool        // something that the step read changed while it ran

	result cas.Key // of the result whose outputs were delivered, if scope is set
	scope  scope.Scope
}

// Same reports whether two snapshots say the same.
func (s *InputSnapshot) Same(other *InputSnapshot) bool {
	return s.action == other.action && s.broken == other.broken && s.changed == other.changed && s.result == other.result && slices.Equal(s.reads, other.reads)
}

// editable keeps the reads that an edit in the checkout can change.
func editable(reads readset.Set) readset.Set {
	return slices.DeleteFunc(slices.Clone(reads), func(r readset.Read) bool {
		return !r.Kind.Editable() && r.Subject() != readset.How.Of(readset.InPlace)
	})
}

func readsOf(ctx context.Context, a *Action, s *InputSnapshot) (readset.Set, error) {
	if s.stored.Size == 0 {
		return s.reads, nil
	}
	reads, err := a.cache.stores.ReadSet(ctx, s.stored)
	return editable(reads), err
}

// InputsNow looks again at what the step is known to read: the reads of an earlier snapshot, or with nil those of its last result.
func InputsNow(ctx context.Context, a *Action, earlier *InputSnapshot) *InputSnapshot {
	if earlier == nil {
		earlier = &InputSnapshot{stored: a.record().Reads}
	}
	reads, _ := readsOf(ctx, a, earlier) // the declared inputs are then all that is known
	f, err := a.fingerprint(ctx, a.cache.checkout.Tree.FreshReader())
	if err != nil {
		return &InputSnapshot{broken: err.Error()}
	}
	reads, _ = f.Evaluate(readset.New(append(editable(reads), readset.File.Of(a.Step.Dir))))
	return &InputSnapshot{action: f.Base.Action().Key(), reads: reads}
}

// InputsBeforeRun is InputsNow for a step that is about to run. In place, it leaves out what the step's own temporary files would change.
func InputsBeforeRun(ctx context.Context, a *Action, earlier *InputSnapshot) *InputSnapshot {
	s := InputsNow(ctx, a, earlier)
	if a.InPlace() {
		s.reads = slices.DeleteFunc(s.reads, func(r readset.Read) bool { return r.Listing || r.Value == readset.Absent && r.Path != a.Step.Dir })
	}
	return s
}

// InputsOfHit is for a step that has just taken a result.
func InputsOfHit(ctx context.Context, a *Action) *InputSnapshot {
	r := a.record()
	s := &InputSnapshot{action: r.Key, stored: r.Reads}
	if a.Step.AutoOutputs {
		s = InputsNow(ctx, a, s) // its outputs may be among its reads
	}
	s.result, s.scope = r.Key, r.Scope
	return s
}

// InputsOfRun is for a step that has just run, and whose outputs, if it passed, are delivered.
func InputsOfRun(ctx context.Context, l *Launch, trace *access.Trace, stored bool) *InputSnapshot {
	a := l.Action
	reads, err := snapshot.WorkspaceReads(ctx, l.before, trace)
	s := &InputSnapshot{action: l.before.Base.Action().Key(), reads: editable(reads), changed: cause.From(err).InputsChanged()}
	if a.Step.AutoOutputs && !s.changed {
		s = InputsNow(ctx, a, s)
	}
	if r := a.record(); stored {
		s.result, s.scope = r.Key, r.Scope
	}
	return s
}

// Outdated reports whether the checkout differs from a snapshot, or lacks an output that was
// delivered. An output that was only edited is the user's until the next run.
func Outdated(ctx context.Context, a *Action, s *InputSnapshot) bool {
	if s.changed {
		return true
	}
	if result := FastLookup(a); result != nil && result.Key == s.result {
		return false
	}
	f, err := a.fingerprint(ctx, a.cache.checkout.Tree.Reader())
	if err != nil {
		return err.Error() != s.broken
	}
	reads, err := readsOf(ctx, a, s)
	if err != nil || f.Base.With(s.stored).Key() != s.action {
		return true
	}
	today, err := f.Evaluate(reads)
	return err != nil || !slices.Equal(today, reads) || s.scope != "" && lacksOutput(ctx, a.cache, s)
}

func lacksOutput(ctx context.Context, c *Cache, s *InputSnapshot) bool {
	disk := c.stores.OnDisk()
	result, err := disk.ByKey(ctx, s.scope, s.result)
	if err != nil || disk.LoadOutputs(ctx, result) != nil {
		return false // there is nothing to bring back
	}
	r := c.checkout.Tree.Reader()
	for path := range result.Outputs.All() {
		if r.KindAt(c.checkout.Top, path) == files.Absent {
			return true
		}
	}
	return false
}
