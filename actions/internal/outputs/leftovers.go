package outputs

import (
	"cmp"

	"github.com/tq/tq/actions/internal/checkout"
	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/merkle"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/access"
)

// A sandbox drops what a step writes beside its outputs. In place that stays, and could tell the
// next run, which starts without its outputs, that there is nothing to do.

// MarkLeftovers notes the ignored files that a step in place has made beside its outputs.
func (c Claim) MarkLeftovers(trace *access.Trace) {
	co, maker, existed := c.Layout.Checkout, view.LeftoversOf(c.Step), c.existed(trace)
	v := view.New(c.grants, co.Tree.FreshReader())
	for _, change := range trace.Changes {
		path := change.Path
		if !trace.Observed && c.Layout.InStepCache(path) {
			continue // its owner may have run at the same time
		}
		if owned, holdsOwned := c.Declared(path); change.Removed || existed[path] || owned || v.Unkeyed(path) || c.Layout.Private(path) || view.InGitFolder(path) {
			continue
		} else if node := c.node(path); v.Reader.Stat(node).Kind == files.Dir {
			if !holdsOwned && !v.MadeByTq(path) {
				setMark(c.Layout.Checkout, node, files.Mark{By: maker})
			}
		} else if info, digest, err := v.Reader.Hash(node); err == nil && v.Ignores(path) {
			setMark(c.Layout.Checkout, node, files.Mark{By: maker, Sum: files.SumOf(digest, info.Target), Guessed: !trace.Observed && node.Mark().By != maker, Secret: c.secret()})
		}
	}
}

// setMark marks a node, and the folders that lead to it.
func setMark(co *checkout.Checkout, node *files.Node, mark files.Mark) {
	co.Tree.SetMark(node, mark)
	for above := node.Parent(); above != co.Top && above.Mark().By == 0; above = above.Parent() {
		co.Tree.SetMark(above, files.Mark{By: files.NoStep})
	}
}

// Leftovers returns those that nobody has edited: the step's own or, with all, those of every step and all former outputs.
func (c Claim) Leftovers(all bool) (_ *cas.Folder, err error) {
	var tree merkle.Builder
	v := view.New(c.grants, c.Layout.Checkout.Tree.FreshReader())
	if _, err = view.Declare(v); err != nil {
		return nil, err
	}
	v = v.InPlace()
	scanner := &merkle.Scanner{Reader: v.Reader, AllModes: true}
	add := func(path string, node *files.Node, info files.Info) {
		if info.Kind == files.Dir && !v.Visible(path) || v.Owner(path) != nil {
			err = cmp.Or(err, scanner.Add(&tree, node, path, nil))
		}
	}
	if all {
		c.Layout.AllLeftovers(v.Reader, add)
	} else {
		c.Layout.Leftovers(v.Reader, c.Step, add)
	}
	return tree.Folder(), err
}

// WasMade reports whether a path is marked as made by some step.
func (c Claim) WasMade(path string) bool { return c.node(path).Mark().By > files.NoStep }

// BuiltByHand reports whether a path is marked as left by a build that tq did not run.
func (c Claim) BuiltByHand(path string) bool { return c.node(path).Mark().By == view.ByHand }

// IsUsersIgnored reports whether a workspace path is an ignored file that no step has made.
func (c Claim) IsUsersIgnored(path string) bool {
	v := view.New(c.grants, c.Layout.Checkout.Tree.Reader())
	return v.Reader.KindAt(c.Layout.Checkout.Top, path) == files.File && v.Ignores(path) && v.Owner(path) == nil
}
