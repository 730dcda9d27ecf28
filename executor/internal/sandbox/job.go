package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	stopGrace = 3 * time.Second // from SIGTERM to SIGKILL
	dumpGrace = time.Second     // from SIGQUIT to SIGTERM
)

// A job is a command in a helper, from its start until its last process is gone.
type job struct {
	*command
	stdout, stderr int
	result         Result
	blind          string

	cancel, kill      func()
	cancelled, killed chan struct{}
	// decided is set by what comes first: the main process's end, or a stop.
	decided atomic.Bool
}

func newJob(cmd *command, stdout, stderr int) *job {
	j := &job{command: cmd, stdout: stdout, stderr: stderr, cancelled: make(chan struct{}), killed: make(chan struct{})}
	j.cancel = sync.OnceFunc(func() { close(j.cancelled) })
	j.kill = sync.OnceFunc(func() { close(j.killed) })
	return j
}

// say writes to the command's standard error.
func (j *job) say(format string, args ...any) {
	for text := fmt.Appendf(nil, format, args...); len(text) > 0; {
		n, err := unix.Write(j.stderr, text)
		if err != nil {
			return
		}
		text = text[n:]
	}
}

func (j *job) getenv(name string) (string, bool) {
	for _, entry := range slices.Backward(j.Env) {
		if key, value, _ := strings.Cut(entry, "="); key == name {
			return value, true
		}
	}
	return "", false
}

func (j *job) setDefault(name, value string) {
	if _, set := j.getenv(name); !set {
		j.Env = append(j.Env, name+"="+value)
	}
}

// findProgram enters dir and seeks the program as a shell would, telling look of
// each path that it tries. If it fails it has said why, and set the exit code.
func (j *job) findProgram(dir string, look func(path string)) (program string, ok bool) {
	look(dir)
	if err := unix.Chdir(dir); err != nil {
		j.say("tq: cannot enter the folder %s: %v\n", j.Dir, err)
		j.result.ExitCode = 126
		return "", false
	}
	name := j.Args[0]
	if j.Canary {
		return name, true
	}
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		search, _ := j.getenv("PATH")
		candidates = filepath.SplitList(search)
		for i, folder := range candidates {
			candidates[i] = cmp.Or(folder, ".") + "/" + name
		}
	}
	var failure error = unix.ENOENT
	for _, candidate := range candidates {
		if filepath.IsAbs(candidate) {
			look(candidate)
		} else {
			look(dir + "/" + candidate)
		}
		var st unix.Stat_t
		if unix.Stat(candidate, &st) != nil {
			continue
		}
		if st.Mode&unix.S_IFMT == unix.S_IFREG && unix.Access(candidate, unix.X_OK) == nil {
			return candidate, true
		}
		failure = unix.EACCES
	}
	j.cannotStart(failure)
	return "", false
}

func (j *job) cannotStart(err error) {
	j.result.ExitCode, j.result.Signal = 126, 0
	if errors.Is(err, fs.ErrNotExist) {
		j.result.ExitCode = 127
		j.say("tq: %s: command not found\n", j.Args[0])
		return
	}
	j.say("tq: %s: %v\n", j.Args[0], err)
}

func (j *job) fork(program string, stdin int) (int, error) {
	return syscall.ForkExec(program, j.Args, &syscall.ProcAttr{
		Env:   j.Env,
		Files: []uintptr{uintptr(stdin), uintptr(j.stdout), uintptr(j.stderr)},
		Sys:   &syscall.SysProcAttr{Setpgid: true},
	})
}

// await reaps processes until none is left. It hands each change in a process's
// state to traced, if there is one.
func (j *job) await(all family, traced func(pid int, status unix.WaitStatus)) {
	cpuBefore := childrenCPU()
	done, watched := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(watched)
		j.watch(all, done)
	}()
	for flags := 0; ; {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, waitAll|flags, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			break
		}
		if pid == 0 { // processes outlive the main one
			j.kill()
			flags = 0
			continue
		}
		if traced != nil {
			traced(pid, status)
		}
		if pid == all.leader && (status.Exited() || status.Signaled()) {
			j.result.ExitCode = status.ExitStatus()
			if status.Signaled() {
				j.result.Signal = int(status.Signal())
			}
			if j.decided.CompareAndSwap(false, true) {
				flags = unix.WNOHANG
				all.endStrays()
			}
		}
	}
	all.awaitStrays()
	j.result.Wall = time.Since(j.result.Started)
	j.result.CPU = childrenCPU() - cpuBefore
	close(done)
	<-watched
}

// watch stops the command when it is cancelled, out of time or to be killed.
func (j *job) watch(all family, done <-chan struct{}) {
	var expired <-chan time.Time
	if j.Timeout > 0 {
		expired = time.After(j.Timeout)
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
		return
	case <-j.killed:
	case <-j.cancelled:
		j.result.Cancelled = j.decided.CompareAndSwap(false, true)
	case <-expired:
		if j.result.TimedOut = j.decided.CompareAndSwap(false, true); j.result.TimedOut {
			j.say("\ntq: timed out after %v. Still running:\n%s", j.Timeout, all.describe())
			all.forbidCores()
			all.signal(unix.SIGQUIT)
			pause(dumpGrace)
		}
	}
	if j.result.Cancelled || j.result.TimedOut {
		all.signal(unix.SIGTERM)
		all.signal(unix.SIGCONT)
		pause(stopGrace)
	}
	for { // again and again, for a process may fork as it is being sought
		all.signal(unix.SIGKILL)
		select {
		case <-done:
			return
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func childrenCPU() time.Duration {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &usage) // fails only on a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
