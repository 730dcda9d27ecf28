package observe

import (
	"sync"

	"golang.org/x/sys/unix"
)

// gateFD holds a command's standard input. A new child copies it to 0 just before it executes
// its program. The filter stops that call, "the gate", so that the tracer can attach in time.
const gateFD = 237

var rules = sync.OnceValue(func() *table {
	t := &table{}
	addLegacyRules(t)
	t.on(func(c *call) { onOpen(c, pathAt, int(c.args[2])) }, unix.SYS_OPENAT)
	t.on(onOpenat2, unix.SYS_OPENAT2)
	t.on(executes(plainPath), unix.SYS_EXECVE)
	t.on(executes(flagsAt(4)), unix.SYS_EXECVEAT)
	t.on(lists, unix.SYS_GETDENTS64)

	t.on(stats(plainPath), unix.SYS_CHDIR, unix.SYS_STATFS, unix.SYS_GETXATTR, unix.SYS_LISTXATTR)
	t.on(stats(plainLink), unix.SYS_LGETXATTR, unix.SYS_LLISTXATTR)
	t.on(stats(pathAt), unix.SYS_FACCESSAT)
	t.on(stats(linkAt), unix.SYS_READLINKAT)
	t.on(stats(flagsAt(2)), unix.SYS_STATX, unix.SYS_GETXATTRAT, unix.SYS_LISTXATTRAT)
	t.on(stats(flagsAt(3)), unix.SYS_NEWFSTATAT, unix.SYS_FACCESSAT2)
	t.on(stats(flagsAt(4)), unix.SYS_FILE_GETATTR)
	t.on(stats(pathArg{0, 1, 4, false}), unix.SYS_NAME_TO_HANDLE_AT)
	t.on(stats(pathArg{none, 1, none, true}), unix.SYS_INOTIFY_ADD_WATCH)
	t.on(stats(pathArg{3, 4, none, true}), unix.SYS_FANOTIFY_MARK)

	t.on(makesFolder(linkAt), unix.SYS_MKDIRAT)
	t.on(makes(linkAt), unix.SYS_MKNODAT)
	t.on(makes(pathArg{1, 2, none, false}), unix.SYS_SYMLINKAT)
	t.on(links(pathArg{0, 1, 4, false}, pathArg{2, 3, none, false}), unix.SYS_LINKAT)
	t.on(renames(linkAt, pathArg{2, 3, none, false}, none), unix.SYS_RENAMEAT)
	t.on(renames(linkAt, pathArg{2, 3, none, false}, 4), unix.SYS_RENAMEAT2)
	t.on(func(c *call) { c.files.remove(c.path(linkAt), c.args[2]&unix.AT_REMOVEDIR != 0) }, unix.SYS_UNLINKAT)

	t.on(alters(plainPath), unix.SYS_TRUNCATE, unix.SYS_SETXATTR, unix.SYS_REMOVEXATTR)
	t.on(alters(plainLink), unix.SYS_LSETXATTR, unix.SYS_LREMOVEXATTR)
	t.on(alters(descriptor), unix.SYS_FCHMOD, unix.SYS_FCHOWN, unix.SYS_FSETXATTR, unix.SYS_FREMOVEXATTR)
	t.on(alters(pathAt), unix.SYS_FCHMODAT)
	t.on(alters(flagsAt(2)), unix.SYS_SETXATTRAT, unix.SYS_REMOVEXATTRAT)
	t.on(alters(flagsAt(3)), unix.SYS_FCHMODAT2, unix.SYS_UTIMENSAT)
	t.on(alters(flagsAt(4)), unix.SYS_FCHOWNAT, unix.SYS_FILE_SETATTR)

	t.on(onBind, unix.SYS_BIND)
	t[unix.SYS_SOCKET] = rule{handle: func(c *call) { c.network.used = true }, when: argIsNot(0, unix.AF_UNIX)}
	t[unix.SYS_LISTEN] = rule{handle: ownsSocket, route: routeGuard}
	t[unix.SYS_CONNECT] = rule{handle: contacts(1, 2), route: routeTracer}
	t[unix.SYS_SENDTO] = rule{handle: contacts(4, 5), route: routeTracer, when: argIsNot(5, 0)}
	t[unix.SYS_SENDMSG] = rule{handle: func(c *call) { onMessages(c, 1) }, route: routeGuard}
	t[unix.SYS_SENDMMSG] = rule{handle: func(c *call) { onMessages(c, int(uint32(c.args[2]))) }, route: routeGuard}

	t.on(escapes("changed its view of the file system"), unix.SYS_CHROOT, unix.SYS_PIVOT_ROOT, unix.SYS_SETNS,
		unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_MOVE_MOUNT, unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR, unix.SYS_FSMOUNT,
		unix.SYS_FSCONFIG, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR)
	t.on(escapes("gave the kernel a file for swap, quotas or accounting"), unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_QUOTACTL, unix.SYS_ACCT)
	t.on(escapes("opened a file by its handle"), unix.SYS_OPEN_BY_HANDLE_AT)
	t[unix.SYS_IO_URING_SETUP] = rule{route: routeMissing} // a ring opens files without system calls

	t[unix.SYS_PTRACE] = rule{handle: onPtrace, route: routeListener}
	// LeakSanitizer starts its tracer so. The child's calls fail if they need our tracer, and it may never reach ptrace.
	t[unix.SYS_CLONE] = rule{handle: onPtrace, route: routeTracer, when: argHas(0, unix.CLONE_UNTRACED)}
	t[unix.SYS_SECCOMP] = rule{handle: onNewListener, when: argHas(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)}
	t[unix.SYS_DUP3] = rule{handle: func(*call) {}, route: routeListener, when: argIs(0, gateFD)}
	return t
})

// ruleFor returns a call's rule, which has no handler if the filter does not stop it.
func ruleFor(number uint64) rule {
	if number > newestCall {
		return rule{}
	}
	return rules()[number]
}
