package sandbox

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/internal/access"
)

// A zone says how the paths in a part of the tree are treated.
type zone uint8

const (
	zoneHost      zone = iota // read-only
	zoneWorkspace             // watched for changes by others
	zoneShared                // writable, and other commands may write there too
	zonePrivate               // from here on, not recorded
	zoneSystem                // /dev and /sys
	zoneProc
)

func (z zone) recorded() bool { return z < zonePrivate }

// A state is what one look at a path found. It is zero if nothing was there.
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

// same takes any two folders for the same: their entries are paths of their own.
func (s state) same(other state) bool { return s == other || s.isDir() && other.isDir() }

// A node is a path that the command has used.
//
// The observer hears of a call before it happens, and never of its outcome. So a
// write only marks a node as touched, and from then on each use looks again.
type node struct {
	path     string
	parent   *node
	children map[string]*node
	zone     zone
	was, now state
	access   *access.Access
	listed   int64 // the folder's ctime when it was last listed

	touched bool // the command may have changed it
	changed bool // it has: what was there is out of reach
	grafted bool // a folder may have been renamed to here, with entries that have no nodes
}

// A tree follows paths as the command's processes would, and records each use.
type tree struct {
	view      *view
	inPlace   bool
	programs  programCache
	fd        int // the command's root
	top       *node
	accesses  []*access.Access
	logs      []string // the files behind the command's output
	lack      func(reason string)
	linkSpace [unix.PathMax]byte
}

// open takes the calling thread's view.
func (t *tree) open() (err error) {
	t.top = &node{path: "/", zone: t.view.zones["/"]}
	t.top.parent = t.top
	for path, z := range map[string]zone{"/proc": zoneProc, "/sys": zoneSystem, "/dev": zoneSystem} {
		t.view.zones[path] = z
	}
	if t.fd, err = unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
		t.top.now, _ = t.lstat(t.top)
		t.top.was = t.top.now
	}
	return err
}

func (n *node) fromRoot() string { return cmp.Or(n.path[1:], ".") }

// lstat fails only where the command's own call will, or else says what it lacks.
func (t *tree) lstat(n *node) (s state, ok bool) {
	var st unix.Stat_t
	err := unix.Fstatat(t.fd, n.fromRoot(), &st, unix.AT_SYMLINK_NOFOLLOW)
	if err == nil {
		s = state{exists: true, mode: fileMode(st.Mode), size: st.Size, ctime: st.Ctim.Nano(), inode: st.Ino}
		if s.isLink() {
			s.target, err = t.readlink(t.fd, n.fromRoot())
		}
	}
	switch {
	case err == nil:
		return s, true
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.EINVAL):
		return state{}, true
	case errors.Is(err, unix.EACCES), errors.Is(err, unix.ENAMETOOLONG) && len(n.path) < unix.PathMax:
	default:
		t.lack("cannot look at " + n.path + ": " + err.Error())
	}
	return state{}, false
}

func (t *tree) readlink(dirFD int, path string) (string, error) {
	n, err := unix.Readlinkat(dirFD, path, t.linkSpace[:])
	return string(t.linkSpace[:max(n, 0)]), err
}

func fileMode(mode uint32) fs.FileMode {
	m := fs.FileMode(mode & 0o777)
	switch mode & unix.S_IFMT {
	case unix.S_IFDIR:
		m |= fs.ModeDir
	case unix.S_IFLNK:
		m |= fs.ModeSymlink
	case unix.S_IFIFO:
		m |= fs.ModeNamedPipe
	case unix.S_IFSOCK:
		m |= fs.ModeSocket
	case unix.S_IFBLK:
		m |= fs.ModeDevice
	case unix.S_IFCHR:
		m |= fs.ModeDevice | fs.ModeCharDevice
	}
	for i, bit := range [...]fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if mode&(unix.S_ISVTX<<i) != 0 {
			m |= bit
		}
	}
	return m
}

