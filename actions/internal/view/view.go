package view

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/paths"
)

// A View is the workspace as one step sees it. It serves one goroutine.
type View struct {
	Grants *Grants
	Reader *files.Reader

	rules
	walk   *walker
	owners *Owners
}

// rules is the part of a view that its variants change.
type rules struct {
	everything bool // also what is ignored, and all outputs
	inPlace    bool // nothing can be hidden, though listings leave out other steps' outputs
	onlyNamed  bool // no source but the named ones

	needs   map[*spec.Step]bool
	named   map[string]bool // declared inputs, the step's folder, and the folders above those
	visible pattern.Set
	tools   func() *ToolPaths
}

// New returns a step's view, as yet without its declared inputs: see Declare.
func New(g *Grants, r *files.Reader) *View {
	v := &View{Grants: g, Reader: r, walk: newWalker(g.Layout.Checkout, r), owners: g.Layout.Owners}
	v.rules = rules{everything: g.Step.AutoOutputs && g.Step.AdHoc, needs: g.Needs, named: map[string]bool{}, visible: g.Visible}
	v.tools = sync.OnceValue(func() *ToolPaths { return findToolPaths(g, v.walk) })
	v.name(g.Step.Dir)
	return v
}

// FreshClone returns the view of a step that declares nothing, in a project without tools.
func FreshClone(l *Layout) *View {
	v := New(&Grants{Layout: l, Step: &spec.Step{Dir: "."}}, l.Checkout.Tree.Reader())
	v.tools = func() *ToolPaths { return &ToolPaths{} }
	return v
}

func (v *View) variant(r *files.Reader, change func(*rules)) *View {
	other := *v
	other.Reader, other.walk = r, newWalker(v.walk.checkout, r)
	change(&other.rules)
	return &other
}

// InPlace returns the view of the same step when it runs with nothing hidden.
func (v *View) InPlace() *View { return v.variant(v.Reader, func(r *rules) { r.inPlace = true }) }

// WithReader returns the same view on another reader.
func (v *View) WithReader(r *files.Reader) *View { return v.variant(r, func(*rules) {}) }

// ToolPaths returns what the project's tools add to the view.
func (v *View) ToolPaths() *ToolPaths { return v.tools() }

// name shows a path and the folders above it.
func (v *View) name(path string) {
	for above := range paths.Upwards(path) {
		if v.named[above] {
			break
		}
		v.named[above] = true
	}
}

// Named yields the folders that the view shows because the step names something in them.
func (v *View) Named(yield func(*files.Node) bool) {
	for _, f := range v.walk.folders {
		if v.named[f.path] && !yield(f.node) {
			return
		}
	}
}

// Find returns the node that the step finds at a path, or nil if it finds none. behindLink
// is set where the path leads through a link, which Find does not follow.
func (v *View) Find(path string) (node *files.Node, behindLink bool) {
	p, reached := v.walk.locate(path)
	kind := v.walk.kind(p)
	if (!v.inPlace || v.setAside(p, kind)) && !v.shows(p, kind) {
		return nil, false
	}
	if !reached {
		return nil, kind == files.Link
	}
	return p.node, false
}

// setAside reports whether a path, unless the view shows it, is moved away before the step runs in place.
func (v *View) setAside(p place, kind files.Kind) bool {
	if kind == files.Dir && v.holdsOnlyCaches(v.walk.enter(p)) {
		return true
	}
	owner := v.ownerAt(p, kind)
	if owner == nil && kind == files.Dir && v.owners.Of(p.path) == nil {
		owner = v.madeAnewBy(p.node)
	}
	isLeftover := owner != nil && !owner.AutoOutputs && v.owners.Of(p.path) == nil
	return owner == v.Grants.Step || v.needs[owner] || isLeftover
}

// Shows reports whether something stands at path that counts as seen by the step.
func (v *View) Shows(path string) bool {
	p, reached := v.walk.locate(path)
	return reached && v.shows(p, v.walk.kind(p))
}

// List returns the entries of a folder that count in its listing.
func (v *View) List(path string) ([]files.Entry, error) {
	p, _ := v.walk.locate(path)
	entries, err := v.Reader.List(p.node)
	dir := v.walk.enter(p)
	return slices.DeleteFunc(slices.Clone(entries), func(entry files.Entry) bool {
		child := dir.child(entry.Node)
		return !v.listable(child.path) || !v.shows(child, entry.Kind)
	}), err
}

