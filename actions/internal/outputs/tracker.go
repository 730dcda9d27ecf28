package outputs

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/cas"
)

// A Tracker follows the changes that a run makes to the checkout, so that later lookups and
// sandboxes see them, and running steps do not take them for edits. It is safe for concurrent use.
type Tracker struct {
	Layout *view.Layout
	Masker view.Masker
	// Rewritten is set once the run may have changed files that are not declared outputs.
	Rewritten *atomic.Bool

	mu        sync.Mutex
	ended     int      // deliveries
	delivered []string // declared outputs, in order
	underWay  map[*Delivery]bool
	shields   []*Shield
	moved     sync.Cond // see wait
}

// A Delivery is a plan to change what the checkout has of a step's outputs into what is wanted.
type Delivery struct {
	Claim      Claim
	Have, Want *cas.Folder
	// Mtime is the time to give the new files. It lies just before the step began, so that any later
	// write shows in a file's stamp, and make takes a source that was saved meanwhile to be newer.
	Mtime int64

	since     int64
	rewritten map[string]bool
}

// Edited reports whether a file is no longer what the plan found, or has changed since the step that made the outputs began.
func (d *Delivery) Edited(path string) bool {
	c := d.Claim.Layout.Checkout
	node, reached := c.Tree.Reader().Find(c.Top, path)
	was, now := c.Tree.Reader().Stat(node), c.Tree.FreshReader().Stat(node)
	if !reached || now.Kind == files.Absent || now.Kind == files.Dir {
		return false
	}
	if was.Stamp != now.Stamp || d.since == 0 || !now.ChangedSince(d.since) {
		return was.Stamp != now.Stamp
	}
	// A time in whole seconds only may be that late. Keeping tq's own old output for that would be a wrong result.
	return now.Stamp.Ctime >= d.since || !c.Tree.FreshReader().Unedited(node)
}

// A Placed is a path that was put in place or removed. Digest is set for a file that has the delivery's Mtime.
type Placed struct {
	Path   string
	Digest cas.Digest
}

// Begin plans a delivery, and waits for any Shield against it. since is the tick at which the step began, or 0 for a hit. End must follow.
func (t *Tracker) Begin(c Claim, have, want *cas.Folder, since int64) *Delivery {
	d := &Delivery{Claim: c, Have: have, Want: want, since: since, rewritten: c.rewritten(want)}
	if have.Digest() == want.Digest() {
		return d
	}
	d.Mtime = cmp.Or(since, t.Layout.Checkout.Tick()) - 1
	t.mu.Lock()
	defer t.mu.Unlock()
	for slices.ContainsFunc(t.shields, func(s *Shield) bool { return s.stops(d) }) {
		t.wait()
	}
	if t.underWay == nil {
		t.underWay = map[*Delivery]bool{}
	}
	t.underWay[d] = true
	return d
}

// Mark notes that a delivery has put all of a step's outputs in the checkout.
func (t *Tracker) Mark(d *Delivery, removed []string) {
	if d.Claim.mark(&Made{Tree: d.Want, Removed: removed}, d.rewritten, false) {
		t.Masker.Drop()
	}
}

// End takes note of what a delivery did.
func (t *Tracker) End(d *Delivery, placed []Placed) {
	c, r := t.Layout.Checkout, t.Layout.Checkout.Tree.Reader()
	var declared []string
	for _, p := range placed {
		node := c.Top
		for name := range strings.SplitSeq(p.Path, "/") {
			if node != c.Top && r.Stat(node).Kind != files.Dir {
				c.Tree.Refresh(node)
			}
			node = node.Child(name)
		}
		wanted, _ := d.Want.Find(p.Path)
		c.Tree.Wrote(node, p.Digest, d.Mtime, wanted.Mode.Perm())
		switch owned, holdsOwned := d.Claim.Declared(p.Path); {
		case owned:
			t.Masker.Wrote(p.Path)
			declared = append(declared, p.Path)
		case !holdsOwned || p.Digest != cas.Digest{}: // a folder that only leads to outputs is shown or hidden as before
			t.Masker.Wrote(p.Path)
			t.Rewritten.Store(true)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.underWay[d] {
		delete(t.underWay, d)
		t.ended, t.delivered = t.ended+1, append(t.delivered, declared...)
		t.moved.Broadcast()
	}
}

// Refresh looks again at a host path that a step has written by itself.
func (t *Tracker) Refresh(path string) {
	c := t.Layout.Checkout
	r := c.Tree.FreshReader()
	node, _ := r.Find(r.Start(path))
	c.Tree.Refresh(node)
	t.Rewritten.Store(true)
	if inside, ok := c.Rel(path); ok {
		t.Masker.Wrote(inside)
	}
}

// A Position is a moment in the order of deliveries.
type Position struct{ ended, delivered int }

// Position returns the present one.
func (t *Tracker) Position() Position {
	t.mu.Lock()
	defer t.mu.Unlock()
	return Position{t.ended, len(t.delivered)}
}

// DeliveredSince returns the declared outputs that have been put in place since a position, or are being so now.
func (t *Tracker) DeliveredSince(p Position) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := slices.Clone(t.delivered[p.delivered:])
	for d := range t.underWay {
		for path := range d.Want.All() {
			if owned, _ := d.Claim.Declared(path); owned {
				all = append(all, path)
			}
		}
	}
	return all
}

// MayHaveChanged reports whether a delivery since a position could have changed a folder's list of names.
func (t *Tracker) MayHaveChanged(dir string, since Position) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	mayGoAnywhere := t.Rewritten.Load()
	for d := range t.underWay {
		mayGoAnywhere = mayGoAnywhere || d.Claim.Step.AutoOutputs
	}
	return (t.ended != since.ended || len(t.underWay) > 0) && (mayGoAnywhere || t.Layout.Owners.Reach(dir))
}
