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
	isDir, g := kind == files.Dir, v.Grants
	if owner := v.owners.Of(p.path); owner != nil {
		// A clone has its tracked files whatever a pattern takes in. A step that names one outright makes it anew.
		if g.seesIgnored || kind != files.Absent && (isDir || owner != g.Step || !v.owners.names(owner, p.path)) && v.walk.tracks(p, isDir) {
			return nil
		}
		if kind != files.Absent { // a generator may write among the outputs of its needs
			owner = cmp.Or(v.owners.auto[p.node.Mark().By], owner)
		}
		return owner
	}
	if isDir || kind == files.Absent {
		return nil
	}
	owner, stray := v.madeAnewBy(p.node), false
	if owner == nil && v.inPlace {
		owner, stray = v.autoFolderAbove(p), true
	}
	if owner == nil || g.seesIgnored && owner != g.Step || v.visibleAt(p) || v.walk.tracks(p, false) || v.named[p.path] && (stray || !owner.AutoOutputs) {
		return nil
	}
	// Once edited, a leftover is the user's, and so is any file that git would add.
	if (!owner.AutoOutputs || !v.walk.rulesIgnore(p, false)) && (stray || !v.Reader.Unedited(p.node)) {
		return nil
	}
	return owner
}

// autoFolderAbove returns the step with automatic outputs that made the nearest marked folder above a place, or nil.
func (v *View) autoFolderAbove(p place) *spec.Step {
	for f := p.in; f != nil && len(v.owners.auto) > 0; f = f.parent {
		if maker := f.node.Mark().By; maker != 0 {
			return v.owners.auto[maker]
		}
	}
	return nil
}

// MakerOf returns what marks a step's outputs.
func MakerOf(step *spec.Step) files.Maker {
	if step.AdHoc {
		return files.MakerOf(step.Name) | files.AdHoc
	}
	return files.MakerOf(step.Name)
}

// formerStep owns what was an output under an earlier WORKSPACE. No step needs it.
var formerStep = &spec.Step{}

// ByHand marks the ignored files of a build that tq did not run. They count as a former step's.
var ByHand = files.MakerOf("\x00by hand")

// LeftoversOf marks the ignored files that a step in place wrote beside its outputs. Its next run does not find them.
func LeftoversOf(step *spec.Step) files.Maker { return files.MakerOf("leftovers\x00" + step.Name) }

// madeAnewBy returns the step that made a path which no pattern declares, unless that has become a source.
func (v *View) madeAnewBy(node *files.Node) *spec.Step {
	maker := node.Mark().By
	if maker <= files.NoStep || maker&files.AdHoc != 0 || v.Grants.Step.AdHoc && maker != v.Grants.leftovers {
		return nil
	}
	return cmp.Or(v.owners.auto[maker], v.owners.leftovers[maker], formerStep)
}

// isOwn reports whether the step made a path that no pattern declares. Only in place can its leftovers be kept from it.
func (v *View) isOwn(node *files.Node) bool {
	return v.madeAnewBy(node) == v.Grants.Step && (v.inPlace || v.Grants.Step.AutoOutputs)
}

// visibleAt reports whether an argument of the step, or a tool, lets it see a path. No tool shows a step what it has left itself.
func (v *View) visibleAt(p place) bool {
	return v.visible.Covers(p.path) || v.Grants.Unkeyed.Covers(p.path) || v.toolVisible(p.path).Covers(p.path) && !v.isOwn(p.node)
}

// Visible is true of a path that the step sees though a clone lacks it, other than an input or an output.
func (v *View) Visible(path string) bool {
	p, reached := v.walk.locate(path)
	return reached && v.visibleAt(p)
}

// WrittenByTq reports whether a step made a file, as against changing one that was there.
func (v *View) WrittenByTq(path string) bool {
	p, reached := v.walk.locate(path)
	return reached && p.node.Mark().By > files.NoStep && p.node.Mark().By != ByHand && !v.walk.tracks(p, false)
}

// Made calls visit for each path that is marked as an output of a step, folders first. Some may be absent.
func (l *Layout) Made(r *files.Reader, step *spec.Step, visit func(path string, node *files.Node, info files.Info)) {
	maker := MakerOf(step)
	l.marked(r, func(m files.Maker) bool { return m == maker }, l.Owners.outputs[step], step.AutoOutputs, visit)
}

