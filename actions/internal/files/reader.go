package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/paths"
)

// A Reader asks a tree questions on one goroutine, and notes which nodes gave the answers.
type Reader struct {
	tree   *Tree
	deps   Deps
	shared []*Snapshot
	fresh  map[*Node]bool // non-nil where each node is looked at anew, once
	tick   int64
}

// Reader answers from what this process has seen, and asks the disk only for the rest.
func (t *Tree) Reader() *Reader { return &Reader{tree: t} }

// FreshReader looks at each path again before it answers.
func (t *Tree) FreshReader() *Reader { return &Reader{tree: t, fresh: map[*Node]bool{}} }

// Deps returns the versions of the nodes that have given the reader's answers so far.
func (r *Reader) Deps() Deps { return Deps{slices.Clip(r.deps.list)} }

// DependOn adds to the reader's dependencies.
func (r *Reader) DependOn(d Deps) { r.deps.list = append(r.deps.list, d.list...) }

// Snapshots returns all of the reader's dependencies in a form that can be saved: first its
// own, and then those that it shares with other readers.
func (r *Reader) Snapshots() []*Snapshot {
	return append([]*Snapshot{{live: r.Deps().Compact()}}, r.shared...)
}

// Info is what a path is.
type Info struct {
	Kind      Kind
	Stamp     Stamp
	Target    string // of a link
	Unsettled bool   // its content is known, but may change with no sign in its stamp
	Delivered bool   // this process put it there, and it has not changed since
}

// ChangedSince reports whether a file or link may have been changed at or after a tick, other than by this process.
func (i Info) ChangedSince(tick int64) bool {
	return (i.Kind == File || i.Kind == Link) && !i.Delivered && i.Stamp.ChangedSince(tick)
}

// look brings a locked node up to date.
func (r *Reader) look(n *Node) {
	if n.flags&assumed != 0 || n.flags&checked != 0 && (r.fresh == nil || r.fresh[n]) {
		return
	}
	if r.fresh != nil {
		r.fresh[n] = true
	}
	if r.tick == 0 {
		r.tick = Tick() // an early reading only makes a stamp seem younger
	}
	n.lstat(r.tick)
}

func (r *Reader) info(n *Node) Info {
	info := Info{Kind: n.kind, Stamp: n.stamp, Delivered: n.flags&delivered != 0, Unsettled: n.flags&(hashed|trusted) == hashed}
	if n.kind == Link {
		if n.extra == nil {
			target, _ := os.Readlink(n.Path()) // if it has just gone, its stamp has too
			n.extra = &extra{target: hostpath.Slashed(target)}
		}
		info.Target = n.extra.target
	}
	return info
}

// Stat says what a path is. Its parent must be known to be a folder.
func (r *Reader) Stat(n *Node) Info {
	n.mu.Lock()
	defer n.mu.Unlock()
	r.look(n)
	r.deps.note(n, self)
	return r.info(n)
}

// DependOnKind makes the reader depend on a path's kind and maker, but not on a file's stamp.
func (r *Reader) DependOnKind(n *Node) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if r.look(n); n.kind == Dir {
		r.deps.note(n, self)
	} else {
		r.deps.note(n, listing)
	}
}

// Hash is Stat, with the digest of a regular file.
func (r *Reader) Hash(n *Node) (Info, cas.Digest, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	r.look(n)
	if n.kind == File && n.flags&hashed == 0 {
		if err := r.hash(n); err != nil {
			return r.info(n), cas.Digest{}, err
		}
	}
	r.deps.note(n, self)
	return r.info(n), cas.Digest{Hash: n.hash, Size: n.stamp.Size}, nil
}

// errMoving means that a file changed each time that it was read.
var errMoving = errors.New("it keeps changing")

var buffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

func (r *Reader) hash(n *Node) error {
	path := n.Path()
	for range 3 {
		var written bool
		hash, st, err := hashFile(path, &written)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ELOOP) {
			return &os.PathError{Op: "read", Path: path, Err: err}
		}
		if err == nil && n.stampOf(st) == n.stamp {
			n.hash, n.flags = hash, n.flags|hashed
			// A write through a shared mapping need not move the stamp.
			if written {
				n.flags &^= trusted
			}
			r.tree.changed.Store(true)
			return nil
		}
		if n.lstat(Tick()); n.kind != File {
			return nil
		}
	}
	return fmt.Errorf("read %s: %w", path, errMoving)
}

