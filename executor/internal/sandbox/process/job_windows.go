package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/windows"

	"github.com/tq/tq/internal/hostpath"
)

// A Job is one run of a command.
type Job struct {
	Command
	Root           string
	Stdout, Stderr *os.File
	Stdin          *os.File // may be nil
	Desktop        *Desktop // nil for the user's own

	Started   time.Time // set by Run
	Processes int       // likewise
}

// SetDefault sets an environment variable, unless the command sets it.
func (j *Job) SetDefault(name, value string) {
	j.Env = slices.Concat([]string{name + "=" + value}, j.Env) // of two, the later holds
}

// Run starts the command, and returns when its last process has ended. When ctx ends it gets Ctrl-Break.
func (j *Job) Run(ctx context.Context) (exit Exit, _ error) {
	j.Started = time.Now()
	all, err := newTree()
	if err != nil {
		return exit, fmt.Errorf("making a job object: %w", err)
	}
	defer all.close()
	leader, err := j.start(all, hostpath.Join(j.Root, j.Dir))
	if err != nil {
		return Exit{Code: j.ReportFailure(err)}, nil
	}
	defer windows.CloseHandle(leader.Process) //nolint:errcheck // it is valid
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = windows.WaitForSingleObject(leader.Process, windows.INFINITE) // the handle is valid
	}()
	var expired <-chan time.Time
	if j.Timeout > 0 {
		expired = time.After(j.Timeout)
	}
	select {
	case <-ended:
	case <-ctx.Done():
		exit.Cancelled = true
	case <-expired:
		exit.TimedOut = true
		fmt.Fprintf(j.Stderr, "\ntq: timed out after %v. Still running:\n%s", j.Timeout, all.describe())
	}
	if (exit.Cancelled || exit.TimedOut) && !j.onConsole() && windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, leader.ProcessId) == nil {
		select {
		case <-ended:
		case <-time.After(StopGrace):
		}
	}
	used, err := all.end()
	if err != nil {
		return exit, fmt.Errorf("ending a job object: %w", err)
	}
	<-ended
	var code uint32
	err = errors.Join(err, windows.GetExitCodeProcess(leader.Process, &code))
	exit.Code, exit.Wall, exit.CPU, j.Processes = int(code), time.Since(j.Started), 100*time.Duration(used.userTime+used.kernelTime), int(used.processes)
	return exit, err
}
