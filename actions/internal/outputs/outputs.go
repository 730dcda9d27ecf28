// Package outputs knows a step's outputs: which paths they may take, what a run made, and what the checkout holds now.
package outputs

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/merkle"
	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/paths"
)

// A Claim is the paths that one step's outputs may take.
type Claim struct {
	Layout *view.Layout
	Step   *spec.Step
}

func (c Claim) patterns() pattern.Set { return c.Layout.Owners.Outputs(c.Step) }

// Owns reports whether a workspace path can be an output of the step.
func (c Claim) Owns(path string) bool {
	switch {
	case c.Layout.Private(path):
		return false
	case c.Step.AutoOutputs:
		return !view.InGitFolder(path) && c.Layout.Owners.Of(path) == nil
	}
	return !paths.Within(path, ".git") && c.patterns().Covers(path)
}

// Declared reports whether a workspace path is an output of any step, and whether one may lie below it.
func (c Claim) Declared(path string) (owned, holdsOwned bool) {
	return c.Layout.Owners.Of(path) != nil, c.Layout.Owners.Reach(path)
}

// missing returns a pattern of the step that matches nothing in outputs, or "".
func (c Claim) missing(outputs *cas.Folder) string {
	matches := func(p pattern.Pattern) bool {
		if path, literal := p.Literal(); literal {
			_, found := outputs.Find(path)
			return found
		}
		for path := range outputs.All() {
			if p.Covers(path) {
				return true
			}
		}
		return false
	}
	for _, p := range c.patterns().Include {
		if !matches(p) {
			return p.Text
		}
	}
	return ""
}

// Check refuses outputs that would write anything but what the step may, or that lack what it declares.
func (c Claim) Check(outputs *cas.Folder, removed []string) error {
	for name, entry := range outputs.All() {
		if len(entry.Folder.Entries()) == 0 && !c.Owns(name) {
			return fmt.Errorf("%q is no output of the step", name)
		}
	}
	for _, name := range removed {
		if !c.Step.AutoOutputs || name == "." || path.Clean(name) != name || !filepath.IsLocal(name) || !c.Owns(name) {
			return fmt.Errorf("the step may not remove %q", name)
		}
	}
	if missing := c.missing(outputs); missing != "" {
		return fmt.Errorf("it lacks the output %s", missing)
	}
	return nil
}

// Current returns what the checkout holds where the given outputs go.
func (c Claim) Current(r *files.Reader, outputs *cas.Folder, removed []string) (*cas.Folder, error) {
	var tree merkle.Builder
	scanner, top := &merkle.Scanner{Reader: r, AllModes: true}, c.Layout.Checkout.Top
	if !c.Step.AutoOutputs {
		err := scanner.AddMatches(&tree, top, ".", c.patterns())
		return tree.Folder(), err
	}
	var err error
	add := func(path string, whole bool) {
		node, reached := r.Find(top, path)
		if info := r.Stat(node); reached && info.Kind == files.Dir && !whole {
			tree.AddFolder(path, info.Stamp.Perm)
		} else if reached && err == nil {
			err = scanner.Add(&tree, node, path, func(path string, _ files.Entry) bool { return c.Owns(path) })
		}
	}
	for _, path := range removed {
		add(path, true)
	}
	for path, entry := range outputs.All() {
		add(path, !entry.Mode.IsDir())
	}
	return tree.Folder(), err
}

// InCache returns the host paths of the step's old outputs in one of its caches.
func (c Claim) InCache(cache access.Mount) (found []string) {
	if !c.patterns().Reaches(cache.Target) {
		return nil
	}
	var tree merkle.Builder
	r := files.NewTree().Reader()
	scanner := &merkle.Scanner{Reader: r, Hash: func(node *files.Node) (files.Info, cas.Digest, error) { return r.Stat(node), cas.Digest{}, nil }}
	top, _, _ := r.Resolve(cache.Source)
	_ = scanner.AddMatches(&tree, top, cache.Target, c.patterns()) // what cannot be listed fails Collect later
	for path, entry := range tree.Folder().All() {
		if inside, ok := strings.CutPrefix(path, cache.Target+"/"); ok && !entry.Mode.IsDir() {
			found = append(found, filepath.Join(cache.Source, inside))
		}
	}
	return found
}

// Assume makes later lookups see outputs as delivered, for a preview. The checkout must not be saved afterwards.
func (c Claim) Assume(outputs *cas.Folder, removed []string) error {
	co := c.Layout.Checkout
	r := co.Tree.Reader()
	have, err := c.Current(r, outputs, removed)
	assume := func(path string, entry *cas.Entry) {
		if node, reached := r.Find(co.Top, path); reached && err == nil {
			r.Stat(node)
			co.Tree.Assume(node, entry)
		}
	}
	for path := range have.All() {
		if _, kept := outputs.Find(path); !kept && c.Owns(path) {
			assume(path, nil)
		}
	}
	for path, entry := range outputs.All() {
		if old, _ := have.Find(path); old != entry {
			assume(path, &entry)
		}
	}
	return err
}
