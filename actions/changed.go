package actions

import (
	"context"
	"slices"
	"strings"
)

// Changes is how a checkout differs from an earlier commit.
type Changes struct {
	paths   []string
	touched map[string]bool // changed paths
	holding map[string]bool // the folders above one that was added or removed
}

// ChangesSince compares the checkout, uncommitted work included, with its merge
// base with ref. With no ref it uses the default branch, if that is "" master or main.
func (c *Checkout) ChangesSince(ref, defaultBranch string) (*Changes, error) {
	refs := []string{ref}
	if ref == "" {
		refs = []string{"origin/" + defaultBranch, defaultBranch}
		if defaultBranch == "" {
			refs = []string{"origin/HEAD", "origin/master", "origin/main", "master", "main"}
		}
	}
	commit, err := c.repo().MergeBase(refs)
	if err != nil {
		return nil, err
	}
	changed, err := c.repo().Changed(commit)
	if err != nil {
		return nil, err
	}
	changes := &Changes{touched: map[string]bool{}, holding: map[string]bool{}}
	for path, cameOrWent := range changed {
		changes.paths, changes.touched[path] = append(changes.paths, path), true
		if dir, _ := split(path); cameOrWent {
			for above := range upwards(dir) {
				changes.holding[above] = true
			}
		}
	}
	return changes, nil
}

// redefine reports whether the definitions of steps may have changed.
func (c *Changes) redefine() bool {
	return slices.ContainsFunc(c.paths, func(path string) bool {
		return path == "WORKSPACE" || path == "WORKSPACE.tq" || strings.HasSuffix(path, ".star")
	})
}

// Affected reports whether changes reach the step, other than by way of its needs.
// A step with no read set to go by is affected.
func (a *Action) Affected(ctx context.Context, changes *Changes) (bool, error) {
	if err := a.prepare(); err != nil {
		return false, err
	}
	if changes.redefine() || a.step.Chunk.touchedBy(changes) || slices.ContainsFunc(changes.paths, a.inputs.covers) {
		return true, nil
	}
	if len(a.step.Inputs) > 0 && a.keyedByInputs(a.Unobserved()) {
		return slices.ContainsFunc(changes.paths, a.visible.covers), nil
	}
	reads := a.lastReads(ctx)
	if reads == nil || reads.ran(howUnobserved) && len(changes.paths) > 0 {
		return reads == nil || !a.keyedByInputs(a.Unobserved()), nil
	}
	v := a.newValuer(ctx, a.newView(a.tree.Reader()))
	if _, err := a.base(v.view); err != nil {
		return false, err
	}
	for _, read := range reads {
		if !read.InWorkspace() || a.owners().of(read.Path) != nil {
			continue
		}
		if read.Kind == ReadFile && changes.touched[read.Path] || read.Listing && changes.holding[read.Path] {
			return true, nil
		}
		// A read set from an older commit cannot vouch for what the step reads now.
		if today, err := v.value(read, reads.ran(howInPlace) && a.inPlace()); err != nil || today != read.Value && !a.owners().reach(read.Path) {
			return true, nil
		}
	}
	return false, nil
}

// lastReads returns the read set of the step's last result, here or else in CI.
func (a *Action) lastReads(ctx context.Context) readSet {
	if digest := a.state.get(a.step.Name).reads; digest.Size > 0 {
		if reads, err := loadReadSet(ctx, a.Store, digest); err == nil {
			return reads
		}
	}
	for _, s := range a.shelves(a.Policy.Take) {
		if result, err := s.latest(ctx, a.step.Name); err == nil && !result.Withdrawn {
			if old, err := loadRecipe(ctx, a.through(s), result); err == nil && slices.Equal(old.command.GetArguments(), a.command().GetArguments()) {
				return old.reads
			}
		}
	}
	return nil
}
