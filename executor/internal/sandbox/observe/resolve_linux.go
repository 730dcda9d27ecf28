package observe

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/isolate"
	"github.com/tq/tq/executor/internal/sandbox/kernel"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/paths"
)

// maxBeyond bounds the length of an Access's Beyond.
const maxBeyond = 8

// A recorder turns one command's file operations into an access.Trace. It follows each path name
// by name, as the kernel is about to, and notes what was there before the command changed it.
type recorder struct {
	starting  bool // the next program is this one
	keepSaves bool
	refusal   unix.Errno // if set, the current call must fail with it

	view         *isolate.View
	interpreters interpreterCache
	logs         []string // the files behind the command's output
	fd           int      // the command's root folder
	top          *node
	accesses     []*access.Access
	lineage      *lineage
	actor        *actor        // makes the current call
	writers      *writeCounter // nil until it changes the workspace in place
	replayer     *replayer     // nil until the command starts
	tid          int           // makes the current call
	quiet        bool          // uses are not recorded
	incomplete   string
	linkBuffer   [unix.PathMax]byte
}

// newRecorder starts to record in the file tree of the calling thread. Any thread may use the result.
func newRecorder(view *isolate.View, interpreters interpreterCache, logs ...*os.File) (*recorder, error) {
	fd, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	view.Zones["/proc"], view.Zones["/sys"], view.Zones["/dev"] = isolate.ZoneProc, isolate.ZoneSystem, isolate.ZoneSystem
	r := &recorder{view: view, interpreters: interpreters, fd: fd, top: &node{path: "/", zone: view.Zones["/"]}}
	r.lineage = newLineage()
	r.enter(0)
	for _, log := range logs {
		path, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(int(log.Fd())))
		r.logs = append(r.logs, path)
	}
	r.top.now, _ = r.lstat(r.top)
	r.top.was, r.top.parent = r.top.now, r.top
	return r, nil
}

// enter says that the uses which follow are those of the thread tid, or of none if it is 0.
func (r *recorder) enter(tid int) { r.actor, r.tid = r.lineage.actorOf(tid), tid }

// quietly lets do look at paths without that counting as the command's use.
func (r *recorder) quietly(do func()) {
	r.quiet = true
	do()
	r.quiet = false
}

// markIncomplete says that the trace may lack something. The first reason is kept.
func (r *recorder) markIncomplete(reason string) { r.incomplete = cmp.Or(r.incomplete, reason) }

// note records a use of n, which may be nil. Reading what the command wrote itself is no dependency.
func (r *recorder) note(n *node, ops access.Op) {
	if n == nil || r.quiet {
		return
	}
	if r.replayer != nil {
		r.replayer.used(r, r.tid, n, ops)
	}
	if n.zone >= isolate.ZonePrivate {
		return
	}
	if n.changed {
		ops &^= access.Depends
	}
	if ops != 0 {
		r.accessOf(n).Ops |= ops
		r.actor.uses[n.access] |= ops
	}
}

func (r *recorder) accessOf(n *node) *access.Access {
	if n.access == nil {
		was := n.was
		n.access = &access.Access{Path: n.path, Exists: was.exists, Mode: was.mode, Size: was.size, ChangeTime: was.ctime, Inode: was.inode, Target: was.target}
		r.accesses = append(r.accesses, n.access)
	}
	return n.access
}

func (r *recorder) markUnstable(n *node) {
	if n.zone == isolate.ZoneWorkspace {
		r.accessOf(n).Unstable = true
	}
}

// lstat checks a node on disk. If that fails where the command's own call would not, the trace is incomplete.
func (r *recorder) lstat(n *node) (s state, ok bool) {
	var st unix.Stat_t
	err := unix.Fstatat(r.fd, n.fromRoot(), &st, unix.AT_SYMLINK_NOFOLLOW)
	if err == nil {
		s = state{exists: true, mode: fileMode(st.Mode), size: st.Size, ctime: st.Ctim.Nano(), inode: st.Ino}
		if s.isLink() {
			s.target, err = r.readlink(r.fd, n.fromRoot())
		}
	}
	switch {
	case err == nil:
		return s, true
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.EINVAL):
		return state{}, true
	case errors.Is(err, unix.EACCES), errors.Is(err, unix.ENAMETOOLONG) && len(n.path) < unix.PathMax:
	default:
		r.markIncomplete("cannot look at " + n.path + ": " + err.Error())
	}
	return state{}, false
}

func (r *recorder) readlink(dirFD int, path string) (string, error) {
	n, err := unix.Readlinkat(dirFD, path, r.linkBuffer[:])
	return string(r.linkBuffer[:max(n, 0)]), err
}

