package timingscmd

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/tq/tq/cmd/tq/internal/exit"
)

// A forwarder passes the wrapper's signals to its command.
//
// The command stays in the wrapper's process group, so the terminal and job
// control work as without it. A signal sent to that group, such as Ctrl-C, has
// reached the command already, and a second one often means "stop at once". A
// witness, an idle process in the same group, tells the two cases apart.
type forwarder struct {
	signals chan os.Signal
	witness *exec.Cmd
	hold    io.Closer // the witness lives until this closes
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
	f.startWitness()
	return f
}

func (f *forwarder) run(program string, args []string) (syscall.WaitStatus, error) {
	runtime.LockOSThread() // the parent whose death ends the command is this thread
	defer runtime.UnlockOSThread()
	child := &exec.Cmd{Path: program, Args: args, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, SysProcAttr: endWithParent()}
	if err := child.Start(); err != nil {
		return 0, err
	}
	done := make(chan error, 1)
	go func() { done <- child.Wait() }()
	witnessed := map[os.Signal]bool{} // signals that come together may be read in any order
	for {
		select {
		case s := <-f.signals:
			witnessed[f.stop()] = true
			f.startWitness()
			if group, _ := syscall.Getpgid(child.Process.Pid); !witnessed[s] || group != syscall.Getpgrp() {
				_ = child.Process.Signal(s)
			}
			delete(witnessed, s)
		case err := <-done:
			if child.ProcessState == nil {
				return 0, err
			}
			return child.ProcessState.Sys().(syscall.WaitStatus), nil
		}
	}
}

// startWitness may fail. Every signal is then passed on.
func (f *forwarder) startWitness() {
	witness := exec.Command("/bin/sh", "-c", "ulimit -c 0; exec /bin/cat")
	witness.Env = []string{}
	hold, err := witness.StdinPipe()
	if err == nil && witness.Start() == nil {
		f.witness, f.hold = witness, hold
	}
}

// stop ends the witness, and returns the signal that had ended it already, if any.
func (f *forwarder) stop() os.Signal {
	witness := f.witness
	if witness == nil {
		return nil
	}
	f.witness = nil
	f.hold.Close()
	if _ = witness.Wait(); witness.ProcessState != nil {
		if status := witness.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
			return status.Signal()
		}
	}
	return nil
}

// dieOf ends the wrapper as its command ended. It becomes a shell to do so,
// since Go's runtime would catch most signals and dump its goroutines.
func dieOf(s syscall.Signal) error {
	status := 128 + int(s)
	_ = syscall.Exec("/bin/sh", []string{"sh", "-c", fmt.Sprintf("ulimit -c 0; kill -%d $$; exit %d", int(s), status)}, nil)
	return exit.Status(status)
}
