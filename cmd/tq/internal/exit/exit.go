// Package exit lets a command choose tq's exit status. Any other error is
// printed, and exits with Trouble.
package exit

import (
	"context"
	"os"
	"os/signal"
	"strconv"
	"syscall"
)

// A Status is an error that has been reported already, and only sets the exit status.
type Status int

// The statuses that tq itself gives.
const (
	Failed      Status = 1 // a step or a check failed
	Trouble     Status = 2 // tq could not do what was asked
	Interrupted Status = 130
)

func (s Status) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// Interruptible returns a context that ends at the first signal to stop.
func Interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	// A reader that leaves early, as head does, must not kill tq while files are out of place.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}

// OrInterrupted returns Interrupted if ctx has ended, since a signal probably caused err. Otherwise it
// returns err.
func OrInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return Interrupted
	}
	return err
}