// child returns the node for a name in dir, up to date, or nil if it cannot be checked.
// last says that the name ends the path.
func (r *recorder) child(dir *node, name string, last bool) *node {
	n := dir.children[name]
	if n == nil {
		return r.discover(dir, name)
	}
	// To save an lstat, some paths are trusted to stay as they were unless the command changes them.
	stable := n.zone == isolate.ZoneHost || n.zone == isolate.ZoneProc || n.now.isDir() && (!last || n.zone != isolate.ZoneWorkspace)
	if stable && !n.touched {
		return n
	}
	now, ok := r.lstat(n)
	if !ok {
		return nil
	}
	n.now, n.awaited = now, n.awaited && !now.exists
	if !n.changed && !now.same(n.was) {
		if n.touched {
			n.changed = true
		} else {
			r.markUnstable(n)
		}
	}
	return n
}

func (r *recorder) discover(dir *node, name string) *node {
	n := &node{path: paths.Join(dir.path, name), parent: dir, zone: dir.zone}
	if z, begins := r.view.Zones[n.path]; begins {
		n.zone = z
	}
	var ok bool
	if n.zone == isolate.ZoneProc { // only the links matter here, as they lead back to other zones
		n.now = state{exists: true, mode: fs.ModeDir}
		if name == "cwd" || name == "root" || name == "exe" || strings.HasSuffix(dir.path, "/fd") {
			n.now.mode = fs.ModeSymlink
		}
	} else if n.now, ok = r.lstat(n); !ok {
		return nil
	}
	switch {
	case dir.movedIn:
		n.touched, n.changed, n.movedIn = true, true, true
	case dir.changed && n.now.exists: // someone else put it in a folder that the command made
		n.was = n.now
		r.markUnstable(n)
	case dir.changed || dir.awaited:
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

// resolve follows a path as the thread tid would from its descriptor dirFD, and records the
// folders and links on the way. An empty name stands for dirFD itself. It returns nil if the
// way ends before the last name.
func (r *recorder) resolve(tid, dirFD int, name string, follow bool) *node {
	if strings.HasPrefix(name, "/") {
		return r.find(tid, name, follow)
	}
	link := "cwd"
	if dirFD != unix.AT_FDCWD {
		link = "fd/" + strconv.Itoa(dirFD)
	}
	switch base := r.procLinkTarget(kernel.ProcPath(tid, link)); {
	case base == "":
		return nil
	case name == "":
		return r.find(tid, base, false)
	default:
		return r.find(tid, base+"/"+name, follow)
	}
}

// resolveInRoot is resolve with dirFD as the root, which the path cannot leave.
func (r *recorder) resolveInRoot(tid, dirFD int, name string, follow bool) *node {
	if top := r.resolve(tid, dirFD, "", false); top != nil {
		return r.walk(tid, top, name, follow)
	}
	return nil
}

func (r *recorder) find(tid int, path string, follow bool) *node {
	return r.walk(tid, r.top, path, follow)
}

// walk resolves path with top as the root, and records the folders and links on the way.
func (r *recorder) walk(tid int, top *node, path string, follow bool) *node {
	for at, links := top, 0; ; {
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
		n := r.child(at, name, last)
		if n == nil || last && (!n.now.isLink() || !follow && !slash) {
			return n
		}
		r.note(n, access.Traverse)
		switch {
		case n.now.isDir() || n.awaited:
			at = n
		case n.now.isLink():
			target := n.now.target
			if n.zone == isolate.ZoneProc {
				target = r.procLinkTarget(ownProcPath(tid, n.path))
				if name != "exe" && name != "cwd" && r.replayer != nil {
					r.replayer.recordings[tid].namedDescriptor(name)
				}
			}
			links++
			if links > kernel.MaxLinks || target == "" {
				return nil
			}
			if slash {
				target += "/"
			}
			path = target + path
		default:
			if a := n.access; a != nil && !r.quiet && !a.Exists && !n.changed && len(a.Beyond) < maxBeyond && !slices.Contains(a.Beyond, path) {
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
			return kernel.ProcPath(tid, rest)
		}
	}
	return path
}

// procLinkTarget returns the path behind one of the links in /proc, or "" if it leads to
// nothing in the tree: a pipe, a deleted file, the command's log.
func (r *recorder) procLinkTarget(link string) string {
	path, err := r.readlink(unix.AT_FDCWD, link)
	if err != nil && !errors.Is(err, os.ErrNotExist) && !errors.Is(err, unix.ESRCH) {
		r.markIncomplete("cannot tell which file a process has open: " + link + ": " + err.Error())
	}
	if !strings.HasPrefix(path, "/") || slices.Contains(r.logs, path) {
		return ""
	}
	if strings.HasSuffix(path, " (deleted)") && unix.Fstatat(r.fd, path[1:], new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW) != nil {
		return ""
	}
	return path
}