// Content returns up to limit bytes of a regular file, and nil for any other path.
func (r *Reader) Content(n *Node, limit int64) ([]byte, error) {
	if r.Stat(n).Kind != File {
		return nil, nil
	}
	file, err := r.open(n)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

func (r *Reader) open(n *Node) (io.ReadCloser, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.flags&assumed != 0 {
		return r.tree.Blob(cas.Digest{Hash: n.hash, Size: n.stamp.Size})
	}
	return fsutil.Open(n.Path(), os.O_RDONLY)
}

// List returns a folder's entries by name, and none for any other path. The caller must not change them.
func (r *Reader) List(dir *Node) ([]Entry, error) {
	entries, version, err := r.list(dir)
	r.deps.list = append(r.deps.list, dep{dir, listing, version})
	return entries, err
}

// Peek is List without a dependency on the whole listing. It suits a search for one entry,
// whose caller then calls Stat on what it found.
func (r *Reader) Peek(dir *Node) []Entry {
	entries, _, _ := r.list(dir)
	return entries
}

// Search is Peek for a search that most entries end. It first yields one that this process has
// looked at, since a folder that many steps write to would else be listed anew for each.
func (r *Reader) Search(dir *Node) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		if first, ok := r.firstChecked(dir); ok && !yield(first) {
			return
		}
		for _, entry := range r.Peek(dir) {
			if !yield(entry) {
				return
			}
		}
	}
}

func (r *Reader) firstChecked(dir *Node) (Entry, bool) {
	dir.mu.Lock()
	defer dir.mu.Unlock()
	if r.look(dir); dir.kind != Dir || len(dir.children) == 0 {
		return Entry{}, false
	}
	first := dir.children[0]
	first.mu.Lock()
	defer first.mu.Unlock()
	if first.flags&checked != 0 {
		r.look(first)
	}
	return Entry{first, first.kind}, first.flags&checked != 0 && first.kind > Absent
}

func (r *Reader) list(dir *Node) ([]Entry, uint32, error) {
	dir.mu.Lock()
	defer dir.mu.Unlock()
	r.look(dir)
	if dir.kind == Dir && dir.flags&(current|assumed) == 0 {
		if err := r.tree.list(dir, dir.Path()); err != nil {
			return nil, 0, err
		}
	}
	version := dir.versions[listing].Load()
	if dir.kind != Dir {
		return nil, version, nil
	}
	if dir.extra == nil || dir.extra.listAt != version {
		entries := make([]Entry, 0, len(dir.children))
		for _, child := range dir.children {
			child.mu.Lock()
			if child.kind > Absent {
				entries = append(entries, Entry{child, child.kind})
			}
			child.mu.Unlock()
		}
		dir.extra = &extra{entries: entries, listAt: version}
	}
	return dir.extra.entries, version, nil
}

// KindAt says what stands at a relative path below a folder. Behind a link or a file it is Absent.
func (r *Reader) KindAt(dir *Node, path string) Kind {
	if n, reached := r.Find(dir, path); reached {
		return r.Stat(n).Kind
	}
	return Absent
}

// Find walks from a folder along a clean relative path, and follows no link. Where
// the way ends early, it returns the node that is not a folder, and false.
func (r *Reader) Find(dir *Node, path string) (*Node, bool) {
	if path == "." || path == "" {
		return dir, true
	}
	for {
		name, rest, deeper := strings.Cut(path, "/")
		n := dir.Child(name)
		if !deeper {
			return n, true
		}
		// A change to a folder shows in all below it, so only the last node is noted.
		n.mu.Lock()
		r.look(n)
		isDir := n.kind == Dir
		if !isDir {
			r.deps.note(n, self)
		}
		n.mu.Unlock()
		if !isDir {
			return n, false
		}
		dir, path = n, rest
	}
}

// Locate follows the links above an absolute path, but not the path itself. It returns nil if the path's folder is missing.
func (r *Reader) Locate(path string) *Node {
	if node, reached := r.Find(r.Start(path)); reached {
		return node
	}
	dir, name := paths.Split(path)
	if node, info, _ := r.Resolve(dir); info.Kind == Dir {
		return node.Child(name)
	}
	return nil
}

// Resolve follows an absolute path through links. It returns the node where the
// way ends, which is Absent if it leads nowhere, and the links on the way.
func (r *Reader) Resolve(path string) (end *Node, info Info, links []*Node) {
	end, path = r.Start(path)
	info = Info{Kind: Dir}
	for path != "" {
		var name string
		name, path, _ = strings.Cut(path, "/")
		switch {
		case name == "" || name == ".":
			continue
		case info.Kind != Dir || len(links) > 40:
			return end, Info{Kind: Absent}, links
		case name == "..":
			if end.parent != nil && !isVolume(end.name) {
				end = end.parent
			}
			continue
		}
		next := end.Child(name)
		if info = r.Stat(next); info.Kind != Link {
			end = next
			continue
		}
		links = append(links, next)
		if hostpath.IsAbs(info.Target) {
			end, info.Target = r.Start(info.Target)
		}
		path, info = info.Target+"/"+path, Info{Kind: Dir}
	}
	return end, info, links
}
