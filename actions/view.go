package actions

import (
	"strings"

	"github.com/tq/tq/actions/internal/files"
)

// A view is the workspace as one step sees it. With no grants it is a fresh clone:
// the files that git tracks or does not ignore, less all declared outputs, and the
// folders that hold them. The sandbox hides what the view does not show, and reads
// are valued through it. It serves one goroutine.
type view struct {
	*Checkout
	r      *files.Reader
	owners *owners
	store  string // where the store lies in the workspace, if it does
	grants
	places map[string]*place
}

// grants is how a step's view differs from a fresh clone.
type grants struct {
	everything bool // also what is ignored, and all outputs
	ignoredToo bool // also what is ignored
	inPlace    bool // nothing can be hidden: only listings leave out others' outputs
	onlyNamed  bool // no file but those granted below

	step    *Step
	needs   map[*Step]bool
	named   map[string]bool // declared inputs, the step's folder, and the folders above those
	visible []patternSet
	unkeyed patternSet
	mounts  []string // folders that are not the checkout's: caches
	tools   *toolPaths
}

// A place is a folder of the checkout, with what has been worked out for it.
type place struct {
	node *files.Node
	path string
	up   *place

	rules      *ruleChain
	rulesKnown bool
	ignored    verdict // by the rules, tracked or not
	shown      verdict
}

// A verdict is a yes or no that is worked out once.
type verdict uint8

func (v *verdict) get(find func() bool) bool {
	if *v == 0 {
		if *v = 1; find() {
			*v = 2
		}
	}
	return *v == 2
}

func newView(c *Checkout, r *files.Reader) *view {
	return &view{Checkout: c, r: r, places: map[string]*place{".": {node: c.top, path: "."}}}
}

// enter returns the place of a folder within another.
func (v *view) enter(in *place, node *files.Node, path string) *place {
	p := v.places[path]
	if p == nil {
		p = &place{node: node, path: path, up: in}
		v.places[path] = p
	}
	return p
}

// locate finds a path on disk. Where a name on the way is no folder, it returns that one, and false.
func (v *view) locate(path string) (in *place, node *files.Node, at string, reached bool) {
	if path == "." {
		return nil, v.top, path, true
	}
	dir, name := split(path)
	if in = v.places[dir]; in == nil {
		up, node, at, reached := v.locate(dir)
		if !reached || v.r.Stat(node).Kind != files.Dir {
			return up, node, at, false
		}
		in = v.enter(up, node, dir)
	}
	return in, in.node.Child(name), path, true
}

// shows reports whether the step sees what stands at path, in the folder in.
func (v *view) shows(in *place, node *files.Node, path string, kind files.Kind) bool {
	switch {
	case path == ".":
		return true
	case kind == files.Absent || v.private(path):
		return false
	case v.everything:
		return true
	case kind == files.Dir:
		p := v.enter(in, node, path)
		return p.shown.get(func() bool { return v.showsFolder(p) })
	}
	if owner := v.owners.of(path); owner != nil {
		return v.needs[owner]
	}
	return v.inPlace || v.named[path] || v.inClone(in, path, false) || v.madeVisible(path)
}

// private reports whether a path is tq's own.
func (v *view) private(path string) bool {
	return within(path, stateFolder) || v.store != "" && within(path, v.store)
}

func (v *view) showsFolder(p *place) bool {
	owner := v.owners.of(p.path)
	switch {
	case v.named[p.path] || v.needs[owner]:
		return true
	case owner != nil && v.owners.outputs[owner].coversAll(p.path):
		return false
	case v.inPlace:
		if !v.scaffolds(p.path) {
			return true
		}
	case owner == nil && v.ignoredToo && !v.owners.reach(p.path) && v.inClone(p.up, p.path, true):
		return true
	case !v.inClone(p.up, p.path, true) && !v.grantsBelow(p.path):
		return false
	}
	for _, entry := range v.r.Peek(p.node) {
		path := join(p.path, entry.Node.Name())
		if (!v.inPlace || !v.unkeyedAt(path)) && v.shows(p, entry.Node, path, entry.Kind) {
			v.r.Stat(entry.Node)
			return true
		}
	}
	_, _ = v.r.List(p.node) // a folder that cannot be listed holds nothing for git either
	return owner == nil && v.madeVisible(p.path)
}

// scaffolds reports whether a folder may exist only to hold a cache or, in place, outputs.
func (v *view) scaffolds(dir string) bool {
	return leadsToAny(dir, v.mounts) || v.tools.leadsToCache(v, dir) || v.inPlace && v.owners.reach(dir)
}

// inClone reports whether git would bring a path to a fresh clone.
func (v *view) inClone(in *place, path string, isDir bool) bool {
	return !v.onlyNamed && !inGitFolder(path) && (v.ignoredToo || !v.ignores(in, path, isDir))
}

func inGitFolder(path string) bool {
	return strings.Contains(path, ".git") && strings.Contains("/"+path+"/", "/.git/")
}

func (v *view) ignores(in *place, path string, isDir bool) bool {
	return v.rulesIgnore(in, path, isDir) && !v.ignore().tracks(v.r, path, isDir)
}

func (v *view) rulesIgnore(in *place, path string, isDir bool) bool {
	if in.up != nil && in.ignored.get(func() bool { return v.rulesIgnore(in.up, in.path, true) }) {
		return true
	}
	rules := v.rulesOf(in)
	return rules != nil && rules.ignores(v.ignore().prefix+path, isDir)
}

func (v *view) rulesOf(p *place) *ruleChain {
	if !p.rulesKnown {
		g := v.ignore()
		outer, cut := g.outer, len(g.prefix)
		if p.up == nil {
			v.r.Rely(g.basis)
		} else {
			outer, cut = v.rulesOf(p.up), cut+len(p.path)+1
		}
		p.rules, p.rulesKnown = g.extend(v.r, outer, p.node.Child(".gitignore"), cut), true
	}
	return p.rules
}

// madeVisible reports whether an argument of the step, or a tool, lets it see a path.
func (v *view) madeVisible(path string) bool {
	return v.anyVisible(path, func(set patternSet) bool { return set.covers(path) })
}

func (v *view) anyVisible(path string, fits func(patternSet) bool) bool {
	for _, set := range v.visible {
		if fits(set) {
			return true
		}
	}
	return fits(v.unkeyed) || fits(v.tools.visibleAt(v, path))
}

// grantsBelow reports whether the step may see something in a folder that a clone lacks.
func (v *view) grantsBelow(dir string) bool {
	if v.anyVisible(dir, func(set patternSet) bool { return set.reaches(dir) }) {
		return true
	}
	if len(v.needs) > 0 && v.owners.reach(dir) {
		for need := range v.needs {
			if v.owners.outputs[need].reaches(dir) {
				return true
			}
		}
	}
	return false
}

// unkeyedAt reports whether reads of a path stay out of the key.
func (v *view) unkeyedAt(path string) bool {
	return v.unkeyed.covers(path) || withinAny(path, v.mounts) || v.tools.inCache(v, path)
}
