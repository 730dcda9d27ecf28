package files

import (
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// A Tree is the known part of the file system. It is safe for concurrent use,
// but for Scan and Encode, which must run alone.
type Tree struct {
	top     *Node
	loaded  []Node // the nodes of the saved state, in its order
	changed atomic.Bool

	// Blob opens the content of a file that is only assumed.
	Blob func(cas.Digest) (io.ReadCloser, error)
}

// NewTree returns a tree that knows nothing.
func NewTree() *Tree { return &Tree{top: &Node{}} }

// Top returns the node of "/".
func (t *Tree) Top() *Node { return t.top }

// Changed reports whether saving the tree would spare a later run any reading.
func (t *Tree) Changed() bool { return t.changed.Load() }

// Scan looks again at every path that the saved state knows. It reads no file,
// and lists only folders whose stamps have moved.
func (t *Tree) Scan() {
	s := &scan{tree: t, now: Tick(), pending: 1}
	s.wake.L = &s.mu
	s.queue = []scanTask{{t.top, "/", t.top.lstat(s.now) && !hostpath.HasVolumes}}
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), 8) - 1 {
		workers.Go(s.work)
	}
	s.work()
	workers.Wait()
}

type scanTask struct {
	dir  *Node
	path string // ends in "/"
	same bool
}

type scan struct {
	tree    *Tree
	now     int64
	mu      sync.Mutex
	wake    sync.Cond
	queue   []scanTask
	pending int
}

func (s *scan) work() {
	var found []scanTask
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.pending > 0 {
		if len(s.queue) == 0 {
			s.wake.Wait()
			continue
		}
		task := s.queue[len(s.queue)-1]
		s.queue = s.queue[:len(s.queue)-1]
		s.mu.Unlock()
		found = s.folder(task, found[:0])
		s.mu.Lock()
		s.queue = append(s.queue, found...)
		if s.pending += len(found) - 1; s.pending == 0 || len(found) > 1 {
			s.wake.Broadcast()
		}
	}
}

// folder checks the children of one folder, and adds the folders among them to found.
func (s *scan) folder(task scanTask, found []scanTask) []scanTask {
	dir := task.dir
	if dir.flags&listed != 0 {
		if task.same {
			dir.flags |= current
		} else if s.tree.list(dir, task.path) != nil {
			dir.flags &^= listed
			dir.bump(listing)
		}
	}
	at := openFolder(task.path, len(dir.children))
	defer at.close()
	for _, child := range dir.children {
		if child.flags&stamped == 0 {
			continue
		}
		if child.kind == Absent && (task.same || dir.flags&current != 0) {
			child.flags |= checked
			continue
		}
		was := child.kind
		st, err := at.lstat(child.name)
		same := child.take(st, err, s.now)
		// Folders such as /tmp move all the time, and say nothing by it.
		if !same && (was != Dir || child.kind != Dir) {
			s.tree.changed.Store(true)
		}
		if child.kind == Dir && (len(child.children) > 0 || child.flags&listed != 0) {
			found = append(found, scanTask{child, strings.TrimSuffix(below(task.path, child.name), "/") + "/", same})
		}
	}
	return found
}

// list reads the entries of a locked folder.
func (t *Tree) list(dir *Node, path string) error {
	folder, err := fsutil.Open(path, os.O_RDONLY|fsutil.OnlyFolder)
	if err != nil {
		return &os.PathError{Op: "list", Path: path, Err: errors.Unwrap(err)}
	}
	entries, err := folder.ReadDir(-1)
	folder.Close()
	if err != nil {
		return err
	}
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	old, merged := dir.children, make([]*Node, 0, len(entries)+1)
	keep := func(child *Node, kind Kind) {
		child.mu.Lock()
		if child.kind != kind && child.flags&assumed == 0 {
			child.become(kind)
			child.flags = 0
		}
		child.mu.Unlock()
		merged = append(merged, child)
	}
	for _, entry := range entries {
		for len(old) > 0 && old[0].name < entry.Name() {
			keep(old[0], Absent)
			old = old[1:]
		}
		if len(old) > 0 && old[0].name == entry.Name() {
			keep(old[0], KindOf(entry.Type()))
			old = old[1:]
		} else {
			merged = append(merged, &Node{name: entry.Name(), parent: dir, kind: KindOf(entry.Type())})
			if dir.flags&listed != 0 {
				dir.bump(listing)
			}
		}
	}
	for _, child := range old {
		keep(child, Absent)
	}
	dir.children = merged
	dir.flags |= listed | current
	if dir.flags&trusted != 0 {
		t.changed.Store(true)
	}
	return nil
}
