package observe

import "golang.org/x/sys/unix"

const (
	nativeArch = unix.AUDIT_ARCH_X86_64
	canRestart = true // restartInterrupted works, so calls can go to the listener
)

// The kernel's internal results for an interrupted call, which it turns into EINTR or a restart.
const (
	restartIfAsked     = -512 // ERESTARTSYS
	restartAlways      = -513 // ERESTARTNOINTR
	restartIfNoHandler = -514 // ERESTARTNOHAND
)

// restartInterrupted runs just before a signal is delivered. If the thread's call would fail with
// an EINTR that only the observer has caused, it makes the kernel restart the call instead.
func restartInterrupted(tid int, waitedForListener func(tid int, number uint64, args [6]uint64) bool) {
	var regs unix.PtraceRegs
	if unix.PtraceGetRegs(tid, &regs) != nil {
		return
	}
	result, args := int64(regs.Rax), [6]uint64{regs.Rdi, regs.Rsi, regs.Rdx, regs.R10, regs.R8, regs.R9}
	switch {
	case result == restartIfAsked && waitedForListener(tid, regs.Orig_rax, args):
		result = restartAlways
	case result == -int64(unix.EINTR) && wakesForAnySignal(regs.Orig_rax):
		// A traced thread is woken even by a signal that it ignores.
		result = restartIfNoHandler
	default:
		return
	}
	regs.Rax = uint64(result)
	_ = unix.PtraceSetRegs(tid, &regs)
}

// wakesForAnySignal lists the calls that signal(7) says are never restarted, and
// that have done nothing when they fail with EINTR.
func wakesForAnySignal(number uint64) bool {
	switch number {
	case unix.SYS_EPOLL_WAIT, unix.SYS_EPOLL_PWAIT, unix.SYS_EPOLL_PWAIT2, unix.SYS_RT_SIGTIMEDWAIT,
		unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_IO_GETEVENTS,
		unix.SYS_ACCEPT, unix.SYS_ACCEPT4, unix.SYS_READ, unix.SYS_READV, unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_RECVMMSG,
		unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_SENDTO, unix.SYS_SENDMSG:
		return true
	}
	return false
}

// skipCall makes a stopped call return without running.
func skipCall(tid int, errno unix.Errno) {
	var regs unix.PtraceRegs
	if unix.PtraceGetRegs(tid, &regs) == nil {
		regs.Orig_rax, regs.Rax = ^uint64(0), -uint64(errno)
		_ = unix.PtraceSetRegs(tid, &regs)
	}
}

// exitAtOnce overwrites the first instructions of a program that has just been loaded with exit(0).
// If that fails the program runs, and makes its files again.
func exitAtOnce(pid int) {
	var regs unix.PtraceRegs
	if unix.PtraceGetRegs(pid, &regs) == nil {
		_, _ = unix.PtracePokeText(pid, uintptr(regs.Rip), []byte{
			0x31, 0xff, // xor edi, edi
			0x6a, unix.SYS_EXIT, 0x58, // push, and pop rax
			0x0f, 0x05, // syscall
			0xf4, // hlt, to fill the word
		})
	}
}

// addLegacyRules covers the calls that newer architectures do not have.
func addLegacyRules(t *table) {
	secondLink := pathArg{none, 1, none, false}
	t.on(func(c *call) { onOpen(c, plainPath, int(c.args[1])) }, unix.SYS_OPEN)
	t.on(func(c *call) { onOpen(c, plainPath, unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC) }, unix.SYS_CREAT)
	t.on(func(c *call) { onOpen(c, plainPath, unix.O_RDONLY) }, unix.SYS_USELIB)
	t.on(lists, unix.SYS_GETDENTS)
	t.on(onExit, unix.SYS_EXIT_GROUP) // for replayable calls, which need the listener
	t.on(stats(plainPath), unix.SYS_STAT, unix.SYS_ACCESS)
	t.on(stats(plainLink), unix.SYS_LSTAT, unix.SYS_READLINK)
	t.on(makesFolder(plainLink), unix.SYS_MKDIR)
	t.on(makes(plainLink), unix.SYS_MKNOD)
	t.on(makes(secondLink), unix.SYS_SYMLINK)
	t.on(links(plainLink, secondLink), unix.SYS_LINK)
	t.on(renames(plainLink, secondLink, none), unix.SYS_RENAME)
	t.on(func(c *call) { c.files.remove(c.path(plainLink), false) }, unix.SYS_UNLINK)
	t.on(func(c *call) { c.files.remove(c.path(plainLink), true) }, unix.SYS_RMDIR)
	t.on(alters(plainPath), unix.SYS_CHMOD, unix.SYS_CHOWN, unix.SYS_UTIME, unix.SYS_UTIMES)
	t.on(alters(plainLink), unix.SYS_LCHOWN)
	t.on(alters(pathAt), unix.SYS_FUTIMESAT)
}
