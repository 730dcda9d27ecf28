package sandbox

import (
	"encoding/binary"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/internal/access"
)

// A route is how a call reaches the observer.
type route uint8

const (
	routeQuickest route = iota
	routeListener       // also from a thread that is not traced
	routeTracer         // it may block, and a signal must then interrupt it as ever
	routeGuard          // the tracer, and only where the observer guards the network
	routeMissing        // not at all: it fails with ENOSYS
)

// A rule says what one system call means.
type rule struct {
	number int
	handle func(c *call)
	route  route
	when   condition
}

// In place of the position of an argument that a call does not have.
const none = -1

// A pathArg is where a call has a path: the positions of the folder's descriptor,
// of the string and of AT_ flags, and whether it follows a last link without those.
type pathArg struct {
	dir, name, flags int
	follow           bool
}

var (
	plainPath  = pathArg{none, 0, none, true}
	plainLink  = pathArg{none, 0, none, false}
	pathAt     = pathArg{0, 1, none, true}
	linkAt     = pathArg{0, 1, none, false}
	descriptor = pathArg{0, none, none, true}
)

func flagsAt(position int) pathArg { return pathArg{0, 1, position, true} }

func stats(p pathArg) func(*call)  { return func(c *call) { c.files.note(c.asked(p), access.Stat) } }
func alters(p pathArg) func(*call) { return func(c *call) { c.files.altered(c.path(p)) } }
func makes(p pathArg) func(*call)  { return func(c *call) { c.files.created(c.path(p)) } }
func lists(c *call)                { c.files.listed(c.path(descriptor)) }

func links(from, to pathArg) func(*call) {
	return func(c *call) {
		c.files.linked(c.path(from))
		c.files.created(c.path(to))
	}
}

func renames(from, to pathArg, flags int) func(*call) {
	return func(c *call) { c.files.renamed(c.path(from), c.path(to), c.flags(flags)) }
}

func escapes(what string) func(*call) {
	return func(c *call) { c.lack(c.program() + " " + what) }
}

func conflicts(what string) func(*call) {
	return func(c *call) { c.conflict(c.program() + " " + what) }
}

