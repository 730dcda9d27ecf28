package files

import (
	"encoding/binary"
	"hash/fnv"

	"github.com/tq/tq/cas"
)

// A Maker stands for a step. The zero Maker is nobody.
type Maker uint32

// NoStep marks a path that tq wrote but that belongs to no step, such as a source that a formatter rewrote.
const NoStep Maker = 1

// AdHoc is set in the Maker of a command outside any WORKSPACE.
const AdHoc Maker = 1 << 31

// MakerOf returns the Maker of the step with a name.
func MakerOf(step string) Maker {
	sum := fnv.New32a()
	sum.Write([]byte(step))
	return max(Maker(sum.Sum32())&^AdHoc, NoStep+1)
}

// A Mark says that tq put a path in the checkout, and with which content. It outlives changes to the path.
type Mark struct {
	Sum uint64 // see SumOf
	By  Maker
	// Guessed is set where the path only appeared while the step ran, so that someone else may have written it.
	Guessed bool
	Secret  bool // a secret reached the step
	Shared  bool // a folder of declared outputs that also holds automatic outputs of other steps
}

// SumOf shortens the content of a file or a link.
func SumOf(digest cas.Digest, target string) uint64 {
	if target != "" {
		digest = cas.Sum([]byte("link " + target))
	}
	return binary.LittleEndian.Uint64(digest.Hash[:])
}

// Mark returns a node's mark. It makes no dependency: a change of maker shows in the node and in its folder's listing.
func (n *Node) Mark() Mark {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.mark
}

// SetMark replaces a node's mark. The folders above it need marks too, for Marked to find it.
func (t *Tree) SetMark(n *Node, mark Mark) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if mark == n.mark {
		return
	}
	if mark.By != n.mark.By {
		n.parent.bump(listing)
		n.bump(listing)
	}
	n.mark = mark
	n.bump(self)
	t.changed.Store(true)
}

// Marked returns the nodes in a folder that have marks. It does not ask the disk, so some may be gone.
func (r *Reader) Marked(dir *Node) (marked []*Node) {
	dir.mu.Lock()
	defer dir.mu.Unlock()
	r.deps.note(dir, listing)
	for _, child := range dir.children {
		if child.Mark().By != 0 {
			marked = append(marked, child)
		}
	}
	return marked
}

// Unedited reports whether a file or link still has the content of its mark.
func (r *Reader) Unedited(n *Node) bool {
	info, digest, err := r.Hash(n)
	mark := n.Mark()
	return err == nil && mark.By != 0 && (info.Kind == File || info.Kind == Link) && mark.Sum == SumOf(digest, info.Target)
}
