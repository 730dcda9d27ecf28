package outputs

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/merkle"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/paths"
)

// Current returns what a delivery would replace: what the checkout holds where the given outputs
// go, what the step removed, and the step's older outputs that nobody has edited.
func (c Claim) Current(r *files.Reader, outputs *cas.Folder, removed []string) (*cas.Folder, error) {
	var tree merkle.Builder
	var err error
	scanner, top, v := &merkle.Scanner{Reader: r, AllModes: true}, c.Layout.Checkout.Top, view.New(c.grants, r)
	add := func(path string, node *files.Node) {
		if info := r.Stat(node); info.Kind == files.Dir {
			tree.AddFolder(path, info.Stamp.Perm)
		} else {
			err = cmp.Or(err, scanner.Add(&tree, node, path, nil))
		}
	}
	for _, path := range removed {
		// It removed only what it could see.
		if node, reached := r.Find(top, path); reached && v.Shows(path) {
			err = cmp.Or(err, scanner.Add(&tree, node, path, func(path string, _ files.Entry) bool { return c.Owns(path) && v.Shows(path) }))
		}
	}
	for path := range outputs.All() {
		if node, reached := r.Find(top, path); reached && c.Owns(path) {
			add(path, node)
		}
	}
	c.old(v, func(path string, node *files.Node, isDir bool) {
		if _, remade := outputs.Find(path); !remade && (isDir || r.Unedited(node) || node.Mark() == c.doubtful()) {
			add(path, node)
		}
	})
	return tree.Folder(), err
}

// old calls visit for the outputs that an earlier run of the step has left.
func (c Claim) old(v *view.View, visit func(path string, node *files.Node, isDir bool)) {
	if !c.HidesOld() {
		return
	}
	c.Layout.Made(v.Reader, c.Step, func(path string, node *files.Node, info files.Info) {
		if isDir := info.Kind == files.Dir; isDir && (!c.Step.AutoOutputs || !v.Visible(path)) || v.Owner(path) == c.Step {
			visit(path, node, isDir)
		}
	})
}

// CanLeaveOut reports whether removing all that Current finds for these outputs would leave a fresh clone's files there.
func (c Claim) CanLeaveOut(r *files.Reader, outputs *cas.Folder, removed []string) bool {
	have, err := c.Current(r, outputs, removed)
	if err != nil || len(removed) > 0 || c.Step.Edits {
		return false
	}
	v := view.New(c.grants, r)
	for path, entry := range have.All() {
		if !entry.Mode.IsDir() && (c.StandingOf(path, entry) != MadeByTq || c.node(path).Mark().By == files.NoStep || v.Tracks(path)) {
			return false
		}
	}
	return true
}

// InTheWay returns what a step that runs in place must not find: all within its claim but the sources.
func (c Claim) InTheWay(r *files.Reader) (*cas.Folder, error) {
	var tree merkle.Builder
	scanner, v := &merkle.Scanner{Reader: r, AllModes: true}, view.New(c.grants, r)
	err := scanner.AddMatches(&tree, c.Layout.Checkout.Top, ".", c.patterns(), func(path string, entry files.Entry) bool {
		return entry.Kind == files.Dir || v.Owner(path) != nil
	})
	if !c.Step.AutoOutputs {
		return tree.Folder(), err
	}
	c.old(v, func(path string, node *files.Node, _ bool) {
		if !c.patterns().Covers(path) {
			err = cmp.Or(err, scanner.Add(&tree, node, path, nil))
		}
	})
	if c.HidesOld() {
		_, declareErr := view.Declare(v)
		for _, path := range view.AutoStrays(v.InPlace(), c.Step) {
			err = cmp.Or(err, declareErr, scanner.Add(&tree, c.node(path), path, func(string, files.Entry) bool { return true }))
		}
	}
	return tree.Folder(), err
}

// A Standing is whose content a file in the checkout has.
type Standing uint8

// The standings. Only what tq has put there itself may be destroyed.
const (
	Foreign  Standing = iota
	Guessed           // it appeared while an unobserved step ran in place
	Doubtful          // it appeared during or after a run that was killed
	MadeByTq
)

// StandingOf says whose an entry is that stands, or stood, at a workspace path.
func (c Claim) StandingOf(path string, entry cas.Entry) Standing {
	switch mark := c.node(path).Mark(); {
	case mark.Guessed && mark.Sum == 0 && !entry.Mode.IsDir():
		return Doubtful
	case mark.By == 0 || !entry.Mode.IsDir() && mark.Sum != files.SumOf(entry.Digest, entry.Target):
		return Foreign
	case mark.Guessed && !entry.Mode.IsDir():
		return Guessed
	}
	return MadeByTq
}

