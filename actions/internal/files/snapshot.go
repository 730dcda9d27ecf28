package files

import (
	"sync"

	"github.com/tq/tq/actions/internal/wire"
)

// A Snapshot is Deps that outlive a run. Saved, it is the positions of its nodes in the saved
// tree and the sum of their versions. Versions only grow, so an equal sum means no change.
type Snapshot struct {
	Saved string // as the state file held it; "" for one taken in this run
	live  Deps

	check sync.Once
	valid bool
}

// Valid reports whether none of the snapshot's nodes has changed.
func (s *Snapshot) Valid(t *Tree) bool {
	if s.Saved == "" {
		return s.live.Valid()
	}
	return s.walk(t, nil)
}

// WasValid gives the same answer each time, for a large snapshot that many steps share.
func (s *Snapshot) WasValid(t *Tree) bool {
	s.check.Do(func() { s.valid = s.Valid(t) })
	return s.valid
}

// Resolve returns the snapshot's dependencies, and whether they are valid. Call it before
// the tree is encoded again, which gives the nodes new positions.
func (s *Snapshot) Resolve(t *Tree) (Deps, bool) {
	if s.Saved != "" {
		live := Deps{make([]dep, 0, len(s.Saved)/2)}
		if !s.walk(t, &live) {
			return Deps{}, false
		}
		s.Saved, s.live = "", live
	}
	return s.live, s.live.Valid()
}

// walk compares the sum of a saved snapshot with today's, and adds its nodes to into unless that is nil.
func (s *Snapshot) walk(t *Tree, into *Deps) bool {
	in := wire.Reader{Data: s.Saved}
	sum := in.Uint()
	for in.Data != "" {
		v := in.Uint()
		index, a := v>>2, aspect(v&3)
		if index == 0 || index > uint64(len(t.loaded)) || a >= aspects {
			return false
		}
		n := &t.loaded[index-1]
		if into != nil {
			into.note(n, a)
		}
		sum -= uint64(n.versions[a].Load())
	}
	return sum == 0 && !in.Failed
}

// Encode returns the text for Snapshot.Saved, with the positions of the tree's last Encode.
func (d Deps) Encode() string {
	var sum uint64
	for _, one := range d.list {
		sum += uint64(one.version)
	}
	out := wire.Writer{Data: make([]byte, 0, 3*len(d.list)+8)}
	out.Uint(sum)
	for _, one := range d.list {
		out.Uint(uint64(one.node.index)<<2 | uint64(one.aspect))
	}
	return string(out.Data)
}
