package actions

import (
	"context"
	"io"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/paths"
)

// CurrentOutputs returns what the checkout holds where the given outputs go.
func CurrentOutputs(a *Action, want *cas.Folder, removed []string) (*cas.Folder, error) {
	return a.Claim().Current(a.cache.checkout.Tree.FreshReader(), want, removed)
}

// InTheWay returns what must be moved aside before a step runs in place.
func InTheWay(a *Action) (*cas.Folder, error) {
	return a.Claim().InTheWay(a.cache.checkout.Tree.FreshReader())
}

// Written returns the new files that a step in place has written where its outputs go.
func Written(l *Launch, trace *access.Trace) (*cas.Folder, error) {
	return l.Action.Claim().Written(l.source(trace))
}

// Deliver has move change the step's outputs in the checkout from have to want, and takes note
// of the paths that it returns. l is the run that made the outputs, or nil for a hit.
func Deliver(a *Action, l *Launch, have, want *cas.Folder, removed []string, move func(*Delivery) ([]Placed, error)) error {
	var since int64
	if l != nil {
		since = l.before.Tick
	}
	tracker := a.cache.tracker()
	d := tracker.Begin(a.Claim(), have, want, since)
	placed, err := move(d)
	if err == nil && (l == nil || !l.InPlace) { // Collect has marked those
		tracker.Mark(d, removed)
	}
	tracker.End(d, placed)
	return err
}

// Move has do add or remove the paths of a tree in the checkout, and takes note of that.
func Move(a *Action, tree *cas.Folder, do func() error) error {
	tracker := a.cache.tracker()
	d := tracker.Begin(a.Claim(), tree, nil, 0)
	err := do()
	var placed []Placed
	for path := range tree.All() {
		placed = append(placed, Placed{Path: path})
	}
	tracker.End(d, placed)
	return err
}

// Moved takes note that a workspace path has been moved away.
func Moved(a *Action, path string) {
	a.cache.tracker().Refresh(paths.Join(a.cache.checkout.Root, path))
}

// Assume makes later lookups see a result as delivered, for a preview. The checkout must not be saved afterwards.
func Assume(ctx context.Context, a *Action, result *Result) error {
	a.cache.checkout.Tree.Blob = func(digest cas.Digest) (io.ReadCloser, error) {
		return a.cache.stores.Open(ctx, a.cache.config.Policy.Take, digest)
	}
	a.cache.rewritten.Store(true)
	return a.Claim().Assume(result.Outputs, result.Removed)
}

// CanLeaveOut reports whether the checkout can do without a result's outputs. It cannot if they
// change sources, or if what stands in their place is committed or not tq's to remove.
func CanLeaveOut(a *Action, result *Result) bool {
	return a.Claim().CanLeaveOut(a.cache.checkout.Tree.Reader(), result.Outputs, result.Removed)
}
