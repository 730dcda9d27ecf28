//go:build unix

package process

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

func (j *Job) lookupEnv(name string) (string, bool) {
	for _, entry := range slices.Backward(j.command.Env) {
		if key, value, _ := strings.Cut(entry, "="); key == name {
			return value, true
		}
	}
	return "", false
}

// SetDefault sets an environment variable, unless the command sets it.
func (j *Job) SetDefault(name, value string) {
	if _, set := j.lookupEnv(name); !set {
		j.command.Env = append(j.command.Env, name+"="+value)
	}
}

// Prepend puts an option before the value of an environment variable.
func (j *Job) Prepend(name, option string) {
	value, _ := j.lookupEnv(name)
	j.command.Env = slices.DeleteFunc(j.command.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	j.SetDefault(name, strings.TrimSpace(option+" "+value))
}

// Run starts the command from the calling thread, and returns when it has ended.
func (j *Job) Run() Exit {
	program, err := j.Find(func(string) {})
	if err != nil {
		return Exit{Code: j.ReportFailure(err)}
	}
	stdin := unix.Stdin
	if j.Stdin != nil {
		stdin = int(j.Stdin.Fd())
	}
	pid, err := j.Fork(program, stdin)
	if err != nil {
		return Exit{Code: j.ReportFailure(err)}
	}
	return j.Wait(pid, nil)
}

// Find enters the command's folder, and searches for its program as a shell would.
// The outcome depends on each path that it tries, so it passes them all to onStat.
func (j *Job) Find(onStat func(path string)) (program string, err error) {
	j.Started = time.Now()
	onStat(j.dir)
	if err := unix.Chdir(j.dir); err != nil {
		return "", fmt.Errorf("cannot enter the folder %s: %w", j.command.Dir, err)
	}
	if j.command.Self {
		return self()
	}
	name := j.command.Args[0]
	if j.command.NoSearch {
		return name, nil
	}
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		search, _ := j.lookupEnv("PATH")
		candidates = filepath.SplitList(search)
		for i, folder := range candidates {
			candidates[i] = cmp.Or(folder, ".") + "/" + name
		}
	}
	failure := errNotFound
	for _, candidate := range candidates {
		if filepath.IsAbs(candidate) {
			onStat(candidate)
		} else {
			onStat(j.dir + "/" + candidate)
		}
		var st unix.Stat_t
		if unix.Stat(candidate, &st) != nil {
			continue
		}
		if st.Mode&unix.S_IFMT == unix.S_IFREG && unix.Access(candidate, unix.X_OK) == nil {
			return candidate, nil
		}
		failure = unix.EACCES
	}
	return "", fmt.Errorf("%s: %w", name, failure)
}

// Fork starts the program in a process group of its own, and returns once it is executing.
func (j *Job) Fork(program string, stdin int) (pid int, err error) {
	return j.ForkThrough(program, nil, stdin)
}

// ForkThrough is Fork for a program that takes arguments of its own before the command's, and more open files.
func (j *Job) ForkThrough(program string, own []string, stdin int, more ...uintptr) (pid int, err error) {
	onTerminal := j.Stdin != nil && term.IsTerminal(stdin)
	pid, err = syscall.ForkExec(program, slices.Concat(own, j.command.Args), &syscall.ProcAttr{
		Env:   j.command.Env,
		Files: append([]uintptr{uintptr(stdin), j.Stdout.Fd(), j.Stderr.Fd()}, more...),
		Sys:   &syscall.SysProcAttr{Setpgid: !onTerminal, Setsid: onTerminal, Setctty: onTerminal},
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = errNotFound
	} else if errors.Is(err, unix.E2BIG) {
		err = errors.New("its arguments and variables are longer than the system allows; put them in a file that it reads")
	}
	if err != nil {
		return 0, fmt.Errorf("%s: %w", j.command.Args[0], err)
	}
	return pid, nil
}