// child returns the node for a name in dir, up to date, or nil if it is out of reach.
func (t *tree) child(dir *node, name string, last bool) *node {
	n := dir.children[name]
	if n == nil {
		return t.discover(dir, name)
	}
	settled := n.zone == zoneHost || n.zone == zoneProc || n.now.isDir() && (!last || n.zone != zoneWorkspace)
	if settled && !n.touched {
		return n
	}
	now, ok := t.lstat(n)
	if !ok {
		return nil
	}
	n.now = now
	if !n.changed && !now.same(n.was) {
		if n.touched {
			n.changed = true
		} else {
			t.unsettle(n)
		}
	}
	return n
}

func (t *tree) discover(dir *node, name string) *node {
	n := &node{path: strings.TrimSuffix(dir.path, "/") + "/" + name, parent: dir, zone: dir.zone}
	if z, begins := t.view.zones[n.path]; begins {
		n.zone = z
	}
	var ok bool
	if n.zone == zoneProc {
		n.now = state{exists: true, mode: fs.ModeDir}
		if name == "cwd" || name == "root" || name == "exe" || strings.HasSuffix(dir.path, "/fd") {
			n.now.mode = fs.ModeSymlink
		}
	} else if n.now, ok = t.lstat(n); !ok {
		return nil
	}
	switch {
	case dir.grafted:
		n.touched, n.changed, n.grafted = true, true, true
	case dir.changed && n.now.exists: // in a folder of the command's making, yet not its work
		n.was = n.now
		t.unsettle(n)
	case dir.changed:
		n.touched, n.changed = true, true
	default:
		n.was = n.now
	}
	if dir.children == nil {
		dir.children = map[string]*node{}
	}
	dir.children[n.path[len(n.path)-len(name):]] = n
	return n
}

// find resolves an absolute path for the thread tid. It returns nil if the way
// ends before the last name.
func (t *tree) find(tid int, path string, follow bool) *node {
	return t.walk(tid, t.top, t.top, path, follow)
}

// walk resolves path from the folder at, with top as the root, and records the way.
func (t *tree) walk(tid int, top, at *node, path string, follow bool) *node {
	for links := 0; ; {
		if strings.HasPrefix(path, "/") {
			at = top
		}
		name, rest, slash := strings.Cut(strings.TrimLeft(path, "/"), "/")
		path = strings.TrimLeft(rest, "/")
		switch name {
		case "":
			return at
		case ".":
			continue
		case "..":
			if at != top {
				at = at.parent
			}
			continue
		}
		last := path == ""
		n := t.child(at, name, last)
		if n == nil || last && (!n.now.isLink() || !follow && !slash) {
			return n
		}
		t.note(n, access.Traverse)
		switch {
		case n.now.isDir():
			at = n
		case n.now.isLink():
			target := n.now.target
			if n.zone == zoneProc {
				target = t.openFile(ownProcPath(tid, n.path))
			}
			if links++; links > maxLinks || target == "" {
				return nil
			}
			if slash {
				target += "/"
			}
			path = target + path
		default:
			if a := n.access; a != nil && !a.Exists && !n.changed && len(a.Beyond) < maxBeyond && !slices.Contains(a.Beyond, path) {
				a.Beyond = append(a.Beyond, path)
			}
			return nil
		}
	}
}

// ownProcPath spells out what /proc/self means to the thread tid.
func ownProcPath(tid int, path string) string {
	for _, self := range [...]string{"/proc/self/", "/proc/thread-self/"} {
		if rest, ok := strings.CutPrefix(path, self); ok {
			return "/proc/" + strconv.Itoa(tid) + "/" + rest
		}
	}
	return path
}

// openFile returns the path behind one of the links in /proc, or "" if it leads to
// nothing in the tree: a pipe, a deleted file, the command's log.
func (t *tree) openFile(link string) string {
	path, err := t.readlink(unix.AT_FDCWD, link)
	if err != nil && !errors.Is(err, os.ErrNotExist) && !errors.Is(err, unix.ESRCH) {
		t.lack("cannot tell which file a process has open: " + link + ": " + err.Error())
	}
	if !strings.HasPrefix(path, "/") || slices.Contains(t.logs, path) {
		return ""
	}
	if strings.HasSuffix(path, " (deleted)") && unix.Fstatat(t.fd, path[1:], new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW) != nil {
		return ""
	}
	return path
}
