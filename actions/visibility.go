package actions

import (
	"context"
	"sync"

	"github.com/tq/tq/actions/internal/view"
)

// Visibility tells which workspace paths a step sees. It looks at each path once, and is safe for concurrent use.
type Visibility struct {
	mu   sync.Mutex
	view *view.View
}

// VisibilityOf returns the step's view of the checkout as it is now.
func VisibilityOf(ctx context.Context, a *Action) (*Visibility, error) {
	f, err := a.fingerprint(ctx, a.cache.checkout.Tree.FreshReader())
	if err != nil {
		return nil, err
	}
	return &Visibility{view: f.ViewFor(a.InPlace())}, nil
}

// Shows reports whether something is at path that the step sees.
func (v *Visibility) Shows(path string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.view.Shows(path)
}

// Foreign reports whether what the step finds at path is not the project's, but a cache
// or tq's own files. If not, it reports whether the path leads to a cache.
func (v *Visibility) Foreign(path string) (is, leadsTo bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	is = v.view.Grants.Layout.Private(path) || v.view.InCache(path)
	return is, !is && v.view.MadeByTq(path)
}
