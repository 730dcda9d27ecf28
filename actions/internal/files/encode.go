package files

import (
	"io/fs"

	"github.com/tq/tq/actions/internal/wire"
)

const wanted = ^uint32(0) // in Node.index while encoding

const hasMark = 1 << 7 // beside a saved node's kind and flags

// Encode writes the nodes that exist below root, and those that all depend on.
func (t *Tree) Encode(out *wire.Writer, root *Node, all []Deps) {
	for _, b := range all {
		for _, d := range b.list {
			if d.aspect == deep {
				d.node.wantAll()
			}
			d.node.index = wanted
		}
	}
	root.wantAll()
	out.Uint(uint64(t.top.prune() + 1))
	var next uint32
	t.top.encode(out, &next)
}

// keepsMark is true of a path that this process has seen, even if it has moved that aside since.
func (n *Node) keepsMark() bool { return n.mark.By != 0 && (n.kind != Absent || n.seen) }

func (n *Node) wantAll() {
	n.index = wanted
	for _, child := range n.children {
		if child.kind > Absent || child.keepsMark() {
			child.wantAll()
		}
	}
}

// prune leaves exactly the nodes to be saved marked as wanted, and counts those below n.
func (n *Node) prune() (count int) {
	saved := n.index == wanted
	for _, child := range n.children {
		if below := child.prune(); below > 0 {
			child.index = wanted
			count += below
		}
		saved = saved || child.index == wanted
	}
	for _, child := range n.children {
		// A saved listing must be whole.
		if saved && n.flags&listed != 0 && child.kind > Absent {
			child.want()
		}
		if child.index == wanted {
			count++
		}
	}
	return count
}

// want marks a node that is saved for its name alone.
func (n *Node) want() {
	if n.index != wanted {
		n.index, n.flags = wanted, 0
	}
}

func (n *Node) encode(out *wire.Writer, next *uint32) {
	*next++
	n.index = *next
	out.String(n.name)
	bits := uint64(n.flags&stored)<<3 | uint64(n.kind)
	if !n.keepsMark() {
		out.Uint(bits)
	} else {
		out.Uint(bits | hasMark)
		out.Uint(uint64(n.mark.By))
		out.Uint(n.mark.Sum)
		out.Bool(n.mark.Guessed)
		out.Bool(n.mark.Secret)
		out.Bool(n.mark.Shared)
	}
	for a := range aspects {
		out.Uint(uint64(n.versions[a].Load()))
	}
	if n.flags&stamped != 0 && n.kind != Absent {
		out.Uint(uint64(n.stamp.Size))
		out.Int(n.stamp.Mtime)
		out.Int(n.stamp.Ctime)
		out.Uint(n.stamp.Inode)
		out.Uint(uint64(n.stamp.Perm))
	}
	if n.flags&hashed != 0 {
		out.Hash(n.hash)
	}
	count := 0
	for _, child := range n.children {
		if child.index == wanted {
			count++
		}
	}
	out.Uint(uint64(count))
	for _, child := range n.children {
		if child.index == wanted {
			child.encode(out, next)
		}
	}
}

// Decode reads what Encode wrote. If in has failed afterwards, the tree is of no use.
func Decode(in *wire.Reader) *Tree {
	count := max(in.Count(), 1)
	d := decoder{in: in, nodes: make([]Node, count), links: make([]*Node, count)}
	tree := &Tree{loaded: d.nodes}
	tree.top = d.node(nil)
	return tree
}

// ForgetListings makes a tree that has just been decoded read each folder anew.
func (t *Tree) ForgetListings() {
	for i := range t.loaded {
		t.loaded[i].flags &^= listed
	}
}

// A decoder hands out nodes and lists of children from two blocks.
type decoder struct {
	in    *wire.Reader
	nodes []Node
	links []*Node
}

func (d *decoder) node(parent *Node) *Node {
	n, in := &d.nodes[0], d.in
	d.nodes = d.nodes[1:]
	n.parent, n.name = parent, in.String()
	bits := in.Uint()
	n.kind, n.flags = Kind(bits&7), flags(bits>>3)&stored
	if bits&hasMark != 0 {
		n.mark = Mark{By: Maker(in.Uint()), Sum: in.Uint(), Guessed: in.Bool(), Secret: in.Bool(), Shared: in.Bool()}
	}
	for a := range aspects {
		if version := uint32(in.Uint()); version != 0 {
			n.versions[a].Store(version)
		}
	}
	if n.flags&stamped != 0 && n.kind != Absent {
		n.stamp = Stamp{Size: int64(in.Uint()), Mtime: in.Int(), Ctime: in.Int(), Inode: in.Uint(), Perm: fs.FileMode(in.Uint())}
	}
	if n.flags&hashed != 0 {
		n.hash = in.Hash()
	}
	count := in.Count()
	if count >= len(d.links) {
		in.Failed = true
		return n
	}
	n.children, d.links = d.links[:0:count], d.links[count:]
	for range count {
		n.children = append(n.children, d.node(n))
	}
	return n
}
