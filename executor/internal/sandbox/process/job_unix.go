//go:build unix

package process

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const dumpGrace = time.Second // from SIGQUIT, which asks a program for its stacks, to SIGTERM

// A Job is one run of a command. Run takes it from start to end. An observer
// has work to do between the stages, so it calls Find, Fork and Wait itself.
type Job struct {
	Stdout, Stderr *os.File
	Stdin          *os.File  // may be nil
	Started        time.Time // set by Find
	Cancel, Kill   func()    // stop it, with SIGTERM first or at once; any goroutine may call them

	command           Command
	dir               string // absolute
	cancelled, killed chan struct{}
	decided           atomic.Bool // set by whichever comes first: the main process's end, a cancel or the timeout
}

// NewJob returns a job in the workspace root that has not started yet.
func NewJob(command Command, root string, stdout, stderr *os.File) *Job {
	j := &Job{Stdout: stdout, Stderr: stderr, command: command, dir: filepath.Join(root, command.Dir)}
	j.cancelled, j.killed = make(chan struct{}), make(chan struct{})
	j.Cancel = sync.OnceFunc(func() { close(j.cancelled) })
	j.Kill = sync.OnceFunc(func() { close(j.killed) })
	return j
}

// Stopping is closed once the job has been killed, or its last process has ended.
func (j *Job) Stopping() <-chan struct{} { return j.killed }

// Wait reaps processes until none is left, and kills those that outlive the main one,
// leader. A tracer passes onEvent, which gets each change of state on the calling thread.
func (j *Job) Wait(leader int, onEvent func(pid int, status unix.WaitStatus)) (exit Exit) {
	all, cpuBefore := tree{leader}, childrenCPU()
	done := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() { exit.TimedOut, exit.Cancelled = j.watch(all, done) })
	for flags := 0; ; {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, waitAll|flags, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			break
		}
		if pid == 0 { // the main process has ended, and others still run
			j.Kill()
			flags = 0
			continue
		}
		if onEvent != nil {
			onEvent(pid, status)
		}
		if pid == leader && (status.Exited() || status.Signaled()) {
			exit.Code = status.ExitStatus()
			if status.Signaled() {
				exit.Signal = int(status.Signal())
			}
			if j.decided.CompareAndSwap(false, true) {
				flags = unix.WNOHANG
				all.killOrphans()
			}
		}
	}
	all.waitForOrphans()
	exit.Wall, exit.CPU = time.Since(j.Started), childrenCPU()-cpuBefore
	close(done)
	watching.Wait()
	j.Kill()
	return exit
}

// watch stops the command when it is cancelled, killed or out of time. It returns once done is closed.
func (j *Job) watch(all tree, done <-chan struct{}) (timedOut, cancelled bool) {
	var expired <-chan time.Time
	if j.command.Timeout > 0 {
		expired = time.After(j.command.Timeout)
	}
	pause := func(d time.Duration) {
		select {
		case <-time.After(d):
		case <-j.killed:
		case <-done:
		}
	}
	select {
	case <-done:
		return false, false
	case <-j.killed:
	case <-j.cancelled:
		cancelled = j.decided.CompareAndSwap(false, true)
	case <-expired:
		timedOut = j.decided.CompareAndSwap(false, true)
	}
	if timedOut {
		fmt.Fprintf(j.Stderr, "\ntq: timed out after %v. Still running:\n%s", j.command.Timeout, all.describe())
		all.disableCoreFiles()
		all.signal(unix.SIGQUIT)
		pause(dumpGrace)
	}
	if cancelled || timedOut {
		all.signal(unix.SIGTERM)
		all.signal(unix.SIGCONT)
		pause(StopGrace)
	}
	for { // one round can miss a process that is forked meanwhile
		all.signal(unix.SIGKILL)
		select {
		case <-done:
			return timedOut, cancelled
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func childrenCPU() time.Duration {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &usage) // fails only on a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