// Delivered reports whether a path is a step's declared output in the checkout, or leads to some.
func (c Claim) Delivered(path string) bool {
	owned, holdsOwned := c.Declared(path)
	return (owned || holdsOwned) && c.node(path).Mark().By != 0
}

func (c Claim) node(path string) *files.Node {
	node := c.Layout.Checkout.Top
	for name := range strings.SplitSeq(path, "/") {
		node = node.Child(name)
	}
	return node
}

// rewritten returns those of a step's automatic outputs that take the place of a file which is no step's.
func (c Claim) rewritten(outputs *cas.Folder) map[string]bool {
	found := map[string]bool{}
	if c.Step.AutoOutputs {
		v := view.New(c.grants, c.Layout.Checkout.Tree.Reader())
		if c.inPlace() {
			v = v.InPlace()
		}
		for path := range outputs.All() {
			found[path] = v.Shows(path) && v.Owner(path) == nil
		}
	}
	return found
}

// mark notes that the checkout now has these outputs of the step, and no others. It reports whether that changes what steps see.
func (c Claim) mark(made *Made, rewritten map[string]bool, guessed bool) (changed bool) {
	// A command that changes or removes sources is a fixer, and the files that it adds are sources too.
	outputs, fixes := made.Tree, c.Step.Edits || c.Step.AutoOutputs && len(made.Removed) > 0
	for path, entry := range outputs.All() {
		fixes = fixes || rewritten[path] && !entry.Mode.IsDir()
	}
	tree, maker := c.Layout.Checkout.Tree, view.MakerOf(c.Step)
	v := view.New(c.grants, tree.Reader())
	ignored := func(string) bool { return true }
	if fixes {
		ignored = ignoredAmong(v, outputs)
	}
	set := func(node *files.Node, mark files.Mark) {
		changed = changed || node.Mark().By != mark.By && c.Step.AutoOutputs
		tree.SetMark(node, mark)
	}
	c.Layout.Made(tree.Reader(), c.Step, func(path string, node *files.Node, _ files.Info) {
		if _, remade := outputs.Find(path); !remade {
			mark := node.Mark()
			mark.By = files.NoStep
			set(node, mark)
		}
	})
	for path, entry := range outputs.All() {
		node := c.node(path)
		old, owner := node.Mark(), c.Layout.Owners.Of(path)
		mark := files.Mark{By: maker, Shared: old.Shared}
		if entry.Mode.IsDir() && owner != nil && owner != c.Step && c.Step.AutoOutputs && old.By == view.MakerOf(owner) {
			old.Shared = true
			set(node, old)
			continue
		}
		if !entry.Mode.IsDir() {
			// A path that comes twice with the step is the step's.
			mark.Sum, mark.Guessed = files.SumOf(entry.Digest, entry.Target), guessed && (old.By != maker || old.Sum == 0) && !slices.Contains(made.WithSecret, path)
			mark.Secret = c.secret()
		}
		// A file that the step made once, and that it now found as a source, has been edited since.
		if rewritten[path] && (old.By != maker || !entry.Mode.IsDir() && !v.Visible(path)) || !c.Owns(path) || owner != c.Step && !ignored(path) {
			mark.By = files.NoStep
			if entry.Mode.IsDir() && old.By != 0 {
				continue
			}
		}
		set(node, mark)
	}
	return changed
}

// ignoredAmong returns whether git ignores an output, or all the files in it, as with a folder that has a .gitignore of its own.
func ignoredAmong(v *view.View, outputs *cas.Folder) func(path string) bool {
	all := map[string]bool{}
	for path, entry := range outputs.All() {
		if !entry.Mode.IsDir() {
			ignored := v.Ignores(path)
			for above := range paths.Upwards(path) {
				others, seen := all[above]
				all[above] = ignored && (others || !seen)
			}
		}
	}
	return func(path string) bool { return all[path] || v.Ignores(path) }
}

// Assume makes later lookups see outputs as delivered, for a preview. The checkout must not be saved afterwards.
func (c Claim) Assume(outputs *cas.Folder, removed []string) error {
	co := c.Layout.Checkout
	r, rewritten := co.Tree.Reader(), c.rewritten(outputs)
	have, err := c.Current(r, outputs, removed)
	assume := func(path string, entry *cas.Entry) {
		if node, reached := r.Find(co.Top, path); reached && err == nil {
			r.Stat(node)
			co.Tree.Assume(node, entry)
		}
	}
	for path, old := range have.All() {
		if _, kept := outputs.Find(path); !kept && !old.Mode.IsDir() {
			assume(path, nil)
		}
	}
	for path, entry := range outputs.All() {
		if old, _ := have.Find(path); old != entry {
			assume(path, &entry)
		}
	}
	c.mark(&Made{Tree: outputs, Removed: removed}, rewritten, false)
	return err
}
