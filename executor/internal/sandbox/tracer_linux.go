package sandbox

import (
	"fmt"
	"os"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/internal/access"
)

// A tracer follows every thread of a command with ptrace. All its methods run on
// the thread that attached.
type tracer struct {
	*observer
	owners    map[int]*Process // by thread; nil for a process's other threads, unless profiling
	processes []*Process
	awaited   map[int]string // by thread, what the accesses lack if its call succeeds
}

func newTracer(o *observer) *tracer {
	return &tracer{observer: o, owners: map[int]*Process{}, awaited: map[int]string{}}
}

func ptrace(request, tid int, data uintptr) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), 0, data, 0, 0)
	return errorOf(errno)
}

func (t *tracer) attach(pid int) error {
	options := unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEEXEC |
		unix.PTRACE_O_TRACESECCOMP | unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_EXITKILL
	if t.job.Profile {
		options |= unix.PTRACE_O_TRACEEXIT
	}
	t.owners[pid] = &Process{PID: pid, Start: t.job.result.Started}
	t.processes = append(t.processes, t.owners[pid])
	return ptrace(unix.PTRACE_SEIZE, pid, uintptr(options))
}

// event handles one result of wait. A thread can be killed at any moment, so a
// request about it may fail; its end is then the next event.
func (t *tracer) event(tid int, status unix.WaitStatus) {
	if status.Exited() || status.Signaled() {
		if p := t.owners[tid]; p != nil && p.PID == tid {
			p.End = time.Now()
		}
		delete(t.owners, tid)
		return
	}
	if _, known := t.owners[tid]; !known {
		t.born(tid)
	}
	request, deliver := unix.PTRACE_CONT, unix.Signal(0)
	switch signal := unix.Signal(status >> 8 & 0xff); int(status >> 16) {
	case 0:
		if signal == unix.SIGTRAP|0x80 {
			t.returned(tid)
		} else {
			deliver = signal
			t.keepCalm(tid)
		}
	case unix.PTRACE_EVENT_STOP:
		if signal != unix.SIGTRAP { // job control: it stays stopped until SIGCONT
			request = unix.PTRACE_LISTEN
		}
	case unix.PTRACE_EVENT_SECCOMP:
		if t.called(tid) {
			request = unix.PTRACE_SYSCALL
		}
	case unix.PTRACE_EVENT_EXEC:
		t.executed(tid)
	case unix.PTRACE_EVENT_EXIT:
		t.measure(tid)
	}
	_ = ptrace(request, tid, uintptr(deliver))
}

// A syscallInfo is a struct ptrace_syscall_info.
type syscallInfo struct {
	op     uint8
	arch   uint32
	pc, sp uint64
	number uint64 // or, when the call returns, its result
	args   [6]uint64
	_      uint64
}

func (info *syscallInfo) read(tid int) bool {
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(tid), unsafe.Sizeof(*info), uintptr(unsafe.Pointer(info)), 0, 0)
	return errno == 0
}

// called handles a call, and reports whether its result is of interest.
func (t *tracer) called(tid int) bool {
	var info syscallInfo
	if !info.read(tid) {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if info.arch != nativeArch || int32(info.number) >= foreignBit {
		if t.job.result.Incomplete == "" {
			t.lack(readText(procPath(tid, "comm")) + " makes the system calls of another architecture")
		}
		return false
	}
	c := t.handle(tid, info.number, info.args)
	if c.refusal != 0 {
		refuse(tid, c.refusal)
		return false
	}
	if c.ifSuccess != "" {
		t.awaited[tid] = c.ifSuccess
	}
	return c.ifSuccess != ""
}

func (t *tracer) returned(tid int) {
	var info syscallInfo
	if !info.read(tid) || int64(info.number) >= 0 {
		t.mu.Lock()
		t.lack(t.awaited[tid])
		t.mu.Unlock()
	}
	delete(t.awaited, tid)
}

func (t *tracer) born(tid int) {
	isProcess := unix.Tgkill(tid, tid, 0) == nil
	t.owners[tid] = nil
	if !isProcess {
		if t.job.Profile {
			t.owners[tid] = t.owners[statusField(tid, "Tgid")]
		}
		return
	}
	p := &Process{PID: tid}
	t.owners[tid], t.processes = p, append(t.processes, p)
	if t.job.Profile {
		p.Start, p.Args = time.Now(), commandLine(tid)
		p.Program, _ = os.Readlink(procPath(tid, "exe"))
		if parent := statusField(tid, "PPid"); parent != os.Getpid() {
			p.Parent = parent
		}
	}
}

// executed records the program that really runs, which binfmt_misc may have chosen.
func (t *tracer) executed(pid int) {
	if former, err := unix.PtraceGetEventMsg(pid); err == nil && int(former) != pid {
		delete(t.owners, int(former)) // a thread took over its process's id
	}
	t.mu.Lock()
	c := call{observer: t.observer, tid: pid}
	program := t.files.openFile(procPath(pid, "exe"))
	if program != "" {
		if n := t.files.find(pid, program, false); n != nil && (n.access == nil || n.access.Ops&access.Exec == 0) {
			t.files.executed(n, func(path string) *node { return c.resolve(unix.AT_FDCWD, path, true) })
		}
	}
	t.mu.Unlock()
	if p := t.owners[pid]; p != nil && t.job.Profile {
		p.Program, p.Args = program, commandLine(pid)
	}
}

// measure runs as each thread ends, while its process still has its memory.
func (t *tracer) measure(tid int) {
	p := t.owners[tid]
	if p == nil {
		return
	}
	p.Peak = max(p.Peak, int64(statusField(tid, "VmHWM"))<<10)
	var spent unix.Timespec
	if clock := int32(^p.PID<<3 | 2); unix.ClockGettime(clock, &spent) == nil { // as clock_getcpuclockid makes it
		p.CPU = time.Duration(spent.Nano())
	}
}

func statusField(tid int, name string) (value int) {
	_, rest, _ := strings.Cut(readText(procPath(tid, "status")), "\n"+name+":")
	_, _ = fmt.Sscan(rest, &value)
	return value
}

func (t *tracer) report() {
	t.job.result.Processes = len(t.processes)
	if t.job.Profile {
		for _, p := range t.processes {
			t.job.result.Profile = append(t.job.result.Profile, *p)
		}
	}
}