// CountsAsListed reports whether a name that the observer saw in a folder is one that List would give.
func (v *View) CountsAsListed(path string, kind files.Kind) bool {
	mayBeLeftOut := v.inPlace && !v.everything && v.Owner(path) != nil || kind == files.Dir && (v.MadeByTq(path) || v.madeByStep(path))
	return v.listable(path) && (!mayBeLeftOut || v.Shows(path))
}

func (v *View) madeByStep(dir string) bool {
	p, reached := v.walk.locate(dir)
	return reached && v.inPlace && v.madeAnewBy(p.node) != nil
}

func (v *View) listable(path string) bool {
	// In place, the caches of other steps come and go as their outputs do.
	othersCache := v.inPlace && !v.everything && v.Grants.Layout.InStepCache(path) && v.Owner(path) == nil
	return !v.Unkeyed(path) && !v.Grants.Layout.Private(path) && path != ".git" && !othersCache
}

// Unkeyed reports whether reads of a path stay out of the key.
func (v *View) Unkeyed(path string) bool { return v.Grants.Unkeyed.Covers(path) || v.InCache(path) }

// InCache reports whether a path lies in a folder that is kept between runs, outside the key.
func (v *View) InCache(path string) bool {
	if paths.WithinAny(path, v.Grants.Mounts) {
		return true
	}
	return v.Grants.Layout.MayBeToolPath(path) && paths.WithinAny(path, v.tools().Caches)
}

// NeedsNearCaches yields the needs, direct or not, that may have outputs for which InCache holds.
func (v *View) NeedsNearCaches(yield func(*spec.Step) bool) {
	candidates := maps.Keys(v.Grants.Needs)
	if len(v.Grants.Mounts) == 0 {
		candidates = slices.Values(v.Grants.Layout.toolPathMakers())
	}
	for step := range candidates {
		if v.Grants.Needs[step] && !yield(step) {
			return
		}
	}
}

// MadeByTq reports whether a folder may exist only to hold a cache or, in place, outputs.
func (v *View) MadeByTq(dir string) bool {
	return paths.HoldsAny(dir, v.Grants.Mounts) || v.Grants.Layout.MayBeToolPath(dir) && paths.HoldsAny(dir, v.tools().Caches) ||
		v.inPlace && v.owners.Reach(dir)
}

// HoldsRoot reports whether a path is one into which an installer writes the checkout's own path, as in a .venv.
func (v *View) HoldsRoot(path string) bool {
	return v.toolVisible(path).Covers(path) && v.Grants.Layout.holdsRoot(path)
}

// Ignores reports whether git ignores a file at path, whether or not one is there.
func (v *View) Ignores(path string) bool {
	p, reached := v.walk.locate(path)
	return reached && v.walk.ignores(p, false)
}

// Tracks reports whether a file is in git's index.
func (v *View) Tracks(path string) bool { return v.walk.tracks(place{path: path}, false) }

// IgnoresFolder is Ignores for a folder.
func (v *View) IgnoresFolder(path string) bool {
	p, reached := v.walk.locate(path)
	return reached && v.walk.ignores(p, true)
}

// CheckDir returns an error unless the step has a folder to start in.
func (v *View) CheckDir() error {
	if p, reached := v.walk.locate(v.Grants.Step.Dir); !reached || v.walk.kind(p) != files.Dir {
		return fmt.Errorf("dir: %s is not a folder of the workspace", v.Grants.Step.Dir)
	}
	return nil
}

// shows is the rule itself: whether the step sees what stands at a place.
func (v *View) shows(p place, kind files.Kind) bool {
	switch {
	case p.path == ".":
		return true
	case kind == files.Absent || v.Grants.Layout.Private(p.path):
		return false
	case v.everything:
		return true
	case InGitFolder(p.path) && v.owners.Of(p.path) == nil:
		holder, _, _ := strings.Cut("/"+p.path+"/", "/.git/")
		return holder == "" || v.Shows(holder[1:])
	case kind == files.Dir:
		f := v.walk.enter(p)
		return f.shown.get(func() bool { return v.showsFolder(f) })
	}
	if owner := v.ownerAt(p, kind); owner != nil {
		return v.showsOutput(p, owner)
	}
	return v.inPlace || v.named[p.path] || v.inClone(p, false) || v.visibleAt(p)
}

