package observe

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/kernel"
)

// newestCall is the last system call that was considered for the rules. A later
// one might open a file, so it fails as it would under an older kernel.
const newestCall = 471

// foreignBit is set in the number of an x32 call, which an amd64 kernel takes beside its own.
const foreignBit = 1 << 30

// A table has a rule for each system call's number. The calls with no handler and no route are not stopped.
type table [newestCall + 1]rule

// on gives the calls a handler, which they reach by the quickest route.
func (t *table) on(handle handler, numbers ...int) {
	for _, number := range numbers {
		t[number].handle = handle
	}
}

// A rule says what a system call means, and how it reaches the observer.
type rule struct {
	handle handler
	route  route
	when   condition // if set, a call is stopped only where it holds
}

// A handler records what a call is about to do.
type handler func(c *call)

type route uint8

const (
	routeQuickest route = iota
	routeListener       // always, because the calling thread may not be traced
	routeTracer         // always, because the call may block, and a signal must then interrupt it
	routeGuard          // to the tracer, but only where no namespace keeps the command off the network
	routeMissing        // nowhere: it fails with ENOSYS
)

// Offsets in struct seccomp_data.
const (
	dataNumber = 0
	dataArch   = 4
	dataArgs   = 16
)

// A condition is filter code that skips the next instruction unless it holds. It sees an argument's low 32 bits.
type condition []unix.SockFilter

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func jump(test uint16, value uint32, ifTrue, ifFalse int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: uint8(ifTrue), Jf: uint8(ifFalse)}
}

func ret(action uint32) unix.SockFilter {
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

// compile builds the filter. A call of another architecture than arch goes to the tracer.
func compile(rules *table, arch uint32, traceAll, guardNetwork bool) []unix.SockFilter {
	var numbers []uint32
	for number, r := range rules {
		if r.route == routeMissing || r.handle != nil && (r.route != routeGuard || guardNetwork) {
			numbers = append(numbers, uint32(number))
		}
	}
	return append([]unix.SockFilter{
		load(dataArch),
		jump(unix.BPF_JEQ, arch, 1, 0),
		ret(unix.SECCOMP_RET_TRACE),
		load(dataNumber),
		jump(unix.BPF_JGT, newestCall, 0, 3),
		jump(unix.BPF_JSET, foreignBit, 0, 1),
		ret(unix.SECCOMP_RET_TRACE),
		ret(routeMissing.action(traceAll)),
	}, search(rules, numbers, traceAll)...)
}

// search compiles a binary search for a call's rule. The kernel runs a new filter once
// for each call number, so a short path through it also makes a command start sooner.
func search(rules *table, numbers []uint32, traceAll bool) (code []unix.SockFilter) {
	if len(numbers) > 4 {
		half := len(numbers) / 2
		low := search(rules, numbers[:half], traceAll)
		code = append(code, jump(unix.BPF_JGE, numbers[half], len(low), 0))
		return slices.Concat(code, low, search(rules, numbers[half:], traceAll))
	}
	for _, number := range numbers {
		r := rules[number]
		body := append(slices.Clone(r.when), ret(r.route.action(traceAll)))
		if r.when != nil {
			body = append(body, ret(unix.SECCOMP_RET_ALLOW))
		}
		code = append(append(code, jump(unix.BPF_JEQ, number, 0, len(body))), body...)
	}
	return append(code, ret(unix.SECCOMP_RET_ALLOW))
}

func (r route) action(traceAll bool) uint32 {
	switch {
	case r == routeMissing:
		return unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	case r == routeListener, r == routeQuickest && !traceAll:
		return unix.SECCOMP_RET_USER_NOTIF
	}
	return unix.SECCOMP_RET_TRACE
}

// A listener is the descriptor at which the calls with the action SECCOMP_RET_USER_NOTIF wait.
type listener uintptr

// A notification is a call that waits, as a struct seccomp_notif.
type notification struct {
	id         uint64
	tid, flags uint32
	number     int32
	arch       uint32
	pc         uint64
	args       [6]uint64
}

// A response is a struct seccomp_notif_resp.
type response struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

var errListenerTaken = errors.New("another program already listens to this one's system calls")

func install(code []unix.SockFilter, flags uintptr) (listener, error) {
	program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	return listener(fd), kernel.ErrorOf(errno)
}

// installFilter puts a filter on the calling thread, and so on the children that it will start.
// steady is set if only a fatal signal can interrupt a call that the listener has received.
func installFilter(code []unix.SockFilter) (_ listener, steady bool, _ error) {
	if err := kernel.AllowRestrictions(); err != nil {
		return 0, false, fmt.Errorf("installing a seccomp filter: %w", err)
	}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	l, err := install(code, flags|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if steady = err == nil; errors.Is(err, unix.EINVAL) { // before Linux 5.19
		l, err = install(code, flags)
	}
	if errors.Is(err, unix.EBUSY) {
		return 0, false, errListenerTaken
	}
	if err != nil {
		return 0, false, fmt.Errorf("installing a seccomp filter: %w", err)
	}
	// From Linux 6.6, the caller and the listener can take turns on one processor, which is quicker.
	_ = unix.IoctlSetInt(int(l), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	return l, steady, nil
}

// receive waits for the next call.
func (l listener) receive(n *notification) error {
	for {
		*n = notification{}
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(n)))
		if errno != unix.EINTR && errno != unix.ENOENT { // ENOENT means that a signal interrupted the caller
			return kernel.ErrorOf(errno)
		}
	}
}

// resume lets a call go ahead.
func (l listener) resume(n *notification) error {
	return l.respond(response{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE})
}

// skip makes a call return without running.
func (l listener) skip(n *notification, errno unix.Errno) error {
	return l.respond(response{id: n.id, errno: -int32(errno)})
}

func (l listener) respond(r response) error {
	for {
		_, _, errno := unix.RawSyscall(unix.SYS_IOCTL, uintptr(l), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&r)))
		if errno != unix.EINTR {
			return kernel.ErrorOf(errno)
		}
	}
}

// setFile gives the process of a waiting call a file under a descriptor.
func (l listener) setFile(n *notification, fd int, file *os.File) error {
	add := struct {
		id                       uint64
		flags, from, to, toFlags uint32
	}{n.id, unix.SECCOMP_ADDFD_FLAG_SETFD, uint32(file.Fd()), uint32(fd), 0} // struct seccomp_notif_addfd
	for {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), unix.SECCOMP_IOCTL_NOTIF_ADDFD, uintptr(unsafe.Pointer(&add)))
		if errno != unix.EINTR {
			return kernel.ErrorOf(errno)
		}
	}
}

// close makes the calls that wait, and all later ones, fail.
func (l listener) close() { unix.Close(int(l)) }