// Leftovers is Made for a step's leftovers.
func (l *Layout) Leftovers(r *files.Reader, step *spec.Step, visit func(path string, node *files.Node, info files.Info)) {
	maker := LeftoversOf(step)
	l.marked(r, func(m files.Maker) bool { return m == maker }, pattern.Set{}, true, visit)
}

// BuiltByHand is Made for the paths that are marked ByHand.
func (l *Layout) BuiltByHand(r *files.Reader, visit func(path string, node *files.Node, info files.Info)) {
	l.marked(r, func(m files.Maker) bool { return m == ByHand }, pattern.Set{}, true, visit)
}

// AllLeftovers is Made for the leftovers of all steps, and for former outputs.
func (l *Layout) AllLeftovers(r *files.Reader, visit func(path string, node *files.Node, info files.Info)) {
	l.marked(r, func(m files.Maker) bool { return m > files.NoStep && m&files.AdHoc == 0 && l.Owners.auto[m] == nil }, pattern.Set{}, true, visit)
}

// AutoStrays returns what others have put in the folders that a step with automatic outputs made. v is a view in place.
func AutoStrays(v *View, step *spec.Step) (found []string) {
	var search func(path string, node *files.Node)
	search = func(path string, node *files.Node) {
		entries, _ := v.Reader.List(node)
		for _, entry := range entries {
			switch path, maker := paths.Join(path, entry.Node.Name()), entry.Node.Mark().By; {
			case maker > files.NoStep || v.Visible(path):
			case entry.Kind == files.Dir && maker == 0 && v.IgnoresFolder(path) && !v.named[path] && !v.grantsBelow(path) && !v.owners.Reach(path) && v.owners.Of(path) == nil:
				found = append(found, path)
			case entry.Kind == files.Dir && maker == 0:
				search(path, entry.Node)
			case v.Owner(path) == step:
				found = append(found, path)
			}
		}
	}
	v.Grants.Layout.Made(v.Reader, step, func(path string, node *files.Node, _ files.Info) { search(path, node) })
	return found
}

// marked visits some makers' paths within a set or, with undeclared, outside all steps' patterns, and their automatic outputs anywhere.
func (l *Layout) marked(r *files.Reader, fits func(files.Maker) bool, set pattern.Set, undeclared bool, visit func(string, *files.Node, files.Info)) {
	var walk func(path string, node *files.Node, covered bool)
	walk = func(path string, node *files.Node, covered bool) {
		mark := node.Mark()
		claimed := covered || set.Covers(path) || undeclared && (l.Owners.Of(path) == nil || l.Owners.auto[mark.By] != nil && fits(mark.By))
		if !claimed && !set.Reaches(path) && (!undeclared || !mark.Shared) {
			return
		}
		info := r.Stat(node)
		if claimed && fits(mark.By) {
			visit(path, node, info)
		}
		if info.Kind == files.Dir || info.Kind == files.Absent {
			covered = covered || set.CoversAll(path)
			for _, child := range r.Marked(node) {
				walk(paths.Join(path, child.Name()), child, covered)
			}
		}
	}
	if undeclared {
		walk(".", l.Checkout.Top, false)
		return
	}
	for _, p := range set.Include {
		if node, reached := r.Find(l.Checkout.Top, p.Prefix()); reached {
			walk(p.Prefix(), node, false)
		}
	}
}

// ScanMade returns the outputs that a step has left in the checkout.
func (l *Layout) ScanMade(s *merkle.Scanner, step *spec.Step) (_ *cas.Folder, err error) {
	var tree merkle.Builder
	l.Made(s.Reader, step, func(path string, node *files.Node, info files.Info) {
		if info.Kind == files.Dir {
			err = cmp.Or(err, s.AddFolder(&tree, info, path))
		} else {
			err = cmp.Or(err, s.Add(&tree, node, path, nil))
		}
	})
	return tree.Folder(), err
}

// strays returns the topmost paths in an output folder that its step did not make and git does not track.
func (l *Layout) strays(r *files.Reader, step *spec.Step, dir *folder) []string {
	found, _ := l.strayPaths.GetLarge(r, dir.path, func(r *files.Reader) (found []string, _ error) {
		maker := MakerOf(step)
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
