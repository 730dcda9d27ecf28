package actions

import (
	"context"
	"slices"

	"github.com/tq/tq/actions/internal/key"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// placesOf returns the paths in the repository that a read may stand for.
func (c *Changes) placesOf(a *Action, read readset.Read) (places []string) {
	root := c.checkout.root
	switch {
	case read.InWorkspace(), read.Kind == readset.Nearby:
		places = []string{read.Path}
	case read.Kind == readset.Host:
		places = []string{c.rel(read.Path)}
	case read.Kind == readset.Above:
		for dir := range c.upwards("..") {
			places = append(places, hostpath.Join(dir, read.Path))
		}
	case read.Kind == readset.Program:
		if found := a.tools().Program(a.cache.checkout.Tree.Reader(), read.Path); found.File != "" {
			for _, path := range append([]string{found.File}, found.Links...) {
				places = append(places, c.rel(path))
			}
		}
	}
	return slices.DeleteFunc(places, func(path string) bool {
		return !paths.Within(hostpath.Join(root, path), c.top) || hostpath.IsLocal(path) != read.InWorkspace()
	})
}

// Affected reports whether changes reach the step, other than by way of its needs or its definition.
// A step with no read set to go by is affected.
func Affected(ctx context.Context, a *Action, changes *Changes) (bool, error) {
	subject, err := a.subject()
	if err != nil {
		return false, err
	}
	g := subject.Grants
	if slices.ContainsFunc(changes.paths, g.Inputs.Covers) {
		return true, nil
	}
	reads := lastReads(ctx, a, subject.Command)
	if reads == nil || reads.Ran(readset.Unobserved) && len(changes.touched) > 0 {
		return true, nil
	}
	f, err := a.fingerprint(ctx, a.cache.checkout.Tree.Reader())
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(reads, func(read readset.Read) bool {
		if read.Kind.Editable() && !read.InWorkspace() {
			today, err := f.Value(read, f.AsInPlace(reads))
			// What git says may be among the changes, though the last result has it already.
			return err != nil || today != read.Value || read.Path != readset.GitPlace && read.Kind == readset.Git
		}
		places := changes.placesOf(a, read)
		if len(places) == 0 || read.InWorkspace() && f.View.Owner(read.Path) != nil {
			return false
		}
		byContent := read.Kind != readset.Skimmed && read.Kind != readset.Written
		for _, path := range places {
			if byContent && changes.touch(path) || read.Listing && changes.holding[path] {
				return true
			}
		}
		// A read set from an older commit cannot vouch for what the step reads now.
		today, err := f.Value(read, f.AsInPlace(reads))
		return err != nil || today != read.Value && (!read.InWorkspace() || !g.Layout.Owners.Reach(read.Path))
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
