package command

import (
	"context"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/tq/tq/internal/hostpath"
)

// Init must be called first in main. If this process was started as the shell, it never returns.
func Init() {
	if len(os.Args) > 0 && os.Args[0] == shellName {
		os.Exit(runShell(os.Args[1:]))
	}
	for _, stream := range []windows.Handle{windows.Stdout, windows.Stderr} {
		var mode uint32
		if windows.GetConsoleMode(stream, &mode) == nil {
			_ = windows.SetConsoleMode(stream, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) // every console since 2016 has it
		}
	}
}

// New returns a command that starts in dir, with the variables env or else this process's. Its program is sought in their PATH.
func New(ctx context.Context, dir string, env, args []string) *exec.Cmd {
	if env == nil {
		env = Environ()
	}
	cmd := exec.CommandContext(ctx, "/") // a name that is not sought
	start, err := Resolve(dir, env, args)
	cmd.Path, cmd.Args, cmd.Err, cmd.Dir, cmd.Env = start.Program, args, err, hostpath.Native(dir), start.Env
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: start.Line}
	return cmd
}

// NewApart is New.
func NewApart(ctx context.Context, dir string, env, args []string) *exec.Cmd {
	return New(ctx, dir, env, args)
}

// Find fails if this process's PATH has no program of a name.
func Find(name string) error {
	_, err := Resolve("", Environ(), []string{name})
	return err
}

// Become runs another program, and exits as that does. It returns only if that cannot start.
func Become(args []string) error {
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // the program gets Ctrl-C too, and its end decides
	cmd := New(context.Background(), "", nil, args)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := cmd.Run()
	if cmd.ProcessState != nil {
		os.Exit(cmd.ProcessState.ExitCode())
	}
	return err
}

// EndBy exits with the status that a shell gives for a signal.
func EndBy(sig syscall.Signal) { os.Exit(128 + int(sig)) }

// SignalName describes a signal.
func SignalName(sig int) string { return syscall.Signal(sig).String() }

// OwnCPU returns this process's own processor time.
func OwnCPU() time.Duration {
	var created, ended, kernel, user windows.Filetime
	_ = windows.GetProcessTimes(windows.CurrentProcess(), &created, &ended, &kernel, &user) // a process may ask of itself
	span := func(t windows.Filetime) time.Duration {
		return 100 * time.Duration(uint64(t.HighDateTime)<<32|uint64(t.LowDateTime))
	}
	return span(kernel) + span(user)
}

// PipeHoldsData reports whether a read of a pipe would return bytes at once.
func PipeHoldsData(pipe *os.File) bool {
	var waiting uint32
	ok, _, _ := windows.NewLazySystemDLL("kernel32.dll").NewProc("PeekNamedPipe").Call(pipe.Fd(), 0, 0, 0, uintptr(unsafe.Pointer(&waiting)), 0)
	return ok != 0 && waiting > 0
}

// MostOpenFiles has no limit that matters.
func MostOpenFiles() uint64 { return math.MaxUint64 }
