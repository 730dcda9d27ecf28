package observe

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	nativeArch = unix.AUDIT_ARCH_AARCH64

	// Here the kernel decides that an interrupted call fails before the tracer hears of
	// the signal. So calls go to the tracer, as no signal interrupts a ptrace stop.
	canRestart = false
)

func restartInterrupted(int, func(int, uint64, [6]uint64) bool) {}

// skipCall makes a stopped call return without running.
func skipCall(tid int, errno unix.Errno) {
	var regs unix.PtraceRegsArm64
	if unix.PtraceGetRegSetArm64(tid, unix.NT_PRSTATUS, &regs) != nil {
		return
	}
	regs.Regs[0] = -uint64(errno)
	_ = unix.PtraceSetRegSetArm64(tid, unix.NT_PRSTATUS, &regs)
	skip := int32(-1)
	value := unix.Iovec{Base: (*byte)(unsafe.Pointer(&skip)), Len: 4}
	_, _, _ = unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_SETREGSET, uintptr(tid), unix.NT_ARM_SYSTEM_CALL, uintptr(unsafe.Pointer(&value)), 0, 0)
}

func addLegacyRules(*table) {}

func exitAtOnce(int) {} // no call is replayed without the listener
