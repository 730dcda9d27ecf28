package writes

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/executor/internal/deliver"
	"github.com/tq/tq/executor/internal/scratch"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/hostpath"
)

// inPlace is a run that writes straight into the checkout. Its old outputs wait in a scratch folder.
type inPlace struct {
	checkout  *Checkout
	launch    *actions.Launch
	aside     deliver.Aside
	old       *cas.Folder
	standings map[string]actions.Standing // of the old files
}

// moveOutputsAside moves the step's old outputs away, with all else that a sandbox would hide and that it can move.
func moveOutputsAside(c *Checkout, l *actions.Launch) (Run, error) {
	folder, err := c.Scratch.Name(scratch.OldOutputs)
	if err != nil {
		return nil, err
	}
	r := &inPlace{checkout: c, launch: l, standings: map[string]actions.Standing{}, aside: deliver.Aside{Root: c.Root, Folder: folder}}
	claim := l.Action.Claim()
	if r.old, err = actions.InTheWay(l.Action); err != nil {
		return nil, err
	}
	for path, entry := range r.old.All() {
		r.standings[path] = claim.StandingOf(path, entry)
	}
	err = actions.Move(l.Action, r.old, func() error { return r.aside.Take(r.old, claim.Owns) })
	for need := range l.Needs() {
		once, _ := c.strays.LoadOrStore(need, sync.OnceValue(func() error { return moveStraysAside(c, l, need) }))
		err = cmp.Or(err, once.(func() error)())
	}
	if step := l.Action.Step; err == nil && step.Sandbox && (!step.AutoOutputs || step.Cache && !step.AdHoc) {
		c.leftovers.Do(func() { c.leftoversErr = moveLeftoversAside(c, l.Action, !step.AdHoc) })
		err = cmp.Or(c.leftoversErr, moveLeftoversAside(c, l.Action, false))
	}
	if err == nil {
		err = takeCaches(c, l)
	}
	if err != nil {
		// At the run's end they would go back over what a retry has made.
		_ = r.restore(c.displacer())
	}
	return r, err
}

// hideLeftovers keeps what the step has just written beside its outputs from the steps that follow, unless one may rely on it.
func (r *inPlace) hideLeftovers() error {
	// Unobserved, they may be files that another step is still using.
	if a := r.launch.Action; r.launch.Unobserved.None() && !a.Step.AutoOutputs && !a.Claim().Layout.Needed(a.Step) {
		return moveLeftoversAside(r.checkout, a, false)
	}
	return nil
}

func (r *inPlace) restore(displacer *deliver.Displacer) error {
	return actions.Move(r.launch.Action, r.old, func() error { return r.aside.Restore(displacer) })
}

// Deliver takes the outputs where the step left them.
func (r *inPlace) Deliver(_ context.Context, _ *access.Trace, made *actions.Outputs, _ string) (Report, error) {
	c, a := r.checkout, r.launch.Action
	releaseCaches(c, r.launch)
	_ = actions.Deliver(a, r.launch, nil, made.Tree, nil, func(plan *actions.Delivery) (placed []actions.Placed, _ error) {
		for path, entry := range made.Tree.All() {
			p := actions.Placed{Path: path}
			// Only a file that nobody has touched since it was hashed may skip the next hashing.
			if entry.Mode.IsRegular() && !slices.Contains(made.Disputed, path) && made.Unchanged(path) && os.Chtimes(hostpath.Join(c.Root, path), time.Time{}, time.Unix(0, plan.Mtime)) == nil {
				p.Digest = entry.Digest
			}
			placed = append(placed, p)
		}
		return placed, nil
	})
	displacer := c.displacer()
	err := actions.Move(a, r.old, func() error { return r.aside.Discard(r.old, made.Tree, r.standings, displacer) })
	return c.report(displacer), cmp.Or(err, r.hideLeftovers())
}

func (r *inPlace) Reject(trace *access.Trace, kept string) (Report, error) {
	a, displacer := r.launch.Action, r.checkout.displacer()
	releaseCaches(r.checkout, r.launch)
	if !a.Claim().HidesOld() {
		return Report{}, nil
	}
	made, err := actions.Written(r.launch, trace)
	if err == nil {
		err = actions.Move(a, made, func() error { return deliver.MoveOutputs(r.checkout.Root, kept, made, a.Claim().Owns) })
	}
	if err == nil {
		err = r.restore(displacer)
	}
	return r.checkout.report(displacer), cmp.Or(err, r.hideLeftovers())
}
