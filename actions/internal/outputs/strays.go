package outputs

import (
	"time"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/merkle"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/cas"
)

// unmade calls visit for the paths within a step's patterns that are neither sources nor marked as its outputs.
func (c Claim) unmade(v *view.View, visit func(path string, node *files.Node, info files.Info)) {
	maker := view.MakerOf(c.Step)
	scanner := &merkle.Scanner{Reader: v.Reader, Hash: func(node *files.Node) (files.Info, cas.Digest, error) { return v.Reader.Stat(node), cas.Digest{}, nil }}
	// What cannot be listed stays as it is.
	_ = scanner.AddMatches(&merkle.Builder{}, c.Layout.Checkout.Top, ".", c.patterns(), func(path string, entry files.Entry) bool {
		if entry.Node.Mark().By != maker && v.Owner(path) == c.Step {
			visit(path, entry.Node, v.Reader.Stat(entry.Node))
		}
		return entry.Kind == files.Dir
	})
}

// HiddenSource returns a file that git would add, but that no step sees since it lies among this one's outputs.
func (c Claim) HiddenSource() (found string) {
	v := view.New(c.grants, c.Layout.Checkout.Tree.Reader())
	c.unmade(v, func(path string, _ *files.Node, info files.Info) {
		if found == "" && info.Kind != files.Dir && !view.InGitFolder(path) && !v.Ignores(path) && !v.Unkeyed(path) {
			found = path
		}
	})
	return found
}

func (c Claim) doubtful() files.Mark {
	return files.Mark{By: view.MakerOf(c.Step), Guessed: true}
}

// Doubt is for after a run that was killed, and so saved no marks. It has the step's next
// delivery displace whatever has appeared among its outputs since a time.
func (c Claim) Doubt(since time.Time) {
	co := c.Layout.Checkout
	c.unmade(view.New(c.grants, co.Tree.Reader()), func(_ string, node *files.Node, info files.Info) {
		// A delivery dates its files a little before it begins. A file that was only moved aside keeps its older date.
		if info.Stamp.Mtime >= since.Add(-100*time.Millisecond).UnixNano() {
			setMark(c.Layout.Checkout, node, c.doubtful())
		}
	})
}
