package view

import (
	"github.com/tq/tq/actions/internal/checkout"
	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/internal/paths"
)

// A walker finds paths in the checkout and applies git's ignore rules. It remembers the folders that it has entered.
type walker struct {
	checkout *checkout.Checkout
	r        *files.Reader
	folders  map[string]*folder
}

// A folder is one of the checkout's, with what has been worked out for it.
type folder struct {
	node   *files.Node
	path   string
	parent *folder

	rules      *checkout.Rules
	rulesKnown bool
	ignored    lazyBool // by the rules, whether or not git tracks something in it
	shown      lazyBool
}

// A place is a path in the checkout. Its folder is nil for the root.
type place struct {
	in   *folder
	node *files.Node
	path string
}

func (f *folder) child(node *files.Node) place {
	return place{f, node, paths.Join(f.path, node.Name())}
}

func (f *folder) place() place { return place{f.parent, f.node, f.path} }

// A lazyBool is a yes or no that is worked out once.
type lazyBool struct{ known, value bool }

func (b *lazyBool) get(find func() bool) bool {
	if !b.known {
		b.known = true
		b.value = find()
	}
	return b.value
}

func newWalker(c *checkout.Checkout, r *files.Reader) *walker {
	return &walker{c, r, map[string]*folder{".": {node: c.Top, path: "."}}}
}

func (w *walker) enter(p place) *folder {
	f := w.folders[p.path]
	if f == nil {
		f = &folder{node: p.node, path: p.path, parent: p.in}
		w.folders[p.path] = f
	}
	return f
}

// locate finds a path. Where a name on the way is not a folder, it returns that one, and false.
func (w *walker) locate(path string) (p place, reached bool) {
	if path == "." {
		return w.folders["."].place(), true
	}
	dir, name := paths.Split(path)
	in := w.folders[dir]
	if in == nil {
		above, reached := w.locate(dir)
		if !reached || w.kind(above) != files.Dir {
			return above, false
		}
		in = w.enter(above)
	}
	return place{in, in.node.Child(name), path}, true
}

func (w *walker) kind(p place) files.Kind { return w.r.Stat(p.node).Kind }

// ignores reports whether a fresh clone would lack a path because of the ignore rules.
func (w *walker) ignores(p place, isDir bool) bool {
	return w.rulesIgnore(p, isDir) && !w.tracks(p, isDir)
}

func (w *walker) tracks(p place, isDir bool) bool {
	return w.checkout.Ignore().Tracks(w.r, p.path, isDir)
}

func (w *walker) rulesIgnore(p place, isDir bool) bool {
	if p.in == nil {
		return false // the root
	}
	if p.in.parent != nil && p.in.ignored.get(func() bool { return w.rulesIgnore(p.in.place(), true) }) {
		return true
	}
	return w.checkout.Ignore().Matches(w.rules(p.in), p.path, isDir)
}

func (w *walker) rules(f *folder) *checkout.Rules {
	if f == nil {
		return nil
	}
	if !f.rulesKnown {
		f.rules, f.rulesKnown = w.checkout.Ignore().RulesIn(w.r, w.rules(f.parent), f.node, f.path), true
	}
	return f.rules
}
