package view

import (
	"cmp"

	"github.com/tq/tq/actions/internal/pattern"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/merkle"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/paths"
)

// Owner returns the step whose output a path is, or would be if it existed. It is nil for a source.
func (v *View) Owner(path string) *spec.Step {
	p, reached := v.walk.locate(path)
	if !reached {
		return v.owners.Of(path)
	}
	return v.ownerAt(p, v.walk.kind(p))
}

func (v *View) ownerAt(p place, kind files.Kind) *spec.Step {
	isDir := kind == files.Dir
	if owner := v.owners.Of(p.path); owner != nil {
		// A clone has its tracked files whatever a pattern takes in. One that is named outright is made anew.
		if kind != files.Absent && (isDir || !v.owners.names(owner, p.path)) && v.walk.tracks(p, isDir) {
			return nil
		}
		return owner
	}
	if len(v.owners.auto) == 0 && !v.inPlace || isDir || kind == files.Absent {
		return nil
	}
	owner := v.madeAnewBy(p.node)
	if owner == nil || v.Grants.seesIgnored && owner != v.Grants.Step || v.visibleAt(p) || v.walk.tracks(p, false) {
		return nil
	}
	if !owner.AutoOutputs && (v.named[p.path] || !v.Reader.Unedited(p.node)) {
		return nil
	}
	// A file that git would add is the user's once they have edited it.
	if !v.walk.rulesIgnore(p, false) && !v.Reader.Unedited(p.node) {
		return nil
	}
	return owner
}

// LeftoversOf marks the ignored files that a step in place wrote beside its outputs. Its next run does not find them.
func LeftoversOf(step *spec.Step) files.Maker { return files.MakerOf("leftovers\x00" + step.Name) }

// madeAnewBy returns the step that made a path which no pattern declares, if its next run starts without that path.
func (v *View) madeAnewBy(node *files.Node) *spec.Step {
	maker := node.Mark().By
	if v.inPlace && maker == v.Grants.leftovers {
		return v.Grants.Step
	}
	return v.owners.auto[maker]
}

// visibleAt reports whether an argument of the step, or a tool, lets it see a path. No tool shows a step what it has left itself.
func (v *View) visibleAt(p place) bool {
	return v.visible.Covers(p.path) || v.Grants.Unkeyed.Covers(p.path) || v.toolVisible(p.path).Covers(p.path) && v.madeAnewBy(p.node) != v.Grants.Step
}

// Visible is true of a path that the step sees though a clone lacks it, other than an input or an output.
func (v *View) Visible(path string) bool {
	p, reached := v.walk.locate(path)
	return reached && v.visibleAt(p)
}

// WrittenByTq reports whether a step made a file, as against changing one that was there.
func (v *View) WrittenByTq(path string) bool {
	p, reached := v.walk.locate(path)
	return reached && p.node.Mark().By > files.NoStep && !v.walk.tracks(p, false)
}

// Made calls visit for each path that is marked as an output of a step, folders first. Some may be absent.
func (l *Layout) Made(r *files.Reader, step *spec.Step, visit func(path string, node *files.Node, info files.Info)) {
	l.marked(r, files.MakerOf(step.Name), l.Owners.outputs[step], step.AutoOutputs, visit)
}

// Leftovers is Made for a step's leftovers.
func (l *Layout) Leftovers(r *files.Reader, step *spec.Step, visit func(path string, node *files.Node, info files.Info)) {
	l.marked(r, LeftoversOf(step), pattern.Set{}, true, visit)
}

// marked visits a maker's paths within a set or, with undeclared, outside all steps' patterns.
func (l *Layout) marked(r *files.Reader, maker files.Maker, set pattern.Set, undeclared bool, visit func(string, *files.Node, files.Info)) {
	var walk func(path string, node *files.Node)
	walk = func(path string, node *files.Node) {
		claimed := set.Covers(path) || undeclared && l.Owners.Of(path) == nil
		if !claimed && !set.Reaches(path) {
			return
		}
		info := r.Stat(node)
		if claimed && node.Mark().By == maker {
			visit(path, node, info)
		}
		if info.Kind == files.Dir || info.Kind == files.Absent {
			for _, child := range r.Marked(node) {
				walk(paths.Join(path, child.Name()), child)
			}
		}
	}
	if undeclared {
		walk(".", l.Checkout.Top)
	}
	for _, p := range set.Include {
		if node, reached := r.Find(l.Checkout.Top, p.Prefix()); reached {
			walk(p.Prefix(), node)
		}
	}
}

// ScanMade returns the outputs that a step has left in the checkout.
func (l *Layout) ScanMade(s *merkle.Scanner, step *spec.Step) (_ *cas.Folder, err error) {
	var tree merkle.Builder
	l.Made(s.Reader, step, func(path string, node *files.Node, _ files.Info) {
		err = cmp.Or(err, s.Add(&tree, node, path, nil))
	})
	return tree.Folder(), err
}

// strays returns the topmost paths in an output folder that its step did not make and git does not track.
func (l *Layout) strays(r *files.Reader, step *spec.Step, dir *folder) []string {
	found, _ := l.strayPaths.GetLarge(r, dir.path, func(r *files.Reader) (found []string, _ error) {
		maker := files.MakerOf(step.Name)
		var walk func(path string, node *files.Node)
		walk = func(path string, node *files.Node) {
			entries, _ := r.List(node)
			for _, entry := range entries {
				path, isDir := paths.Join(path, entry.Node.Name()), entry.Kind == files.Dir
				if entry.Node.Mark().By != maker && !l.Checkout.Ignore().Tracks(r, path, isDir) {
					found = append(found, path)
				} else if isDir {
					walk(path, entry.Node)
				}
			}
		}
		walk(dir.path, dir.node)
		return found, nil
	})
	return found
}
