package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// gateFD holds a command's standard input. A new child copies it to 0 just before
// it executes its program, and the filter stops that one call: the moment at which
// the tracer attaches.
const gateFD = 237

// knock makes the gate's call from the launcher, which wakes the listener.
func knock() { _ = unix.Dup3(gateFD, gateFD, 0) }

// newestCall is the last system call that was considered for the rules. A later
// one might open a file, so it fails as it would under an older kernel.
const newestCall = 471

// Offsets in struct seccomp_data.
const (
	dataNumber = 0
	dataArch   = 4
	dataArgs   = 16
)

// A condition is filter code that skips the next instruction unless it holds.
type condition []unix.SockFilter

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func jump(test uint16, value uint32, ifTrue, ifFalse int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: uint8(ifTrue), Jf: uint8(ifFalse)}
}

func answer(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}

func argIs(arg, value uint32) condition {
	return condition{load(dataArgs + 8*arg), jump(unix.BPF_JEQ, value, 0, 1)}
}

func argIsNot(arg, value uint32) condition {
	return condition{load(dataArgs + 8*arg), jump(unix.BPF_JEQ, value, 1, 0)}
}

func argHas(arg, bits uint32) condition {
	return condition{load(dataArgs + 8*arg), jump(unix.BPF_JSET, bits, 0, 1)}
}

// compile builds the filter for a set of rules.
func compile(rules []rule, traceAll, guardNetwork bool) []unix.SockFilter {
	rules = slices.DeleteFunc(slices.Clone(rules), func(r rule) bool { return r.route == routeGuard && !guardNetwork })
	slices.SortFunc(rules, func(a, b rule) int { return cmp.Compare(a.number, b.number) })
	return append([]unix.SockFilter{
		load(dataArch),
		jump(unix.BPF_JEQ, nativeArch, 1, 0),
		answer(unix.SECCOMP_RET_TRACE),
		load(dataNumber),
		jump(unix.BPF_JGT, newestCall, 0, 3),
		jump(unix.BPF_JSET, foreignBit, 0, 1),
		answer(unix.SECCOMP_RET_TRACE),
		answer(unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)),
	}, search(rules, traceAll)...)
}

// search finds a call's rule by halves. The kernel runs a new filter once for each
// call number, so a short way through it also makes a command start sooner.
func search(rules []rule, traceAll bool) (code []unix.SockFilter) {
	if len(rules) > 4 {
		half := len(rules) / 2
		low := search(rules[:half], traceAll)
		code = append(code, jump(unix.BPF_JGE, uint32(rules[half].number), len(low), 0))
		return slices.Concat(code, low, search(rules[half:], traceAll))
	}
	for _, r := range rules {
		body := append(slices.Clone(r.when), answer(r.action(traceAll)))
		if r.when != nil {
			body = append(body, answer(unix.SECCOMP_RET_ALLOW))
		}
		code = append(append(code, jump(unix.BPF_JEQ, uint32(r.number), 0, len(body))), body...)
	}
	return append(code, answer(unix.SECCOMP_RET_ALLOW))
}

func (r rule) action(traceAll bool) uint32 {
	switch {
	case r.route == routeMissing:
		return unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	case r.route == routeListener, r.route == routeQuickest && !traceAll:
		return unix.SECCOMP_RET_USER_NOTIF
	}
	return unix.SECCOMP_RET_TRACE
}

// installFilter filters the calling thread and its children, and returns the listener.
func installFilter(code []unix.SockFilter) (listener int, err error) {
	program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	install := func(flags uintptr) error {
		fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
		listener = int(fd)
		return errorOf(errno)
	}
	err = withoutPrivilege(func() error {
		const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
		if err := install(flags | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV); !errors.Is(err, unix.EINVAL) {
			return err
		}
		return install(flags) // before Linux 5.19
	})
	if errors.Is(err, unix.EBUSY) {
		return -1, errors.New("another program already listens to this one's system calls")
	}
	if err != nil {
		return -1, fmt.Errorf("installing a seccomp filter: %w", err)
	}
	// From Linux 6.6, the caller and the listener can take turns on one processor.
	_ = unix.IoctlSetInt(listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	return listener, nil
}
