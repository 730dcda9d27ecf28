package files

import (
	"github.com/tq/tq/actions/internal/wire"
)

// A Basis is the versions of all that some answers rest on.
type Basis struct{ deps []dep }

type dep struct {
	node    *Node
	aspect  aspect
	version uint32
}

func (b *Basis) note(n *Node, a aspect) {
	b.deps = append(b.deps, dep{n, a, n.versions[a].Load()})
}

// Basis returns what the reader's answers so far rest on.
func (r *Reader) Basis() Basis { return Basis{r.basis.deps[:len(r.basis.deps):len(r.basis.deps)]} }

// Rely makes the reader's answers rest on another basis too.
func (r *Reader) Rely(b Basis) { r.basis.deps = append(r.basis.deps, b.deps...) }

// Stands reports whether this process has seen no change to the basis.
func (b Basis) Stands() bool {
	for _, d := range b.deps {
		if d.node.versions[d.aspect].Load() != d.version {
			return false
		}
	}
	return true
}

// Below returns a basis of one entry, which falls at any change at or below n. It
// stands for what was read there before the call, and is false if that has moved.
func (b Basis) Below(n *Node) (Basis, bool) {
	var folded Basis
	folded.note(n, deep)
	return folded, b.Stands()
}

// Compact drops repeats.
func (b Basis) Compact() Basis {
	seen := make(map[dep]struct{}, len(b.deps)/2)
	var kept []dep
	for _, d := range b.deps {
		if _, repeated := seen[d]; !repeated {
			seen[d] = struct{}{}
			kept = append(kept, d)
		}
	}
	return Basis{kept}
}

// A Saved is a basis as the state file holds it: places in the saved tree, and
// the sum of their versions.
type Saved string

// Stands reports whether nothing in a saved basis has changed since it was taken.
func (t *Tree) Stands(s Saved) bool {
	in := wire.Reader{Data: string(s)}
	sum := in.Uint()
	for in.Data != "" {
		n, a := t.savedDep(&in)
		if n == nil {
			return false
		}
		sum -= uint64(n.versions[a].Load())
	}
	return sum == 0 && !in.Failed
}

// Revive returns a saved basis as a live one, if it stands.
func (t *Tree) Revive(s Saved) (Basis, bool) {
	in := wire.Reader{Data: string(s)}
	sum := in.Uint()
	b := Basis{make([]dep, 0, len(in.Data)/2)}
	for in.Data != "" {
		n, a := t.savedDep(&in)
		if n == nil {
			return Basis{}, false
		}
		b.note(n, a)
		sum -= uint64(b.deps[len(b.deps)-1].version)
	}
	return b, sum == 0 && !in.Failed
}

func (t *Tree) savedDep(in *wire.Reader) (*Node, aspect) {
	v := in.Uint()
	index, a := v>>2, aspect(v&3)
	if index == 0 || index > uint64(len(t.loaded)) || a >= aspects {
		return nil, 0
	}
	return &t.loaded[index-1], a
}

// Save returns the form of the basis that suits the tree's last Encode.
func (b Basis) Save() Saved {
	var sum uint64
	for _, d := range b.deps {
		sum += uint64(d.version)
	}
	out := wire.Writer{Data: make([]byte, 0, 3*len(b.deps)+8)}
	out.Uint(sum)
	for _, d := range b.deps {
		out.Uint(uint64(d.node.index)<<2 | uint64(d.aspect))
	}
	return Saved(out.Data)
}

// Len returns how many answers the basis holds.
func (b Basis) Len() int { return len(b.deps) }