// showsOutput leaves out what others have put among a need's outputs.
func (v *View) showsOutput(p place, owner *spec.Step) bool {
	maker := p.node.Mark().By
	return v.needs[owner] && (maker == MakerOf(owner) || v.inPlace && v.owners.leftovers[maker] == owner)
}

// showsFolder follows git, which has a folder only for the files that it holds.
func (v *View) showsFolder(f *folder) bool {
	owner, maker := v.ownerAt(f.place(), files.Dir), f.node.Mark().By
	switch {
	case v.named[f.path] || owner != nil && v.showsOutput(f.place(), owner) || v.needs[v.owners.auto[maker]]:
		return true
	case owner != nil && v.owners.outputs[owner].CoversAll(f.path) || v.holdsOnlyCaches(f):
		return false
	case v.inPlace:
		if !v.MadeByTq(f.path) && v.madeAnewBy(f.node) == nil && (v.autoFolderAbove(f.place()) == nil || !v.walk.ignores(f.place(), true)) {
			return true
		}
	case owner == nil && v.Grants.seesIgnored && !v.owners.Reach(f.path) && v.inClone(f.place(), true):
		return true
	case !v.inClone(f.place(), true) && !v.grantsBelow(f.path) && (maker == 0 || len(v.Grants.autoNeeds) == 0):
		return false
	}
	for entry := range v.Reader.Search(f.node) {
		if child := f.child(entry.Node); entry.Node.Name() != ".git" && (!v.inPlace || !v.Unkeyed(child.path)) && (v.shows(child, entry.Kind) || v.isOwnCommitted(child, entry.Kind)) {
			v.Reader.DependOnKind(entry.Node) // the answer depends on this entry alone, and not on its content
			return true
		}
	}
	_, _ = v.Reader.List(f.node) // now it depends on all; a folder that cannot be listed holds nothing for git either
	return owner == nil && !v.owners.Reach(f.path) && v.visibleAt(f.place())
}

// holdsOnlyCaches reports whether a folder is there for a tool's caches alone, as node_modules is under Plug'n'Play.
func (v *View) holdsOnlyCaches(f *folder) bool {
	if f.parent == nil || !v.Grants.Layout.MayBeToolPath(f.path) || v.InCache(f.path) || !paths.HoldsAny(f.path, v.tools().Caches) {
		return false
	}
	for entry := range v.Reader.Search(f.node) {
		if !v.InCache(paths.Join(f.path, entry.Node.Name())) {
			v.Reader.DependOnKind(entry.Node)
			return false
		}
	}
	_, _ = v.Reader.List(f.node) // the answer depends on all its entries
	return true
}

// isOwnCommitted reports whether a file is hidden only since the step makes it anew. A clone has its folder.
func (v *View) isOwnCommitted(p place, kind files.Kind) bool {
	return kind != files.Dir && v.owners.Of(p.path) == v.Grants.Step && v.walk.tracks(p, false)
}

// inClone reports whether git would bring a path to a fresh clone.
func (v *View) inClone(p place, isDir bool) bool {
	return !v.onlyNamed && (v.Grants.seesIgnored || !v.walk.ignores(p, isDir))
}

func (v *View) anyVisible(path string, fits func(pattern.Set, string) bool) bool {
	return fits(v.visible, path) || fits(v.Grants.Unkeyed, path) || fits(v.toolVisible(path), path)
}

// toolVisible spares most paths the search for the tools' marker files.
func (v *View) toolVisible(path string) pattern.Set {
	if !v.Grants.Layout.MayBeToolPath(path) {
		return pattern.Set{}
	}
	return v.tools().Visible
}

// grantsBelow reports whether the step may see something in a folder that a clone lacks.
func (v *View) grantsBelow(dir string) bool {
	if v.anyVisible(dir, pattern.Set.Reaches) {
		return true
	}
	if len(v.needs) > 0 && v.owners.Reach(dir) {
		for need := range v.needs {
			if v.owners.outputs[need].Reaches(dir) {
				return true
			}
		}
	}
	return false
}
