package actions

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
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

// A Product is what a step that passed has made.
type Product struct {
	Outputs *cas.Folder
	Removed []string

	secret    string // an output that holds a secret
	holdsRoot bool
	unstored  error
	scratch   *files.Tree
	top       *files.Node
}

// Stands reports whether an output is still the file that was collected.
func (p *Product) Stands(path string) bool {
	node, reached := p.scratch.Reader().Find(p.top, path)
	return reached && p.scratch.Reader().Stat(node).Stamp == p.scratch.FreshReader().Stat(node).Stamp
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

// Collect gathers the step's outputs and puts their bytes in the store. Its error fails the step.
func (a *Action) Collect(ctx context.Context, trace *Trace) (*Product, error) {
	product, d := &Product{}, &draft{}
	needles := append(a.Secrets(), a.root)
	if a.step.Relocatable && len(needles) == 1 {
		needles = nil
	}
	product.scratch = files.NewTree()
	g := &gatherer{r: product.scratch.Reader(), exact: true}
	g.hash = func(node *files.Node) (files.Info, cas.Digest, error) {
		info := g.r.Stat(node)
		if info.Kind != files.File {
			product.holdsRoot = product.holdsRoot || strings.Contains(info.Target, a.root)
			return info, cas.Digest{}, nil
		}
		digest, err := a.keep(ctx, node.Path(), needles, product)
		return info, digest, err
	}
	top, _, _ := g.r.Resolve(trace.Writes)
	product.top = top
	var err error
	if a.step.AutoOutputs {
		product.Removed, err = a.gatherChanges(g, d, top, trace.Changes)
	} else if len(a.step.Outputs) > 0 {
		err = a.gatherDeclared(g, d, top)
	}
	if err != nil {
		return nil, fmt.Errorf("outputs: %w", err)
	}
	product.Outputs = d.folder()
	if missing := a.missingOutput(product.Outputs); missing != "" {
		return nil, fmt.Errorf("made no output %s", missing)
	}
	return product, nil
}

func (a *Action) gatherDeclared(g *gatherer, d *draft, top *files.Node) error {
	set := a.owners().outputs[a.step]
	if err := g.outputs(d, top, set); err != nil {
		return err
	}
	for _, cache := range a.before.Caches {
		if cache.Source != "" && set.reaches(cache.Target) {
			node, _, _ := g.r.Resolve(cache.Source)
			if err := g.outputsIn(d, node, cache.Target, set); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *Action) gatherChanges(g *gatherer, d *draft, top *files.Node, changes []Change) (removed []string, err error) {
	view := a.newView(a.tree.Reader())
	for _, change := range changes {
		if !a.Owns(change.Path) || withinAny(change.Path, view.mounts) {
			continue
		}
		if change.Removed || change.Replaced {
			removed = append(removed, change.Path)
			if dir, _ := split(change.Path); dir != "." {
				d.at(dir) // it stays, even if that was all it held
			}
		}
		node, reached := g.r.Find(top, change.Path)
		if change.Removed || !reached {
			continue
		}
		if info := g.r.Stat(node); info.Kind == files.Dir {
			d.at(change.Path).mode = info.Stamp.Perm
		} else if entry, ok, err := g.entry(node, change.Path, nil); err != nil {
			return nil, err
		} else if ok {
			d.at(change.Path).entry = entry
		}
	}
	return removed, nil
}

// keep stores an output, unless it holds a secret.
func (a *Action) keep(ctx context.Context, path string, needles []string, product *Product) (cas.Digest, error) {
	file, err := os.Open(path)
	if err != nil {
		return cas.Digest{}, err
	}
	defer file.Close()
	found, err := search(file, needles)
	if err != nil {
		return cas.Digest{}, err
	}
	product.holdsRoot = product.holdsRoot || slices.Contains(found, a.root)
	if slices.ContainsFunc(found, func(needle string) bool { return needle != a.root }) {
		product.secret = filepath.Base(path)
	} else if digest, err := a.Store.PutFile(ctx, path); err == nil {
		return digest, nil
	} else {
		product.unstored = err
	}
	return cas.SumReader(io.NewSectionReader(file, 0, 1<<62))
}

// search returns the needles that a file holds.
func search(file *os.File, needles []string) ([]string, error) {
	if len(needles) == 0 {
		return nil, nil
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	overlap := len(slices.MaxFunc(needles, func(a, b string) int { return len(a) - len(b) }))
	buffer := make([]byte, min(info.Size(), 256<<10)+int64(overlap))
	var found []string
	for offset := int64(0); ; offset += int64(len(buffer) - overlap) {
		n, err := file.ReadAt(buffer, offset)
		for _, needle := range needles {
			if !slices.Contains(found, needle) && bytes.Contains(buffer[:n], []byte(needle)) {
				found = append(found, needle)
			}
		}
		if err == io.EOF {
			return found, nil
		}
		if err != nil || len(buffer) == overlap {
			return found, err
		}
	}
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
		c.outdateMask(path)
		if !owned {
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
