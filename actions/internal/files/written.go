package files

import (
	"io/fs"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/fsutil"
)

// mtimeUnit is how finely NTFS keeps a time, in nanoseconds.
const mtimeUnit = 100

// Wrote tells the tree that this process has just put a path in place, or removed
// it. For a file, digest is its content, and holds if the file has the given
// mtime: one before the current tick, so that any later write shows.
// Where files have no modes, the tree keeps perm for it, so that keys agree with those of other systems.
func (t *Tree) Wrote(n *Node, digest cas.Digest, mtime int64, perm fs.FileMode) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lstat(Tick())
	if !fsutil.HasModes && perm != 0 && perm != n.stamp.Perm && n.kind > Absent {
		n.stamp.Perm = perm
		n.bump(self)
	}
	if n.kind == Link {
		n.flags |= delivered | trusted // a link cannot change without a new inode
	}
	if n.kind == File && n.stamp.Mtime/mtimeUnit == mtime/mtimeUnit && n.stamp.Size == digest.Size {
		n.hash = digest.Hash
		n.flags |= hashed | delivered | trusted
	}
	t.changed.Store(true)
}

// Assume makes the tree answer as if entry stood at n, or nothing if it is nil. A
// tree that has assumed anything must not be saved.
func (t *Tree) Assume(n *Node, entry *cas.Entry) {
	n.mu.Lock()
	defer n.mu.Unlock()
	kind := Absent
	if entry != nil {
		kind = KindOf(entry.Mode)
	}
	if kind == Dir && n.kind == Dir {
		return
	}
	n.become(kind)
	n.bump(self)
	n.flags = assumed | checked | stamped | hashed
	if entry != nil {
		n.stamp, n.hash = Stamp{Size: entry.Digest.Size, Perm: entry.Mode & fs.ModePerm}, entry.Digest.Hash
		if kind == Link {
			n.extra = &extra{target: entry.Target}
		}
	}
}

// Refresh looks again at n, and at all that is known below it.
func (t *Tree) Refresh(n *Node) {
	r := t.FreshReader()
	for queue := []*Node{n}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		at.mu.Lock()
		if at == n || at.flags&stamped != 0 {
			r.look(at)
			if at.kind == Dir && at.flags&(listed|current) == listed && t.list(at, at.Path()) != nil {
				at.bump(listing)
			}
			if at.kind == Dir {
				queue = append(queue, at.children...)
			}
		}
		at.mu.Unlock()
	}
}
