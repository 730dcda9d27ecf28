// Package files remembers what the file system holds, so that a file is read at
// most once for as long as its stamp (size, times, inode, mode) stays the same.
//
// A Tree has a Node for each path that was ever asked about, absent ones too.
// Every question goes through a Reader, which notes the versions of the nodes
// that gave the answers. Versions only grow, so whatever was worked out from a
// Reader's answers still holds while the sum of those versions is unchanged.
package files

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/tq/tq/internal/fsutil"
)

// A Kind is what a path is.
type Kind uint8

// The kinds of path.
const (
	unknown Kind = iota
	Absent
	File
	Dir
	Link
	Other
)

// KindOf returns the kind that a mode's type bits name.
func KindOf(mode fs.FileMode) Kind {
	switch mode.Type() {
	case 0:
		return File
	case fs.ModeDir:
		return Dir
	case fs.ModeSymlink:
		return Link
	}
	return Other
}

// IsPrivate reports whether only its owner may read a file.
func IsPrivate(perm fs.FileMode) bool { return perm&0o044 == 0 }

// A Stamp changes whenever a file does, but for a change within the clock's tick.
type Stamp struct {
	Size, Mtime, Ctime int64
	Inode              uint64
	Perm               fs.FileMode
}

type flags uint8

const (
	stamped flags = 1 << iota // it was asked about, so each scan looks at it again
	trusted                   // the stamp was past its tick when taken: any later change shows in it
	hashed
	listed // a folder whose every entry has a node
	stored = stamped | trusted | hashed | listed

	checked   flags = 1 << 4 // this process has looked at it
	current   flags = 1 << 5 // this process has confirmed the listing
	delivered flags = 1 << 6 // this process put it there
	assumed   flags = 1 << 7 // a preview's: the disk is not asked
)

// A Node is one path. It is reached from its parent by a name, never through a link.
type Node struct {
	name   string
	parent *Node

	mu       sync.Mutex
	kind     Kind
	flags    flags
	seen     bool    // it has existed during this process
	index    uint32  // its place in the saved state, from 1
	children []*Node // by name
	stamp    Stamp
	hash     [32]byte
	mark     Mark
	extra    *extra

	versions [aspects]atomic.Uint32
}

// extra is what few nodes have.
type extra struct {
	target  string
	entries []Entry // the listing, as of the version listAt
	listAt  uint32
}

// An Entry is a name in a listing.
type Entry struct {
	Node *Node
	Kind Kind
}

// An aspect is a thing about a node that can change.
type aspect uint8

const (
	self    aspect = iota // its kind and, but for a folder, its stamp
	listing               // its entries' names and kinds; for a file, only that it is one, and whose
	deep                  // anything at or below it
	aspects
)

// Name returns the last segment of the path.
func (n *Node) Name() string { return n.name }

// Parent returns nil for "/".
func (n *Node) Parent() *Node { return n.parent }

// Path returns the absolute path.
func (n *Node) Path() string {
	if n.parent == nil {
		return "/"
	}
	size, first := 0, n
	for at := n; at.parent != nil; at = at.parent {
		size, first = size+len(at.name)+1, at
	}
	if first == n {
		return below("/", n.name)
	}
	path := make([]byte, size)
	for at := n; at.parent != nil; at = at.parent {
		size -= len(at.name) + 1
		path[size] = '/'
		copy(path[size+1:], at.name)
	}
	if isVolume(first.name) {
		path = path[1:]
	}
	return string(path)
}

// Child returns the node of a name in a folder.
func (n *Node) Child(name string) *Node {
	n.mu.Lock()
	defer n.mu.Unlock()
	i, found := slices.BinarySearchFunc(n.children, name, func(c *Node, name string) int { return strings.Compare(c.name, name) })
	if !found {
		child := &Node{name: strings.Clone(name), parent: n}
		if n.flags&(current|assumed) != 0 {
			child.kind, child.flags = Absent, checked|stamped|n.flags&assumed
		}
		n.children = slices.Insert(n.children, i, child)
	}
	return n.children[i]
}

func (n *Node) bump(a aspect) {
	n.versions[a].Add(1)
	for at := n; at != nil; at = at.parent {
		at.versions[deep].Add(1)
	}
}

// become gives a locked node a kind, and forgets what held for the old one.
func (n *Node) become(kind Kind) {
	was := n.kind
	if was == kind {
		return
	}
	n.kind, n.flags, n.stamp, n.extra = kind, n.flags&stamped, Stamp{}, nil
	if n.parent != nil && (was != unknown || kind != Absent) {
		n.parent.bump(listing)
	}
	n.bump(self)
	n.versions[listing].Add(1)
	if was == Dir || was == Absent {
		for _, child := range n.children {
			child.mu.Lock()
			child.forget()
			child.mu.Unlock()
		}
	}
}

// forget makes a locked node and all below it unknown.
func (n *Node) forget() {
	n.kind, n.flags, n.stamp, n.extra = unknown, 0, Stamp{}, nil
	for a := range aspects {
		n.versions[a].Add(1)
	}
	for _, child := range n.children {
		child.mu.Lock()
		child.forget()
		child.mu.Unlock()
	}
}

// take records what lstat said of a locked node, at or after the tick now. It
// reports whether the node is as it was.
func (n *Node) take(st fsutil.Status, err error, now int64) (same bool) {
	kind, stamp := Absent, Stamp{}
	if err == nil {
		kind, stamp, n.seen = KindOf(st.Mode), n.stampOf(st), true
	} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) && !errors.Is(err, syscall.ENAMETOOLONG) {
		kind = Other // out of reach, which is not absent
	}
	if kind == n.kind && stamp == n.stamp && n.flags&stamped != 0 && (n.flags&trusted != 0 || err != nil) {
		n.flags |= checked
		return true
	}
	known := kind == n.kind && n.flags&stamped != 0
	n.become(kind)
	if known && (kind != Dir || stamp.Perm != n.stamp.Perm) {
		n.bump(self)
	}
	if stamp != n.stamp {
		n.flags &^= delivered
	}
	// A folder's stamp vouches for its absent names too, and only a scan looks at them all.
	mayTrust := kind != Dir || n.flags&checked == 0
	n.stamp, n.flags = stamp, n.flags&(listed|delivered)|stamped|checked
	if kind != Dir {
		n.extra = nil
	}
	if mayTrust && pastTick(stamp.Ctime, now) {
		n.flags |= trusted
	}
	return false
}

// lstat takes what the disk says of a locked node.
func (n *Node) lstat(now int64) (same bool) {
	st, err := fsutil.Lstat(n.Path())
	return n.take(st, err, now)
}

func (n *Node) stampOf(st fsutil.Status) Stamp {
	perm := st.Mode.Perm()
	if !fsutil.HasModes && n.stamp.Inode == st.Inode && n.kind == KindOf(st.Mode) && n.flags&stamped != 0 {
		perm = n.stamp.Perm // see Wrote
	}
	return Stamp{Size: st.Size, Mtime: st.Mtime, Ctime: st.Ctime, Inode: st.Inode, Perm: perm}
}
