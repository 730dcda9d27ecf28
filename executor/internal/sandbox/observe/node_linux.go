package observe

import (
	"cmp"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/isolate"
	"github.com/tq/tq/internal/access"
)

// A state is what one lstat of a path found. It is zero if nothing was there.
type state struct {
	exists bool
	mode   fs.FileMode
	size   int64
	ctime  int64
	inode  uint64
	target string
}

func (s state) isDir() bool  { return s.mode.IsDir() }
func (s state) isLink() bool { return s.mode&fs.ModeSymlink != 0 }
func (s state) isFile() bool { return s.exists && s.mode.IsRegular() }

// same treats any two folders as equal, because their entries are compared as paths of their own.
func (s state) same(other state) bool { return s == other || s.isDir() && other.isDir() }

// A node is a path that the command has used.
//
// The recorder hears of a call before it runs, and never learns whether it succeeded.
// So a write only marks a node as touched, and from then on each use checks it again.
type node struct {
	path     string
	zone     isolate.Zone
	parent   *node
	children map[string]*node
	was, now state          // before the command, and at the last check
	access   *access.Access // nil until a use is recorded
	writes   *writeCount    // nil unless it is watched for other writers
	listed   int64          // the folder's ctime when it was last listed

	touched bool // the command may have changed it
	changed bool // it did, so it can no longer see what was there before
	awaited bool // the command has asked to make it as a folder, which has not been seen yet
	movedIn bool // a folder may have been renamed to here, with entries that have no nodes
}

func (n *node) fromRoot() string { return cmp.Or(n.path[1:], ".") }

// fileTypes is indexed by the type bits of a mode.
var fileTypes = [16]fs.FileMode{
	unix.DT_DIR: fs.ModeDir, unix.DT_LNK: fs.ModeSymlink, unix.DT_FIFO: fs.ModeNamedPipe, unix.DT_SOCK: fs.ModeSocket,
	unix.DT_BLK: fs.ModeDevice, unix.DT_CHR: fs.ModeDevice | fs.ModeCharDevice,
}

func fileMode(mode uint32) fs.FileMode {
	m := fs.FileMode(mode&0o777) | fileTypes[mode&unix.S_IFMT>>12]
	for i, bit := range [...]fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if mode&(unix.S_ISVTX<<i) != 0 {
			m |= bit
		}
	}
	return m
}
