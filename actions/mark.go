package actions

import (
	"context"
	"errors"
	"slices"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
)

// A Mark is the workspace as one step found it, whatever its verdict. It says when
// the step is worth another look, and never that a result may be taken.
type Mark struct {
	action cas.Key    // the base action's, with stored
	stored cas.Digest // a read set in the store, where reads is not yet known
	reads  readSet
	broken string // why there was no base action
	moved  bool   // something that it read changed while it ran

	result cas.Key // of the result whose outputs were delivered, if scope is set
	scope  scope.Scope
}

// Same reports whether two marks say the same.
func (m *Mark) Same(other *Mark) bool {
	return m.action == other.action && m.broken == other.broken && m.moved == other.moved && m.result == other.result && slices.Equal(m.reads, other.reads)
}

// inWorkspace keeps the reads that an edit in the checkout can change.
func (s readSet) inWorkspace() readSet {
	return slices.DeleteFunc(slices.Clone(s), func(r Read) bool {
		return r.Kind != ReadFile && r.Kind != ReadView && r.subject() != Read{Kind: ReadHow, Path: howInPlace}
	})
}

// MarkNow marks the workspace as it is, by what the step is known to read: the reads
// of an earlier mark, or with none those of its last result.
func (a *Action) MarkNow(ctx context.Context, earlier *Mark) *Mark {
	if earlier == nil {
		earlier = &Mark{stored: a.state.get(a.step.Name).reads}
	}
	reads, _ := a.readsOf(ctx, earlier) // the declared inputs are then all that is known
	return a.markBy(ctx, reads)
}

// Guess is MarkNow for a step that is about to run. In place, it leaves out what the
// step's own temporary files would change.
func (a *Action) Guess(ctx context.Context, earlier *Mark) *Mark {
	m := a.MarkNow(ctx, earlier)
	if !a.OnWorker() && a.inPlace() {
		m.reads = slices.DeleteFunc(m.reads, func(r Read) bool { return r.Listing || r.Value == valueAbsent && r.Path != a.step.Dir })
	}
	return m
}

// Rewritten reports whether this run may have changed files that are not declared outputs.
func (c *Cache) Rewritten() bool { return c.rewritten.Load() }

func (a *Action) markBy(ctx context.Context, reads readSet) *Mark {
	if err := a.prepare(); err != nil {
		return &Mark{broken: err.Error()}
	}
	v := a.newValuer(ctx, a.newView(a.tree.FreshReader()))
	b, err := a.base(v.view)
	if err != nil {
		return &Mark{broken: err.Error()}
	}
	if reads, err = v.revalue(newReadSet(append(reads.inWorkspace(), Read{Kind: ReadFile, Path: a.step.Dir}))); err != nil {
		reads = nil
	}
	return &Mark{action: keyOf(b.action(cas.Digest{})), reads: reads}
}

func (a *Action) readsOf(ctx context.Context, m *Mark) (readSet, error) {
	if m.stored.Size == 0 {
		return m.reads, nil
	}
	reads, err := loadReadSet(ctx, a.Store, m.stored)
	return reads.inWorkspace(), err
}

// MarkHit is for a step that has just taken a result.
func (a *Action) MarkHit(ctx context.Context) *Mark {
	r := a.state.get(a.step.Name)
	m := &Mark{action: r.key, stored: r.reads}
	if a.step.AutoOutputs {
		m = a.MarkNow(ctx, m) // its outputs may be among its reads
	}
	m.result, m.scope = r.key, r.scope
	return m
}

// MarkRun is for a step that has just run, and whose outputs, if it passed, are delivered.
func (a *Action) MarkRun(ctx context.Context, trace *Trace, stored bool) *Mark {
	m := &Mark{action: keyOf(a.before.base.action(cas.Digest{})), reads: a.before.reads.inWorkspace()}
	var err error
	if trace.Observed {
		m.reads, err = a.observed(ctx, trace)
	} else if trace.Isolated {
		_, _, _, err = a.look(ctx, a.before.Unobserved, a.before.tick)
	}
	_, m.moved = errors.AsType[movedError](err)
	if a.step.AutoOutputs && !m.moved {
		m = a.markBy(ctx, m.reads)
	}
	if r := a.state.get(a.step.Name); stored {
		m.result, m.scope = r.key, r.scope
	}
	return m
}

// observed returns today's values of what a step read in the workspace, and a
// movedError if those may not be what it saw.
func (a *Action) observed(ctx context.Context, trace *Trace) (readSet, error) {
	v := a.newValuer(ctx, a.newView(a.tree.FreshReader()))
	if _, err := a.base(v.view); err != nil {
		return nil, err
	}
	s := &sorter{valuer: v, trace: trace, covered: map[string]bool{}}
	if !trace.Isolated {
		s.add(ReadHow, howInPlace)
	}
	for i := range trace.Accesses {
		if path, inside := a.relative(trace.Accesses[i].Path); inside {
			s.sortWorkspace(&trace.Accesses[i], path)
		}
	}
	if a.step.AutoOutputs { // what it changed has been delivered over what it saw
		s.checked = slices.DeleteFunc(s.checked, func(access *Access) bool { return access.Wrote })
	} else if trace.Isolated {
		if err := s.takeFromObserver(); err != nil {
			return nil, err
		}
	}
	reads, err := v.revalue(newReadSet(s.reads))
	if err != nil {
		return nil, err
	}
	return reads, s.check()
}

// Outdates reports whether the checkout differs from a mark, or lacks an output that
// was delivered. An output that was only edited is the user's until the next run.
func (a *Action) Outdates(ctx context.Context, m *Mark) bool {
	if m.moved {
		return true
	}
	if result, ok := a.Recall(); ok && result.Key == m.result {
		return false
	}
	l, err := a.newLookup(ctx)
	if err != nil {
		return err.Error() != m.broken
	}
	reads, err := a.readsOf(ctx, m)
	if err != nil || keyOf(l.base.action(m.stored)) != m.action {
		return true
	}
	if today, err := l.revalue(reads); err != nil || !slices.Equal(today, reads) {
		return true
	}
	return m.scope != "" && a.lacksOutput(ctx, m)
}

func (a *Action) lacksOutput(ctx context.Context, m *Mark) bool {
	result, err := a.onDisk(m.scope).byKey(ctx, m.result)
	if err != nil || result.Withdrawn || result.loadOutputs(ctx, a.Store) != nil {
		return false // there is nothing to bring back
	}
	r := a.tree.Reader()
	for path := range result.Outputs.All() {
		if node, reached := r.Find(a.top, path); !reached || r.Stat(node).Kind == files.Absent {
			return true
		}
	}
	return false
}

// Folders returns the root, and the folders below it in which this or an earlier
// run has looked for anything. No change elsewhere in the checkout outdates a mark.
func (c *Checkout) Folders() []string {
	<-c.scanned
	folders := []string{c.root}
	c.top.Explored(func(path string) bool {
		own := path == join(c.root, stateFolder)
		if !own {
			folders = append(folders, path)
		}
		return !own
	})
	return folders
}
