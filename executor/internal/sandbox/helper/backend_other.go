//go:build unix && !linux

package helper

import (
	"os"
	"os/exec"
	"syscall"

	"github.com/tq/tq/internal/replay"

	"github.com/tq/tq/executor/internal/sandbox/isolate"
	"github.com/tq/tq/executor/internal/sandbox/process"
)

func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "helper"), os.NewFile(uintptr(fds[1]), "pool"), nil
}

func startSelf(cmd *exec.Cmd, _ bool) (err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if cmd.Path, err = os.Executable(); err != nil {
		return err
	}
	return cmd.Start()
}

// A backend runs commands in place, unobserved.
type backend struct{ inPlace isolate.InPlace }

func newBackend(root, _ string, _ bool) (*backend, error) {
	b := &backend{}
	return b, b.inPlace.Open(root)
}

func (b *backend) prepare() error { return b.inPlace.Prepare() }
func (b *backend) close()         { b.inPlace.Close() }

func (b *backend) run(_ *Command, job *process.Job, _ func(replay.Question) replay.Answer) (out Outcome, err error) {
	view := b.inPlace.View()
	job.SetDefault("HOME", view.Home)
	job.SetDefault("TMPDIR", view.Temp)
	out.Exit, out.Report.Trace.Home = job.Run(), view.Home
	out.Started, out.Report.Trace.Private, out.Report.Trace.Writes = job.Started, view.Private, view.Writes
	return out, nil
}
