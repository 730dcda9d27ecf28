package sandbox

import "golang.org/x/sys/unix"

const (
	nativeArch = unix.AUDIT_ARCH_X86_64
	foreignBit = 1 << 30 // of the x32 calls
	canRestart = true    // keepCalm works, so calls can go to the listener
)

// Results that the kernel keeps to itself, and turns into EINTR or another try.
const (
	restartIfAsked     = -512 // ERESTARTSYS
	restartAlways      = -513 // ERESTARTNOINTR
	restartIfNoHandler = -514 // ERESTARTNOHAND
)

// keepCalm runs as a signal is about to be delivered, and takes back an EINTR that
// the thread would not have seen unobserved.
func (t *tracer) keepCalm(tid int) {
	var regs unix.PtraceRegs
	if unix.PtraceGetRegs(tid, &regs) != nil || regs.Orig_rax > newestCall {
		return
	}
	result := int64(regs.Rax)
	switch r := rulesByNumber()[regs.Orig_rax]; {
	case result == restartIfAsked && r.handle != nil && r.action(t.job.TraceAll) == unix.SECCOMP_RET_USER_NOTIF:
		// It was waiting for the listener, unless it had gone on to wait for a pipe.
		t.mu.Lock()
		args, blocks := t.blocking[tid]
		delete(t.blocking, tid)
		t.mu.Unlock()
		if blocks && args == [6]uint64{regs.Rdi, regs.Rsi, regs.Rdx, regs.R10, regs.R8, regs.R9} {
			return
		}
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

// refuse has a stopped call fail without running.
func refuse(tid int, errno unix.Errno) {
	var regs unix.PtraceRegs
	if unix.PtraceGetRegs(tid, &regs) == nil {
		regs.Orig_rax, regs.Rax = ^uint64(0), -uint64(errno)
		_ = unix.PtraceSetRegs(tid, &regs)
	}
}

// legacyRules covers the calls that newer architectures do without.
func legacyRules() []rule {
	secondLink := pathArg{none, 1, none, false}
	return []rule{
		{number: unix.SYS_OPEN, handle: func(c *call) { c.open(plainPath, int(c.args[1])) }},
		{number: unix.SYS_CREAT, handle: func(c *call) { c.open(plainPath, unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC) }},
		{number: unix.SYS_GETDENTS, handle: lists},
		{number: unix.SYS_STAT, handle: stats(plainPath)},
		{number: unix.SYS_LSTAT, handle: stats(plainLink)},
		{number: unix.SYS_ACCESS, handle: stats(plainPath)},
		{number: unix.SYS_READLINK, handle: stats(plainLink)},
		{number: unix.SYS_MKDIR, handle: makes(plainLink)},
		{number: unix.SYS_MKNOD, handle: makes(plainLink)},
		{number: unix.SYS_SYMLINK, handle: makes(secondLink)},
		{number: unix.SYS_LINK, handle: links(plainLink, secondLink)},
		{number: unix.SYS_RENAME, handle: renames(plainLink, secondLink, none)},
		{number: unix.SYS_UNLINK, handle: func(c *call) { c.files.removed(c.path(plainLink), false) }},
		{number: unix.SYS_RMDIR, handle: func(c *call) { c.files.removed(c.path(plainLink), true) }},
		{number: unix.SYS_CHMOD, handle: alters(plainPath)},
		{number: unix.SYS_CHOWN, handle: alters(plainPath)},
		{number: unix.SYS_LCHOWN, handle: alters(plainLink)},
		{number: unix.SYS_UTIME, handle: alters(plainPath)},
		{number: unix.SYS_UTIMES, handle: alters(plainPath)},
		{number: unix.SYS_FUTIMESAT, handle: alters(pathAt)},
	}
}