var rules = sync.OnceValue(func() []rule {
	remounts := escapes("changed its view of the file system")
	return append(legacyRules(), []rule{
		{number: unix.SYS_OPENAT, handle: func(c *call) { c.open(pathAt, int(c.args[2])) }},
		{number: unix.SYS_OPENAT2, handle: (*call).openHow},
		{number: unix.SYS_EXECVE, handle: func(c *call) { c.execute(plainPath) }},
		{number: unix.SYS_EXECVEAT, handle: func(c *call) { c.execute(flagsAt(4)) }},
		{number: unix.SYS_GETDENTS64, handle: lists},

		{number: unix.SYS_NEWFSTATAT, handle: stats(flagsAt(3))},
		{number: unix.SYS_STATX, handle: stats(flagsAt(2))},
		{number: unix.SYS_FACCESSAT, handle: stats(pathAt)},
		{number: unix.SYS_FACCESSAT2, handle: stats(flagsAt(3))},
		{number: unix.SYS_READLINKAT, handle: stats(linkAt)},
		{number: unix.SYS_CHDIR, handle: stats(plainPath)},
		{number: unix.SYS_STATFS, handle: stats(plainPath)},
		{number: unix.SYS_GETXATTR, handle: stats(plainPath)},
		{number: unix.SYS_LGETXATTR, handle: stats(plainLink)},
		{number: unix.SYS_LISTXATTR, handle: stats(plainPath)},
		{number: unix.SYS_LLISTXATTR, handle: stats(plainLink)},
		{number: unix.SYS_GETXATTRAT, handle: stats(flagsAt(2))},
		{number: unix.SYS_LISTXATTRAT, handle: stats(flagsAt(2))},
		{number: unix.SYS_FILE_GETATTR, handle: stats(flagsAt(4))},
		{number: unix.SYS_NAME_TO_HANDLE_AT, handle: stats(pathArg{0, 1, 4, false})},
		{number: unix.SYS_INOTIFY_ADD_WATCH, handle: stats(pathArg{none, 1, none, true})},

		{number: unix.SYS_MKDIRAT, handle: makes(linkAt)},
		{number: unix.SYS_MKNODAT, handle: makes(linkAt)},
		{number: unix.SYS_SYMLINKAT, handle: makes(pathArg{1, 2, none, false})},
		{number: unix.SYS_LINKAT, handle: links(pathArg{0, 1, 4, false}, pathArg{2, 3, none, false})},
		{number: unix.SYS_RENAMEAT, handle: renames(linkAt, pathArg{2, 3, none, false}, none)},
		{number: unix.SYS_RENAMEAT2, handle: renames(linkAt, pathArg{2, 3, none, false}, 4)},
		{number: unix.SYS_UNLINKAT, handle: func(c *call) { c.files.removed(c.path(linkAt), c.args[2]&unix.AT_REMOVEDIR != 0) }},

		{number: unix.SYS_TRUNCATE, handle: alters(plainPath)},
		{number: unix.SYS_FCHMOD, handle: alters(descriptor)},
		{number: unix.SYS_FCHMODAT, handle: alters(pathAt)},
		{number: unix.SYS_FCHMODAT2, handle: alters(flagsAt(3))},
		{number: unix.SYS_FCHOWN, handle: alters(descriptor)},
		{number: unix.SYS_FCHOWNAT, handle: alters(flagsAt(4))},
		{number: unix.SYS_UTIMENSAT, handle: alters(flagsAt(3))},
		{number: unix.SYS_SETXATTR, handle: alters(plainPath)},
		{number: unix.SYS_LSETXATTR, handle: alters(plainLink)},
		{number: unix.SYS_FSETXATTR, handle: alters(descriptor)},
		{number: unix.SYS_SETXATTRAT, handle: alters(flagsAt(2))},
		{number: unix.SYS_REMOVEXATTR, handle: alters(plainPath)},
		{number: unix.SYS_LREMOVEXATTR, handle: alters(plainLink)},
		{number: unix.SYS_FREMOVEXATTR, handle: alters(descriptor)},
		{number: unix.SYS_REMOVEXATTRAT, handle: alters(flagsAt(2))},
		{number: unix.SYS_FILE_SETATTR, handle: alters(flagsAt(4))},

		{number: unix.SYS_SOCKET, handle: func(c *call) { c.usedNetwork = true }, when: argIsNot(0, unix.AF_UNIX)},
		{number: unix.SYS_BIND, handle: (*call).bind},
		{number: unix.SYS_CONNECT, handle: (*call).connect, route: routeTracer},
		{number: unix.SYS_SENDTO, handle: (*call).sendTo, route: routeTracer, when: argIsNot(5, 0)},
		{number: unix.SYS_SENDMSG, handle: func(c *call) { c.sendMessages(1) }, route: routeGuard},
		{number: unix.SYS_SENDMMSG, handle: func(c *call) { c.sendMessages(int(uint32(c.args[2]))) }, route: routeGuard},

		{number: unix.SYS_CHROOT, handle: remounts},
		{number: unix.SYS_PIVOT_ROOT, handle: remounts},
		{number: unix.SYS_MOUNT, handle: remounts},
		{number: unix.SYS_UMOUNT2, handle: remounts},
		{number: unix.SYS_MOVE_MOUNT, handle: remounts},
		{number: unix.SYS_OPEN_TREE, handle: remounts},
		{number: unix.SYS_OPEN_TREE_ATTR, handle: remounts},
		{number: unix.SYS_FSMOUNT, handle: remounts},
		{number: unix.SYS_SETNS, handle: remounts},
		{number: unix.SYS_OPEN_BY_HANDLE_AT, handle: escapes("opened a file by its handle")},
		{number: unix.SYS_IO_URING_SETUP, route: routeMissing}, // its opens are not system calls

		{number: unix.SYS_PTRACE, handle: conflicts("uses ptrace"), route: routeListener},
		{number: unix.SYS_SECCOMP, handle: (*call).listen, when: argHas(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)},
		{number: unix.SYS_DUP3, handle: func(*call) {}, route: routeListener, when: argIs(0, gateFD)},
	}...)
})

var rulesByNumber = sync.OnceValue(func() *[newestCall + 1]rule {
	var table [newestCall + 1]rule
	for _, r := range rules() {
		table[r.number] = r
	}
	return &table
})

func followsOnOpen(flags int) bool {
	const exclusive = unix.O_CREAT | unix.O_EXCL
	return flags&unix.O_NOFOLLOW == 0 && flags&exclusive != exclusive
}

func (c *call) open(p pathArg, flags int) {
	p.follow = followsOnOpen(flags)
	n := c.path(p)
	c.files.opened(n, flags)
	if n == nil {
		return
	}
	if n.zone == zoneProc && flags&unix.O_ACCMODE != unix.O_RDONLY {
		c.usedNetwork = true // its settings are files there
	}
	if n.now.mode&fs.ModeNamedPipe != 0 && flags&(unix.O_NONBLOCK|unix.O_PATH|unix.O_RDWR) == 0 {
		c.blocking[c.tid] = c.args
	}
}

func (c *call) openHow() {
	var how [24]byte // flags, mode, resolve
	if c.read(c.args[2], how[:]) != len(how) {
		return
	}
	flags := int(binary.NativeEndian.Uint64(how[:]))
	c.rooted = binary.NativeEndian.Uint64(how[16:])&unix.RESOLVE_IN_ROOT != 0
	c.open(pathAt, flags)
}

func (c *call) execute(p pathArg) {
	n := c.path(p)
	c.files.executed(n, func(path string) *node { return c.resolve(unix.AT_FDCWD, path, true) })
	// In a user namespace the bit has no effect either way.
	if n != nil && n.now.mode&fs.ModeSetuid != 0 && c.files.inPlace && os.Geteuid() != 0 {
		c.conflict(n.path + " is set-user-id, which has no effect under a tracer")
	}
}

func (c *call) listen() {
	if c.args[2] != 0 { // without a filter it only asks whether the flag is known
		c.conflict(c.program() + " listens to system calls itself")
	}
}
