package sandbox

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/internal/access"
)

const (
	maxBeyond = 8
	maxMoved  = 100_000 // entries of a renamed folder
	looks     = access.Traverse | access.Stat | access.Read | access.Exec | access.List
)

// note records a use of n, which may be nil.
func (t *tree) note(n *node, ops access.Op) {
	if n == nil || !n.zone.recorded() {
		return
	}
	if n.changed {
		ops &^= looks
	}
	if ops != 0 {
		t.accessOf(n).Ops |= ops
	}
}

func (t *tree) accessOf(n *node) *access.Access {
	if n.access == nil {
		was := n.was
		n.access = &access.Access{Path: n.path, Exists: was.exists, Mode: was.mode, Size: was.size, ChangeTime: was.ctime, Inode: was.inode, Target: was.target}
		t.accesses = append(t.accesses, n.access)
	}
	return n.access
}

func (t *tree) unsettle(n *node) {
	if n.zone == zoneWorkspace {
		t.accessOf(n).Unstable = true
	}
}

// write records an attempt to change n whose outcome depends on the looks in ops.
// It is futile if it will fail, or do nothing, whatever the sandbox allows.
func (t *tree) write(n *node, ops access.Op, futile bool) {
	if n == nil {
		return
	}
	t.note(n, ops|access.Write)
	switch {
	case futile || n.zone == zoneProc:
	case n.zone == zoneHost && t.view.guarded:
		t.note(n, access.Denied)
	default:
		t.touch(n)
	}
}

// touch is the last chance to learn what a file held, in place.
func (t *tree) touch(n *node) {
	n.touched = true
	if a := n.access; t.inPlace && n.zone == zoneWorkspace && !n.changed && n.now.isFile() && a != nil && a.Ops&looks != 0 && a.SHA256 == nil {
		hash := sha256.New()
		file, err := t.openNode(n, 0)
		if err == nil {
			_, err = io.Copy(hash, file)
			file.Close()
		}
		if err == nil {
			a.SHA256 = (*[32]byte)(hash.Sum(nil))
		}
	}
}

func (t *tree) openNode(n *node, flags int) (*os.File, error) {
	fd, err := unix.Openat(t.fd, n.fromRoot(), unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NOFOLLOW|unix.O_NONBLOCK|flags, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), n.path), nil
}

// opened records an open with these flags.
func (t *tree) opened(n *node, flags int) {
	if n == nil {
		return
	}
	creates, truncates := flags&unix.O_CREAT != 0, flags&unix.O_TRUNC != 0
	writes := flags&unix.O_ACCMODE != unix.O_RDONLY || truncates
	switch {
	case creates && flags&unix.O_EXCL != 0:
		t.created(n)
	case flags&(unix.O_PATH|unix.O_DIRECTORY) != 0, n.now.exists && !n.now.isFile():
		t.note(n, access.Stat)
	case creates && truncates:
		t.write(n, 0, false)
	case truncates:
		t.write(n, access.Stat, !n.now.exists)
	case writes, creates && !n.now.exists:
		t.write(n, access.Read, !creates && !n.now.exists)
	default:
		t.note(n, access.Read)
	}
}

// altered records a change that leaves a file's bytes, or some of them, in reach.
func (t *tree) altered(n *node) {
	if n != nil {
		t.write(n, lookAt(n), !n.now.exists)
	}
}

func lookAt(n *node) access.Op {
	if n.now.isFile() {
		return access.Read
	}
	return access.Stat
}

func (t *tree) created(n *node) {
	if n != nil {
		t.write(n, access.Stat, n.now.exists)
	}
}

func (t *tree) removed(n *node, folder bool) {
	if n == nil {
		return
	}
	if folder {
		t.listed(n) // it goes only if it is empty
	}
	t.write(n, access.Stat, !n.now.exists || n.now.isDir() != folder)
}

// linked records that a file gets another name, under which it can be read.
func (t *tree) linked(n *node) {
	if n == nil {
		return
	}
	if n.zone == zoneWorkspace && n.now.exists && !n.now.isDir() {
		t.altered(n) // its ctime moves
	} else {
		t.note(n, lookAt(n))
	}
}

