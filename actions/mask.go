package actions

import (
	"slices"
	"sort"
	"strings"

	"github.com/tq/tq/actions/internal/files"
)

// Hiding says which workspace paths a step must not see: Mask less Unhide, and Hide.
type Hiding struct {
	Mask   *Mask // nil, or shared by most steps of a run
	Unhide []string
	Hide   []string
}

// A Mask is what a fresh clone lacks, sorted. It never changes.
type Mask struct{ Paths []string }

// sharedMask returns what most steps do not see.
func (c *Cache) sharedMask() *Mask {
	c.maskMu.Lock()
	defer c.maskMu.Unlock()
	if c.mask == nil {
		v := c.cloneView(c.tree.Reader())
		c.mask = &Mask{v.hiddenIn(v.places["."], []string{stateFolder})}
		slices.Sort(c.mask.Paths)
	}
	return c.mask
}

// covering returns the path of the mask that hides a path.
func (m *Mask) covering(path string) (string, bool) {
	for above := range upwards(path) {
		if _, found := slices.BinarySearch(m.Paths, above); found {
			return above, true
		}
	}
	return "", false
}

// below returns the paths of the mask within dir.
func (m *Mask) below(dir string) []string {
	if dir == "." {
		return m.Paths
	}
	rest := m.Paths[sort.SearchStrings(m.Paths, dir+"/"):]
	return rest[:sort.Search(len(rest), func(i int) bool { return !strings.HasPrefix(rest[i], dir+"/") })]
}

// outdateMask drops the mask unless it hides a path that tq has just written.
func (c *Cache) outdateMask(path string) {
	c.maskMu.Lock()
	defer c.maskMu.Unlock()
	if c.mask != nil {
		if _, hidden := c.mask.covering(path); !hidden {
			c.mask = nil
		}
	}
}

// hiding compares the step's view with the mask only where its grants lead.
func (a *Action) hiding(v *view) Hiding {
	if v.everything {
		hide := []string{stateFolder}
		if v.store != "" {
			hide = append(hide, v.store)
		}
		return Hiding{Hide: hide}
	}
	if v.onlyNamed || v.ignoredToo {
		return Hiding{Hide: v.hiddenIn(v.places["."], []string{stateFolder})}
	}
	h := Hiding{Mask: a.sharedMask()}
	doubted := map[string]bool{}
	doubt := func(set patternSet) {
		for _, p := range set.include {
			if path, masked := h.Mask.covering(p.Prefix()); masked {
				doubted[path] = true
			}
			for _, path := range h.Mask.below(p.Prefix()) {
				doubted[path] = doubted[path] || p.Covers(path) || p.Reaches(path)
			}
		}
	}
	for need := range v.needs {
		doubt(v.owners.outputs[need])
	}
	for _, set := range append([]patternSet{v.unkeyed, v.tools.all(v).visible}, v.visible...) {
		doubt(set)
	}
	for path := range v.named {
		if _, masked := slices.BinarySearch(h.Mask.Paths, path); masked {
			doubted[path] = true
		}
	}
	for path, inDoubt := range doubted {
		in, node, _, reached := v.locate(path)
		if !inDoubt || !reached {
			continue
		}
		if kind := v.r.Stat(node).Kind; v.shows(in, node, path, kind) {
			h.Unhide = append(h.Unhide, path)
			if kind == files.Dir {
				h.Hide = v.hiddenIn(v.enter(in, node, path), h.Hide)
			}
		}
	}
	return h
}

// hiddenIn appends the topmost paths in a shown folder that the view does not show,
// with the places where outputs may yet arrive.
func (v *view) hiddenIn(p *place, hidden []string) []string {
	if v.showsAll(p.path) {
		return hidden
	}
	entries, _ := v.r.List(p.node) // what tq cannot list, the step cannot either
	for _, entry := range entries {
		path := join(p.path, entry.Node.Name())
		if !v.shows(p, entry.Node, path, entry.Kind) {
			if path != stateFolder {
				hidden = append(hidden, path)
			}
		} else if entry.Kind == files.Dir {
			hidden = v.hiddenIn(v.enter(p, entry.Node, path), hidden)
		}
	}
	for name := range v.owners.beneath[p.path] {
		if v.r.Stat(p.node.Child(name)).Kind == files.Absent {
			hidden = append(hidden, join(p.path, name))
		}
	}
	return hidden
}

// showsAll spares a walk of a large folder such as node_modules.
func (v *view) showsAll(dir string) bool {
	if v.store != "" && within(v.store, dir) || dir == "." {
		return false
	}
	if owner := v.owners.of(dir); owner != nil {
		return v.needs[owner] && v.owners.outputs[owner].coversAll(dir)
	}
	return !v.owners.reach(dir) && v.anyVisible(dir, func(set patternSet) bool { return set.coversAll(dir) })
}
