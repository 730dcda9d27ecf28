package helper

import (
	"os"
	"os/exec"
	"syscall"

	"github.com/tq/tq/internal/replay"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/isolate"
	"github.com/tq/tq/executor/internal/sandbox/kernel"
	"github.com/tq/tq/executor/internal/sandbox/observe"
	"github.com/tq/tq/executor/internal/sandbox/process"
)

func socketPair() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(fds[0]), "helper"), os.NewFile(uintptr(fds[1]), "pool"), nil
}

// startSelf starts this program again, in a session of its own so that it gets no signal from the terminal.
func startSelf(cmd *exec.Cmd, isolated bool) error {
	cmd.Path, cmd.SysProcAttr = "/proc/self/exe", &syscall.SysProcAttr{Setsid: true}
	if isolated {
		isolate.RequestNamespaces(cmd.SysProcAttr)
	}
	return cmd.Start()
}

// A backend joins isolation, observation and supervision to run a helper's commands.
type backend struct {
	namespaces *isolate.Namespaces // nil in place
	inPlace    isolate.InPlace
	observer   *observe.Observer
	launcher   kernel.Thread // forks the next command
}

// newBackend returns a backend that must be closed, even after an error.
func newBackend(root, dir string, isolated bool) (b *backend, err error) {
	b = &backend{}
	// Commands must not inherit the files that tq's own parent left open.
	for _, fd := range kernel.NumbersIn("/proc/self/fd") {
		unix.CloseOnExec(fd)
	}
	if b.observer, err = observe.New(); err != nil {
		return b, err
	}
	if isolated {
		b.namespaces, err = isolate.NewNamespaces(root, dir)
	} else if err = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err == nil {
		err = b.inPlace.Open(root)
	}
	if err != nil {
		return b, err
	}
	return b, b.prepare()
}

// prepare does the work that is the same for any next command, while tq is busy with the last result.
func (b *backend) prepare() error {
	b.launcher = kernel.NewThread()
	if b.namespaces != nil {
		return b.namespaces.Prepare(b.launcher)
	}
	return b.inPlace.Prepare()
}

func (b *backend) run(cmd *Command, job *process.Job, ask func(replay.Question) replay.Answer) (out Outcome, err error) {
	defer close(b.launcher)
	var view *isolate.View
	if b.namespaces != nil {
		view, err = b.namespaces.View(&cmd.View)
	} else {
		view, err = b.inPlace.ConfinedView(&cmd.View, cmd.Observe, job.Stdout, job.Stderr)
	}
	if err != nil {
		return out, err
	}
	job.SetDefault("HOME", view.Home)
	job.SetDefault("TMPDIR", view.Temp)
	for name, flag := range cmd.TempFlags {
		if view.ReadOnlyHost && !view.Isolated {
			job.Prepend(name, flag+view.Temp)
		}
	}
	if cmd.Observe {
		out.Exit, out.Report, err = b.observer.Run(job, b.launcher, view, cmd.Observer, ask)
	} else {
		err = b.launcher.Call(func() error {
			err := view.Enter()
			if err == nil {
				out.Exit = job.Run()
			}
			return err
		})
	}
	trace := &out.Report.Trace
	trace.Home = view.Home
	out.Started, trace.Isolated, trace.Private, trace.Writes = job.Started, view.Isolated, view.Private, view.Writes
	if err == nil && trace.Isolated {
		networkUnused := cmd.View.Network || trace.Observed && trace.Incomplete == "" && !out.Report.UsedNetwork
		trace.Changes, err = b.namespaces.Finish(networkUnused)
	}
	return out, err
}

func (b *backend) close() {
	if b.namespaces != nil {
		b.namespaces.Close()
	}
	b.inPlace.Close()
}
