package actions

import (
	"path/filepath"
	"strings"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/cas"
)

// Owns reports whether a workspace path can be an output of the step.
func (a *Action) Owns(path string) bool {
	switch {
	case within(path, stateFolder) || a.storeInside != "" && within(path, a.storeInside):
		return false
	case a.step.AutoOutputs:
		return !inGitFolder(path) && a.owners().of(path) == nil
	}
	return !within(path, ".git") && a.owners().outputs[a.step].covers(path)
}

// missingOutput returns a pattern of the step that matches nothing in outputs.
func (a *Action) missingOutput(outputs *cas.Folder) string {
	for _, p := range a.owners().outputs[a.step].include {
		if !matchesIn(p, outputs) {
			return p.Text
		}
	}
	return ""
}

func matchesIn(p pattern.Pattern, folder *cas.Folder) bool {
	if path, literal := p.Literal(); literal {
		_, found := folder.Find(path)
		return found
	}
	for path := range folder.All() {
		if p.Covers(path) {
			return true
		}
	}
	return false
}

// Declared reports whether a workspace path is an output of any step, and whether one may lie below it.
func (c *Cache) Declared(path string) (owned, holdsOwned bool) {
	return c.owners().of(path) != nil, c.owners().reach(path)
}

// OutputsIn returns the host paths of the step's old outputs in one of its caches.
func (a *Action) OutputsIn(cache Mount) []string {
	set := a.owners().outputs[a.step]
	if !set.reaches(cache.Target) {
		return nil
	}
	d, g := &draft{}, &gatherer{r: files.NewTree().Reader()}
	g.hash = func(node *files.Node) (files.Info, cas.Digest, error) { return g.r.Stat(node), cas.Digest{}, nil }
	top, _, _ := g.r.Resolve(cache.Source)
	_ = g.outputsIn(d, top, cache.Target, set) // what cannot be listed fails the collection later
	var paths []string
	for path, entry := range d.folder().All() {
		if inside, ok := strings.CutPrefix(path, cache.Target+"/"); ok && !entry.Mode.IsDir() {
			paths = append(paths, filepath.Join(cache.Source, inside))
		}
	}
	return paths
}

// Standing returns what the checkout now holds where the given outputs go.
func (a *Action) Standing(outputs *cas.Folder, removed []string) (*cas.Folder, error) {
	return a.standing(a.tree.FreshReader(), outputs, removed)
}

func (a *Action) standing(r *files.Reader, outputs *cas.Folder, removed []string) (*cas.Folder, error) {
	d, g := &draft{}, &gatherer{r: r, exact: true}
	if !a.step.AutoOutputs {
		err := g.outputs(d, a.top, a.owners().outputs[a.step])
		return d.folder(), err
	}
	take := func(path string, whole bool) error {
		node, reached := r.Find(a.top, path)
		if info := r.Stat(node); !reached {
			return nil
		} else if info.Kind == files.Dir && !whole {
			d.at(path).mode = info.Stamp.Perm
			return nil
		}
		entry, ok, err := g.entry(node, path, func(path string, _ files.Entry) bool { return a.Owns(path) })
		if ok {
			d.at(path).entry = entry
		}
		return err
	}
	for _, path := range removed {
		if err := take(path, true); err != nil {
			return nil, err
		}
	}
	for path, entry := range outputs.All() {
		if err := take(path, !entry.Mode.IsDir()); err != nil {
			return nil, err
		}
	}
	return d.folder(), nil
}

// Edited reports whether a workspace file is no longer what Standing found or, after
// a run of the step apart from the checkout, has changed since that began.
func (a *Action) Edited(path string) bool {
	node, reached := a.tree.Reader().Find(a.top, path)
	was, now := a.tree.Reader().Stat(node), a.tree.FreshReader().Stat(node)
	if !reached || now.Kind == files.Absent || now.Kind == files.Dir {
		return false
	}
	return was.Stamp != now.Stamp || a.before != nil && !a.before.InPlace && changedSince(now, a.before.tick)
}

// Backdate returns the mtime to give a file that is about to be delivered, so that
// any later write shows in its stamp.
func (c *Cache) Backdate() int64 {
	c.deliveries.Add(1)
	return files.TickAfter(c.opened) - 1
}

// Delivered tells the cache of a path that was put in place, with Backdate's mtime, or removed.
func (c *Cache) Delivered(path string, digest cas.Digest, mtime int64) {
	c.deliveries.Add(1)
	node := c.top
	for name := range strings.SplitSeq(path, "/") {
		if node != c.top && c.tree.Reader().Stat(node).Kind != files.Dir {
			c.tree.Refresh(node)
		}
		node = node.Child(name)
	}
	c.tree.Wrote(node, digest, mtime)
	// A folder that only leads to outputs is shown or hidden as before.
	if owned, holdsOwned := c.Declared(path); owned || !holdsOwned || digest != (cas.Digest{}) {
		if c.outdateMask(path); owned {
			c.arrivals.add(path)
		} else {
			c.rewritten.Store(true)
		}
	}
}

// Assume makes later lookups see a result as delivered, for a preview. The checkout must not be saved afterwards.
func (a *Action) Assume(result *Result) error {
	have, err := a.standing(a.tree.Reader(), result.Outputs, result.Removed)
	if err != nil {
		return err
	}
	assume := func(path string, entry *cas.Entry) {
		if node, reached := a.tree.Reader().Find(a.top, path); reached {
			a.tree.Reader().Stat(node)
			a.tree.Assume(node, entry)
		}
	}
	for path := range have.All() {
		if _, kept := result.Outputs.Find(path); !kept && a.Owns(path) {
			assume(path, nil)
		}
	}
	for path, entry := range result.Outputs.All() {
		if old, _ := have.Find(path); old != entry {
			assume(path, &entry)
		}
	}
	a.rewritten.Store(true)
	return nil
}
