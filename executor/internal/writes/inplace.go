package writes

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/executor/internal/deliver"
	"github.com/tq/tq/executor/internal/scratch"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/fsutil"
)

// inPlace is a run that writes straight into the checkout. Its old outputs wait in a scratch folder.
type inPlace struct {
	checkout *Checkout
	action   *actions.Action
	aside    deliver.Aside
	old      *cas.Folder
}

// moveOutputsAside moves the step's old outputs away and, in a run that starts cold, its caches.
func moveOutputsAside(c *Checkout, l *actions.Launch) (Run, error) {
	folder, err := c.Scratch.Name(scratch.OldOutputs)
	if err != nil {
		return nil, err
	}
	r := &inPlace{checkout: c, action: l.Action, aside: deliver.Aside{Root: c.Root, Folder: folder}}
	if !l.Action.Step.AutoOutputs {
		if r.old, err = actions.CurrentOutputs(l.Action, nil, nil); err != nil {
			return nil, err
		}
		r.move(r.old, func() { err = r.aside.Take(r.old, l.Action.Claim().Owns) })
	}
	for _, cache := range l.Caches {
		if l.Cold && err == nil {
			once, _ := c.coldCaches.LoadOrStore(cache.Target, sync.OnceValue(func() error { return r.moveCacheAside(cache.Target) }))
			err = once.(func() error)()
		}
	}
	if err != nil {
		// At the run's end they would go back over what a retry has made.
		r.move(r.old, func() { _ = r.aside.Restore(c.displacer(context.Background())) })
	}
	return r, err
}

// move does something that adds or removes the paths of a tree, and tells the cache.
func (r *inPlace) move(tree *cas.Folder, do func()) {
	actions.Deliver(r.action, nil, tree, nil, func(*actions.Delivery) (placed []actions.Placed) {
		do()
		for path := range tree.All() {
			placed = append(placed, actions.Placed{Path: path})
		}
		return placed
	})
}

// moveCacheAside empties a cache folder of the checkout until the run ends.
func (r *inPlace) moveCacheAside(path string) error {
	folder, err := r.checkout.Scratch.Name(scratch.OldCache)
	if err != nil {
		return err
	}
	return filepath.WalkDir(filepath.Join(r.checkout.Root, path), func(from string, entry fs.DirEntry, err error) error {
		path, _ := filepath.Rel(r.checkout.Root, from)
		owned, holdsOwned := r.action.Claim().Declared(path)
		if err != nil || holdsOwned && !owned {
			return nil
		}
		if !owned {
			err = fsutil.MoveInto(from, filepath.Join(folder, path))
		}
		if err == nil && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	})
}

// Deliver takes the outputs where the step left them.
func (r *inPlace) Deliver(ctx context.Context, _ *access.Trace, made *actions.Outputs, _ string) (Report, error) {
	c := r.checkout
	actions.Deliver(r.action, nil, nil, made.Tree, func(plan *actions.Delivery) (placed []actions.Placed) {
		for path, entry := range made.Tree.All() {
			p := actions.Placed{Path: path}
			// Only a file that nobody has touched since it was hashed may skip the next hashing.
			if entry.Mode.IsRegular() && made.Unchanged(path) && os.Chtimes(filepath.Join(c.Root, path), time.Time{}, time.Unix(0, plan.Mtime)) == nil {
				p.Digest = entry.Digest
			}
			placed = append(placed, p)
		}
		return placed
	})
	c.storeLinks(ctx, made.Tree)
	displacer := c.displacer(context.WithoutCancel(ctx))
	err := r.aside.Discard(r.old, made.Tree, displacer)
	return c.report(displacer, r.action.Step, made.Tree), err
}

func (r *inPlace) Reject(_ *access.Trace, kept string) (Report, error) {
	if r.action.Step.AutoOutputs {
		return Report{}, nil
	}
	made, err := actions.CurrentOutputs(r.action, nil, nil)
	if err == nil {
		r.move(made, func() { err = deliver.MoveOutputs(r.checkout.Root, kept, made, r.action.Claim().Owns) })
	}
	displacer := r.checkout.displacer(context.Background())
	if err == nil {
		r.move(r.old, func() { err = r.aside.Restore(displacer) })
	}
	return r.checkout.report(displacer, r.action.Step, nil), err
}