func (t *tree) renamed(from, to *node, flags uint64) {
	if from == nil || to == nil || !from.now.exists {
		t.write(from, access.Stat, true)
		t.write(to, 0, true)
		return
	}
	exchange := flags&unix.RENAME_EXCHANGE != 0
	var depends access.Op
	if flags != 0 || from.now.isDir() || to.now.isDir() {
		depends = access.Stat
	}
	futile := flags&unix.RENAME_NOREPLACE != 0 && to.now.exists || exchange && !to.now.exists
	if !futile && !exchange && to.now.isDir() {
		t.listed(to)
		futile = !from.now.isDir() || len(t.entries(to)) > 0
	}
	if futile {
		t.write(from, access.Stat, true)
		t.write(to, depends, true)
		return
	}
	budget := maxMoved
	t.carry(from, &budget)
	if exchange {
		t.carry(to, &budget)
	}
	t.write(to, depends, false)
	if from.now.isDir() && to.touched {
		graft(to)
	}
	if exchange && to.now.isDir() && from.touched {
		graft(from)
	}
}

// carry records that n moves, with all that it holds, to where reads of it will
// look like reads of the command's own work.
func (t *tree) carry(n *node, budget *int) {
	if n.now.isDir() && !n.changed && (n.zone == zoneWorkspace || n.zone == zoneHost && !t.view.guarded) {
		t.listed(n)
		for _, entry := range t.entries(n) {
			if *budget--; *budget < 0 {
				t.lack("it renamed a folder that holds too many files to record: " + n.path)
				break
			}
			if child := t.child(n, entry.Name, true); child != nil {
				t.carry(child, budget)
			}
		}
	}
	t.write(n, lookAt(n), false)
	if n.touched {
		forget(n)
	}
}

// forget has everything below n looked at again.
func forget(n *node) {
	for _, child := range n.children {
		child.touched = true
		forget(child)
	}
}

func graft(n *node) {
	n.touched, n.grafted = true, true
	for _, child := range n.children {
		graft(child)
	}
}

// entries reads a folder as it is now.
func (t *tree) entries(n *node) []access.Entry {
	var found []fs.DirEntry
	dir, err := t.openNode(n, unix.O_DIRECTORY)
	if err == nil {
		found, err = dir.ReadDir(-1)
		dir.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) && n.zone == zoneWorkspace {
		t.lack("cannot list " + n.path + ": " + err.Error())
	}
	entries := make([]access.Entry, len(found))
	for i, entry := range found {
		entries[i] = access.Entry{Name: entry.Name(), Type: entry.Type()}
	}
	return entries
}

func (t *tree) listed(n *node) {
	if n == nil || !n.now.isDir() {
		return
	}
	first := n.access == nil || n.access.Ops&access.List == 0
	t.note(n, access.List)
	if n.zone != zoneWorkspace || n.changed || !first && (n.grafted || n.listed == n.now.ctime) {
		return
	}
	n.listed = n.now.ctime
	entries := slices.DeleteFunc(t.entries(n), func(e access.Entry) bool {
		child := n.children[e.Name]
		return child != nil && child.touched
	})
	for name, child := range n.children {
		if child.touched && child.was.exists {
			entries = append(entries, access.Entry{Name: name, Type: child.was.mode.Type()})
		}
	}
	slices.SortFunc(entries, func(a, b access.Entry) int { return cmp.Compare(a.Name, b.Name) })
	if first {
		n.access.Entries = entries
	} else if !slices.Equal(entries, n.access.Entries) {
		t.unsettle(n)
	}
}

// changes appends what the command changed below dir, in place. The paths are
// relative, and dir's own is prefix.
func (t *tree) changes(changes []access.Change, dir *node, prefix string) []access.Change {
	if dir.grafted {
		for _, entry := range t.entries(dir) {
			t.child(dir, entry.Name, true)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(dir.children)) {
		n := dir.children[name]
		if n.zone != zoneWorkspace || n.touched && t.child(dir, name, true) == nil {
			continue
		}
		change := access.Change{Path: filepath.Join(prefix, name)}
		switch {
		case n.now.isDir():
			change.Replaced = n.touched && n.was.exists && !n.was.isDir()
			before := len(changes)
			changes = t.changes(append(changes, change), n, change.Path)
			if len(changes) == before+1 && (!n.touched || n.now.mode == n.was.mode) {
				changes = changes[:before]
			}
		case n.touched && (n.now.exists || n.was.exists):
			change.Removed = !n.now.exists
			changes = append(changes, change)
		}
	}
	return changes
}
