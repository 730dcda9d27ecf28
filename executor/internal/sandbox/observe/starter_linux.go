package observe

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/kernel"
	"github.com/tq/tq/executor/internal/sandbox/process"
)

// A process can have only one listener, and under WSL 2 with mirrored networking that is taken. There is then
// no gate. In its place this program starts again, waits for the tracer, installs a filter and becomes the command.

const (
	starterName = "tq-starter"
	attachedFD  = 3 // a pipe that ends once the tracer has attached
)

// This must be an init, since only that is sure to run on the main thread, the one that is traced.
func init() {
	if len(os.Args) < 4 || os.Args[0] != starterName {
		return
	}
	attached := os.NewFile(attachedFD, "tracer")
	_, _ = attached.Read(make([]byte, 1))
	attached.Close()
	code := compile(rules(), nativeArch, true, os.Args[1] == "true")
	for i := range code {
		if code[i] == ret(unix.SECCOMP_RET_USER_NOTIF) {
			code[i] = ret(unix.SECCOMP_RET_TRACE)
		}
	}
	err := kernel.AllowRestrictions()
	if err == nil {
		_, err = install(code, unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW)
	}
	if err == nil {
		err = syscall.Exec(os.Args[2], os.Args[3:], os.Environ())
	}
	fmt.Fprintf(os.Stderr, "tq: %s: %v\n", os.Args[3], err)
	if errors.Is(err, fs.ErrNotExist) {
		os.Exit(127)
	}
	os.Exit(126)
}

// followWithoutListener starts a command, and observes it with ptrace alone. Its error is for one that could not start.
func followWithoutListener(job *process.Job, launcher kernel.Thread, program string, d *dispatcher, options Options) (exit process.Exit, _ Report, _ error) {
	waiting, attached, err := os.Pipe()
	if err != nil {
		return exit, Report{}, err
	}
	defer attached.Close()
	var leader int
	err = launcher.Call(func() (err error) {
		own := []string{starterName, strconv.FormatBool(d.current.network.guarded), program}
		leader, err = job.ForkThrough("/proc/self/exe", own, unix.Stdin, waiting.Fd())
		return err
	})
	if err = cmp.Or(err, waiting.Close()); err != nil {
		return exit, Report{}, err
	}
	options.TraceAll = true
	t := newTracer(d, options)
	if err := t.attach(leader, job.Started); err != nil {
		_ = unix.Kill(leader, unix.SIGKILL)
		return job.Wait(leader, nil), Report{SetupError: "cannot trace a child: " + err.Error()}, nil
	}
	attached.Close()
	exit = job.Wait(leader, t.event)
	return exit, t.report(), nil
}
