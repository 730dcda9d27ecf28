package observe

import (
	"fmt"
	"os"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/kernel"
)

// A tracer follows every thread of a command with ptrace. All its methods run on
// the thread that attached.
type tracer struct {
	calls     *dispatcher
	options   Options
	owners    map[int]*Process // by thread; nil for a process's other threads, unless profiling
	processes []*Process
	pending   map[int]string // by thread, why the trace is incomplete if its current call succeeds
}

func newTracer(d *dispatcher, options Options) *tracer {
	return &tracer{calls: d, options: options, owners: map[int]*Process{}, pending: map[int]string{}}
}

func (t *tracer) report() Report {
	report := Report{Processes: len(t.processes)}
	if t.options.Profile {
		for _, p := range t.processes {
			report.Profile = append(report.Profile, *p)
		}
	}
	return report
}

func ptrace(request, tid int, data uintptr) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), 0, data, 0, 0)
	return kernel.ErrorOf(errno)
}

func (t *tracer) attach(pid int, started time.Time) error {
	options := unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEEXEC |
		unix.PTRACE_O_TRACESECCOMP | unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_EXITKILL
	if t.options.Profile {
		options |= unix.PTRACE_O_TRACEEXIT
	}
	t.owners[pid] = &Process{PID: pid, Start: started}
	t.processes = append(t.processes, t.owners[pid])
	return ptrace(unix.PTRACE_SEIZE, pid, uintptr(options))
}

// event handles one result of wait. A thread can be killed at any moment, so any
// request about it may fail. That needs no handling, as its end is then the next event.
func (t *tracer) event(tid int, status unix.WaitStatus) {
	_, known := t.owners[tid]
	if !known {
		t.calls.record(func(r *recorder) {
			r.lineage.appeared(tid)
			r.replayer.appeared(tid)
		})
	}
	if status.Exited() || status.Signaled() {
		t.calls.record(func(r *recorder) {
			r.lineage.ended(tid)
			r.replayer.ended(tid)
			if n := &t.calls.current.network; n.refusedTo[tid] && status.ExitStatus() > 0 {
				n.refusedFailed = true
			}
		})
		if p := t.owners[tid]; p != nil && p.PID == tid {
			p.End = time.Now()
		}
		delete(t.owners, tid)
		return
	}
	if !known {
		t.onNewThread(tid)
	}
	request, deliver := unix.PTRACE_CONT, unix.Signal(0)
	signal := unix.Signal(status >> 8 & 0xff)
	switch int(status >> 16) {
	case 0:
		if signal == unix.SIGTRAP|0x80 {
			t.onReturn(tid)
		} else {
			deliver = signal
			restartInterrupted(tid, t.waitedForListener)
		}
	case unix.PTRACE_EVENT_STOP:
		if signal != unix.SIGTRAP { // job control: it stays stopped until SIGCONT
			request = unix.PTRACE_LISTEN
		}
	case unix.PTRACE_EVENT_SECCOMP:
		if t.onCall(tid) {
			request = unix.PTRACE_SYSCALL
		}
	case unix.PTRACE_EVENT_FORK, unix.PTRACE_EVENT_VFORK, unix.PTRACE_EVENT_CLONE:
		if child, err := unix.PtraceGetEventMsg(tid); err == nil {
			t.calls.record(func(r *recorder) {
				r.lineage.created(tid, int(child))
				r.replayer.created(tid, int(child))
			})
		}
	case unix.PTRACE_EVENT_EXEC:
		t.onExec(tid)
	case unix.PTRACE_EVENT_EXIT:
		t.onExit(tid)
	}
	_ = ptrace(request, tid, uintptr(deliver))
}

// waitedForListener reports whether a signal interrupted a call before the listener had let it run.
func (t *tracer) waitedForListener(tid int, number uint64, args [6]uint64) bool {
	r := ruleFor(number)
	return r.handle != nil && r.route.action(t.options.TraceAll) == unix.SECCOMP_RET_USER_NOTIF && !t.calls.takePipeOpen(tid, args)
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

// onCall handles a call that the filter stopped, and reports whether its result is needed.
func (t *tracer) onCall(tid int) bool {
	var info syscallInfo
	if !info.read(tid) {
		return false
	}
	if info.arch != nativeArch || int32(info.number) >= foreignBit {
		t.calls.record(func(r *recorder) {
			if r.incomplete == "" { // read the name once, and not for every call
				r.markIncomplete(programName(tid) + " makes the system calls of another architecture")
			}
		})
		return false
	}
	e := t.calls.handle(tid, info.number, info.args)
	if e.skip {
		skipCall(tid, e.errno)
		return false
	}
	if e.incompleteIfOK != "" {
		t.pending[tid] = e.incompleteIfOK
	}
	return e.incompleteIfOK != ""
}

func (t *tracer) onReturn(tid int) {
	var info syscallInfo
	if !info.read(tid) || int64(info.number) >= 0 {
		t.calls.record(func(r *recorder) { r.markIncomplete(t.pending[tid]) })
	}
	delete(t.pending, tid)
}

func (t *tracer) onNewThread(tid int) {
	isProcess := unix.Tgkill(tid, tid, 0) == nil
	t.owners[tid] = nil
	if !isProcess {
		if t.options.Profile {
			t.owners[tid] = t.owners[statusField(tid, "Tgid")]
		}
		return
	}
	p := &Process{PID: tid}
	t.owners[tid], t.processes = p, append(t.processes, p)
	if t.options.Profile {
		p.Start, p.Args = time.Now(), kernel.CommandLine(tid)
		p.Program, _ = os.Readlink(kernel.ProcPath(tid, "exe"))
		if parent := statusField(tid, "PPid"); parent != os.Getpid() {
			p.Parent = parent
		}
	}
}

// onExec runs when a process has loaded a program, before the program's first instruction.
func (t *tracer) onExec(pid int) {
	tid := pid
	if former, err := unix.PtraceGetEventMsg(pid); err == nil && int(former) != pid {
		tid = int(former) // a thread took over its process's id
		delete(t.owners, tid)
	}
	var program string
	replayed := false
	t.calls.record(func(r *recorder) { program, replayed = r.executed(tid, pid), r.replayer.loaded(pid) })
	if replayed {
		exitAtOnce(pid)
	}
	if p := t.owners[pid]; p != nil && t.options.Profile {
		p.Program, p.Args = program, kernel.CommandLine(pid)
	}
}

// onExit measures a process as one of its threads ends, while it still has its memory.
func (t *tracer) onExit(tid int) {
	p := t.owners[tid]
	if p == nil {
		return
	}
	p.Peak = max(p.Peak, int64(statusField(tid, "VmHWM"))<<10)
	var spent unix.Timespec
	clock := int32(^p.PID<<3 | 2) // the id that clock_getcpuclockid would give
	if unix.ClockGettime(clock, &spent) == nil {
		p.CPU = time.Duration(spent.Nano())
	}
}

func statusField(tid int, name string) int {
	return fieldIn(kernel.ReadText(kernel.ProcPath(tid, "status")), name)
}

func fieldIn(status, name string) (value int) {
	_, rest, _ := strings.Cut(status, "\n"+name+":")
	_, _ = fmt.Sscan(rest, &value)
	return value
}
