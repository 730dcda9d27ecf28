package timingscmd

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/tq/tq/internal/command"
)

// A forwarder has nothing to pass on: the console gives Ctrl-C to the command too, and its end decides.
type forwarder struct{ signals chan os.Signal }

func catchSignals() *forwarder {
	f := &forwarder{make(chan os.Signal, 1)}
	signal.Notify(f.signals, os.Interrupt)
	return f
}

func (f *forwarder) run(args []string) (syscall.WaitStatus, error) {
	child := command.New(context.Background(), "", nil, args)
	child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := child.Run(); child.ProcessState == nil {
		return syscall.WaitStatus{}, err
	}
	return child.ProcessState.Sys().(syscall.WaitStatus), nil
}

func (f *forwarder) stop() { signal.Stop(f.signals) }
