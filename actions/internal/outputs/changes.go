package outputs

import (
	"slices"
	"strings"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/merkle"
	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/cause"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// written tells what a step wrote among its declared outputs from what merely stands there.
func (c Claim) written(r *files.Reader, from Source) merkle.Filter {
	if from.Trace.Isolated {
		return func(string, files.Entry) bool { return true }
	}
	changed := map[string]bool{}
	for _, change := range from.Trace.Changes {
		changed[change.Path] = true
	}
	v := view.New(c.grants, c.Layout.Checkout.Tree.FreshReader())
	return func(path string, entry files.Entry) bool {
		if from.Trace.Observed && from.Trace.Incomplete == "" {
			return changed[path] || entry.Kind == files.Dir && v.Owner(path) == nil
		}
		// All but the sources were moved aside before it began.
		return entry.Kind == files.Dir || v.Owner(path) != nil || r.Stat(entry.Node).ChangedSince(from.Tick)
	}
}

// removals returns what the step removed within its claim.
func removals(tree *merkle.Builder, c Claim, from Source) (removed []string) {
	v := view.New(c.grants, c.Layout.Checkout.Tree.Reader())
	for _, change := range from.Trace.Changes {
		if !change.Removed && !change.Replaced || !c.Owns(change.Path) || paths.WithinAny(change.Path, from.Mounts) {
			continue
		}
		// What was hidden from it may look removed.
		if from.Trace.Isolated && !v.Shows(change.Path) {
			continue
		}
		removed = append(removed, change.Path)
		if dir := paths.Dir(change.Path); dir != "." && c.Step.AutoOutputs {
			tree.AddFolder(dir, 0) // it stays, even if that was all it held
		}
	}
	return removed
}

// droppedTarget returns an output that is a link to something which the step made and tq does not keep.
func droppedTarget(c Claim, from Source, made *cas.Folder) (link, target string) {
	root := c.Layout.Checkout.Root
	v := view.New(c.grants, c.Layout.Checkout.Tree.Reader())
	for link, entry := range made.All() {
		if target = entry.Target; target == "" {
			continue
		} else if !hostpath.IsAbs(target) {
			target = hostpath.Join(root, paths.Dir(link), target)
		}
		path, inside := paths.Rel(root, hostpath.Clean(target))
		if !inside && paths.WithinAny(target, from.Trace.Private) && entry.Target == target && !paths.WithinAny(target, from.Exposed) {
			return link, target
		}
		if _, kept := made.Find(path); !inside || kept || v.Shows(path) {
			continue
		}
		if slices.ContainsFunc(from.Trace.Changes, func(change access.Change) bool { return change.Path == path && !change.Removed }) ||
			slices.ContainsFunc(from.Caches, func(cache access.Mount) bool { return paths.Within(path, cache.Target) }) {
			return link, path
		}
	}
	return "", ""
}

// Undeclared returns a path that a step in place has changed in the checkout, and that no result of it brings back.
func (c Claim) Undeclared(trace *access.Trace) string {
	v := view.New(c.grants, c.Layout.Checkout.Tree.Reader()).InPlace()
	for i, change := range trace.Changes {
		// A folder is there for what it holds.
		holds := i+1 < len(trace.Changes) && paths.Within(trace.Changes[i+1].Path, change.Path)
		if !trace.Isolated && !holds && !c.Owns(change.Path) && !v.Unkeyed(change.Path) && !c.Layout.Private(change.Path) &&
			!view.InGitFolder(change.Path) && !c.grants.Needs[v.Owner(change.Path)] && !c.isReport(change.Path) {
			return change.Path
		}
	}
	return ""
}

func (c Claim) isReport(path string) bool {
	_, glob, _ := strings.Cut(c.Step.TestReport, ":")
	p, err := pattern.Parse(glob)
	return glob != "" && err == nil && p.Covers(path)
}

// ForeignWrite returns a cause if a step with automatic outputs wrote where no result of it may.
func (c Claim) ForeignWrite(trace *access.Trace) cause.Cause {
	kind := cause.WroteForeign
	if trace.Isolated && c.Step.Outputs != nil {
		return cause.Cause{} // as for any step that lists its outputs
	} else if trace.Isolated {
		kind = cause.DroppedForeign
	}
	for _, change := range trace.Changes {
		if owner := c.Layout.Owners.Of(change.Path); owner != nil && !c.Owns(change.Path) && !c.Layout.Owners.Reach(change.Path) {
			return kind.Of(change.Path, owner.Name)
		}
	}
	return cause.Cause{}
}

// Written returns what a step in place has written within its claim, and that was not there before.
func (c Claim) Written(from Source) (*cas.Folder, error) {
	var tree merkle.Builder
	r := c.Layout.Checkout.Tree.FreshReader()
	scanner, top := &merkle.Scanner{Reader: r, AllModes: true}, c.Layout.Checkout.Top
	v, written := view.New(c.grants, r), c.written(r, from)
	err := scanner.AddMatches(&tree, top, ".", c.patterns(), func(path string, entry files.Entry) bool {
		return written(path, entry) && (entry.Kind == files.Dir || v.Owner(path) != nil)
	})
	if err != nil || !c.Step.AutoOutputs {
		return tree.Folder(), err
	}
	created, existed := *from.Trace, c.existed(from.Trace)
	created.Changes = slices.DeleteFunc(slices.Clone(created.Changes), func(change access.Change) bool { return existed[change.Path] })
	from.Trace = &created
	err = addChanges(&tree, scanner, top, c, from)
	return tree.Folder(), err
}

// existed returns the workspace paths that a step in place found, or changed something within.
func (c Claim) existed(trace *access.Trace) map[string]bool {
	found := map[string]bool{}
	for _, a := range trace.Accesses {
		if path, inside := c.Layout.Checkout.Rel(a.Path); inside && a.Exists {
			found[path] = true
		}
	}
	return found
}

// MarkInPlace notes the outputs that a step has written straight into the checkout.
func (t *Tracker) MarkInPlace(c Claim, trace *access.Trace, made *Made) {
	rewritten, v := map[string]bool{}, view.New(c.grants, c.Layout.Checkout.Tree.Reader())
	var adopted, beside []string
	if c.Step.AutoOutputs && trace.Observed {
		for path := range c.existed(trace) {
			entry, isOutput := made.Tree.Find(path)
			isFile, isUsers := isOutput && !entry.Mode.IsDir(), v.Owner(path) == nil
			rewritten[path] = isUsers && !c.isBuildFolder(v, path)
			switch {
			case !isUsers || !isFile || !v.Ignores(path) || v.Visible(path):
			case c.isBuildFolder(v, paths.Dir(path)):
				adopted = append(adopted, path)
			default:
				beside = append(beside, path)
			}
		}
		// Without the folder, a note of what is in it would keep the next run from making that again.
		if len(adopted) > 0 {
			adopted = append(adopted, beside...)
		}
		for _, path := range adopted {
			rewritten[path] = false
		}
	} else if c.Step.AutoOutputs {
		for path, entry := range made.Tree.All() {
			rewritten[path] = entry.Mode.IsDir() && !c.patterns().Covers(path)
		}
		for _, change := range trace.Changes {
			delete(rewritten, change.Path)
		}
	}
	if c.mark(made, rewritten, !trace.Observed) {
		t.Masker.Drop()
	}
	// These may still hold some of what the user had there, so they are displaced when they go.
	for _, path := range adopted {
		c.Layout.Checkout.Tree.SetMark(c.node(path), files.Mark{By: view.MakerOf(c.Step), Guessed: true, Secret: c.secret()})
	}
	for _, path := range made.Disputed {
		c.Layout.Checkout.Tree.SetMark(c.node(path), files.Mark{By: c.node(path).Mark().By})
	}
}

// isBuildFolder reports whether a path is a folder that a clone lacks, and that the step could see only by running in place.
// One that it writes in becomes its own, so that its next run is clean.
func (c Claim) isBuildFolder(v *view.View, path string) bool {
	return c.HidesOld() && c.Step.Cache && !c.Step.Edits && v.Reader.KindAt(c.Layout.Checkout.Top, path) == files.Dir &&
		v.IgnoresFolder(path) && !v.Visible(path) && !c.Layout.Owners.Reach(path)
}
