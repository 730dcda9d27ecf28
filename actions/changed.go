package actions

import (
	"context"
	"slices"
	"strings"

	"github.com/tq/tq/actions/internal/key"
	"github.com/tq/tq/actions/internal/snapshot"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/paths"
)

// Changes is how a checkout differs from an earlier commit.
type Changes struct {
	paths   []string
	touched map[string]bool // the same paths
	holding map[string]bool // the folders above one that was added or removed
}

// ChangesSince compares the checkout, uncommitted work included, with its merge
// base with ref. With no ref it uses the default branch, and if that is "", master or main.
func ChangesSince(c *Checkout, ref, defaultBranch string) (*Changes, error) {
	refs := []string{ref}
	if ref == "" && defaultBranch == "" {
		refs = []string{"origin/HEAD", "origin/master", "origin/main", "master", "main"}
	} else if ref == "" {
		refs = []string{"origin/" + defaultBranch, defaultBranch}
	}
	commit, err := c.get().Repo.MergeBase(refs)
	if err != nil {
		return nil, err
	}
	changed, err := c.get().Repo.Changed(commit)
	changes := &Changes{touched: map[string]bool{}, holding: map[string]bool{}}
	for path, addedOrRemoved := range changed {
		changes.paths, changes.touched[path] = append(changes.paths, path), true
		for above := range paths.Upwards(paths.Dir(path)) {
			changes.holding[above] = changes.holding[above] || addedOrRemoved
		}
	}
	return changes, err
}

// redefine reports whether the step's definition may have changed, which no old read set can show.
func (c *Changes) redefine(step *spec.Step) bool {
	return slices.ContainsFunc(c.paths, func(path string) bool {
		inChunk := step.Chunk != nil && (path == step.Chunk.SharedList || path == step.Chunk.Expectations || slices.Contains(step.Chunk.Files, path))
		return inChunk || path == "WORKSPACE" || path == "WORKSPACE.tq" || strings.HasSuffix(path, ".star")
	})
}

// Affected reports whether changes reach the step, other than by way of its needs.
// A step with no read set to go by is affected.
func Affected(ctx context.Context, a *Action, changes *Changes) (bool, error) {
	subject, err := a.subject()
	if err != nil {
		return false, err
	}
	g := subject.Grants
	if changes.redefine(a.Step) || slices.ContainsFunc(changes.paths, g.Inputs.Covers) {
		return true, nil
	}
	if len(a.Step.Inputs) > 0 && snapshot.KeyedByInputs(a.Step, a.Unobserved()) {
		return slices.ContainsFunc(changes.paths, g.Visible.Covers), nil
	}
	reads := lastReads(ctx, a, subject.Command)
	if reads == nil || reads.Ran(readset.Unobserved) && len(changes.paths) > 0 {
		return true, nil
	}
	f, err := a.fingerprint(ctx, a.cache.checkout.Tree.Reader())
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(reads, func(read readset.Read) bool {
		if !read.InWorkspace() || g.Layout.Owners.Of(read.Path) != nil {
			return false
		}
		if read.Kind == readset.File && changes.touched[read.Path] || read.Listing && changes.holding[read.Path] {
			return true
		}
		// A read set from an older commit cannot vouch for what the step reads now.
		today, err := f.Value(read, f.AsInPlace(reads))
		return err != nil || today != read.Value && !g.Layout.Owners.Reach(read.Path)
	}), nil
}

// lastReads returns the read set of the step's last result, here or else in CI.
func lastReads(ctx context.Context, a *Action, command key.Command) readset.Set {
	if digest := a.record().Reads; digest.Size > 0 {
		if reads, err := a.cache.stores.ReadSet(ctx, digest); err == nil {
			return reads
		}
	}
	for _, old := range a.cache.stores.Latest(ctx, a.Step.Name, a.cache.config.Policy.Take, true) {
		if slices.Equal(old.Command.GetArguments(), command.Message.GetArguments()) {
			return old.Reads
		}
	}
	return nil
}
