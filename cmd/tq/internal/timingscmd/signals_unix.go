//go:build unix

package timingscmd

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
)

// A forwarder passes the wrapper's signals to its command.
//
// The command stays in the wrapper's process group, so the terminal and job control work as
// usual. A signal sent to the whole group, such as Ctrl-C, has already reached the command and
// must not be sent again, since a second one often means "stop at once". To detect that case the
// forwarder keeps a probe, an idle process in the group: if the signal killed it, the group got it.
type forwarder struct {
	signals    chan os.Signal
	probe      *exec.Cmd
	probeStdin io.Closer // the probe exits when this is closed
}

func catchSignals() *forwarder {
	f := &forwarder{signals: make(chan os.Signal, 16)}
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM} {
		if !signal.Ignored(s) { // as under nohup, which the command should inherit
			signal.Notify(f.signals, s)
		}
	}
	// A closed standard error must not end the wrapper before it gives the status.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	f.startProbe()
	return f
}

func (f *forwarder) run(args []string) (syscall.WaitStatus, error) {
	program, err := exec.LookPath(args[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return 0, err
	}
	runtime.LockOSThread() // Pdeathsig fires when the starting thread exits, so keep that thread alive
	defer runtime.UnlockOSThread()
	child := &exec.Cmd{Path: program, Args: args, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, SysProcAttr: endWithParent()}
	if err := child.Start(); err != nil {
		return 0, err
	}
	done := make(chan error, 1)
	go func() { done <- child.Wait() }()
	sentToGroup := map[os.Signal]bool{} // signals that come together may be read in any order
	for {
		select {
		case s := <-f.signals:
			sentToGroup[f.stop()] = true
			f.startProbe()
			if group, _ := syscall.Getpgid(child.Process.Pid); !sentToGroup[s] || group != syscall.Getpgrp() {
				_ = child.Process.Signal(s)
			}
			delete(sentToGroup, s)
		case err := <-done:
			if child.ProcessState == nil {
				return 0, err
			}
			return child.ProcessState.Sys().(syscall.WaitStatus), nil
		}
	}
}

// startProbe ignores failure. Without a probe, every signal is forwarded.
func (f *forwarder) startProbe() {
	probe := exec.Command("/bin/sh", "-c", "ulimit -c 0; exec /bin/cat")
	probe.Env = []string{}
	probeStdin, err := probe.StdinPipe()
	if err == nil && probe.Start() == nil {
		f.probe, f.probeStdin = probe, probeStdin
	}
}

// stop ends the probe, and returns the signal that had already killed it, if any.
func (f *forwarder) stop() os.Signal {
	probe := f.probe
	if probe == nil {
		return nil
	}
	f.probe = nil
	f.probeStdin.Close()
	_ = probe.Wait()
	if probe.ProcessState != nil {
		if status := probe.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
			return status.Signal()
		}
	}
	return nil
}
