//go:build unix

package command

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/internal/paths"
)

// Init has work only on Windows.
func Init() {}

// Environ returns this process's variables.
func Environ() []string { return os.Environ() }

// MatchesVariable reports whether a variable's name matches one of globs.
func MatchesVariable(globs []string, name string) bool { return paths.MatchesName(globs, name) }

// New returns a command that starts in dir, with the variables env. Its program is sought in tq's own PATH.
func New(ctx context.Context, dir string, env, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, env
	return cmd
}

// NewApart is New for a program that is sought in the PATH of env, and whose children end with ctx too.
func NewApart(ctx context.Context, dir string, env, args []string) *exec.Cmd {
	cmd := New(ctx, dir, env, append([]string{"/bin/sh", "-c", `exec "$@"`, "sh"}, args...))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// Find fails if this process's PATH has no program of a name.
func Find(name string) error {
	if _, err := exec.LookPath(name); !errors.Is(err, exec.ErrDot) {
		return err
	}
	return nil
}

// Become makes this process run another program. It returns only if that cannot start.
func Become(args []string) error {
	program, err := exec.LookPath(args[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return err
	}
	return syscall.Exec(program, args, os.Environ())
}

// EndBy ends this process as a signal would. A shell takes over, since Go would catch most signals and print its stacks.
func EndBy(sig syscall.Signal) {
	status := 128 + int(sig)
	_ = syscall.Exec("/bin/sh", []string{"sh", "-c", fmt.Sprintf("ulimit -c 0; kill -%d $$; exit %d", int(sig), status)}, nil)
	os.Exit(status)
}

// FilesFor returns the names of the files that a search of PATH tries for a name.
func FilesFor(name string) []string { return []string{name} }

// NameOf returns the name by which a search of PATH finds a file, and false if it never does.
func NameOf(file string) (string, bool) { return file, true }

// MayRun reports whether a file's permissions let it be run.
func MayRun(perm fs.FileMode) bool { return perm&0o111 != 0 }

// SignalName returns one such as SIGKILL.
func SignalName(sig int) string { return unix.SignalName(syscall.Signal(sig)) }

// OwnCPU returns this process's own processor time.
func OwnCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// PipeHoldsData reports whether a read of a pipe would return bytes at once.
func PipeHoldsData(pipe *os.File) bool {
	poll := []unix.PollFd{{Fd: int32(pipe.Fd()), Events: unix.POLLIN}}
	_, _ = unix.Poll(poll, 0)
	return poll[0].Revents&unix.POLLIN != 0
}

// MostOpenFiles returns the hard limit, to which Go raises the soft one.
func MostOpenFiles() uint64 {
	limit := syscall.Rlimit{Max: unix.RLIM_INFINITY}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // it fails only for bad arguments
	return limit.Max
}
