// Package link decides when a call to a remote is tried again, and when the remote is given up.
//
// Every kind of remote goes through it, so one that is down or too slow costs one short wait:
// after that every call fails at once with cas.ErrUnavailable.
package link

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tq/tq/cas"
)

// Options says how to reach a remote of any kind.
type Options struct {
	Address string
	// Getenv supplies the credentials and the settings of TLS. Nil means os.Getenv.
	Getenv func(string) string
	// Progress, if set, is told how many bytes of the blobs being streamed have been transferred. It
	// is called at most ten times a second, and with done == total when the last one ends. Calls do
	// not overlap, and must not block.
	Progress func(done, total int64)
	// StallTimeout is how long a call may go without progress. Zero means 5 s.
	StallTimeout time.Duration
}

// A Link is what all calls to one remote share. It is safe for concurrent use.
type Link struct {
	Address      string
	StallTimeout time.Duration
	// Lifetime is cancelled when the remote is given up. Its cause is the error for all later calls.
	Lifetime context.Context

	cancel   context.CancelCauseFunc
	traffic  traffic
	progress progress
}

// New returns a link that has not been given up.
func New(options Options) *Link {
	l := &Link{Address: options.Address, StallTimeout: cmp.Or(options.StallTimeout, 5*time.Second), progress: progress{report: options.Progress}}
	l.Lifetime, l.cancel = context.WithCancelCause(context.Background())
	return l
}

// GiveUp fails every call, now and later, and returns the error that they get.
func (l *Link) GiveUp(why string) error {
	l.cancel(fmt.Errorf("remote %s is %w: %s", l.Address, cas.ErrUnavailable, why))
	return context.Cause(l.Lifetime)
}

// Stopped returns an error if the remote was given up or ctx has ended.
func (l *Link) Stopped(ctx context.Context) error {
	return cmp.Or(context.Cause(l.Lifetime), ctx.Err())
}

// Await waits for done, unless ctx ends or the remote is given up.
func (l *Link) Await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
	case <-l.Lifetime.Done():
	}
	return l.Stopped(ctx)
}

// bind returns a context that also ends when the remote is given up.
func (l *Link) bind(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(l.Lifetime, cancel)
	return ctx, func() { stop(); cancel() }
}

// Reserve waits until a budget has room for size.
func (l *Link) Reserve(ctx context.Context, budget *semaphore.Weighted, size int64) (release func(), err error) {
	if !budget.TryAcquire(size) {
		bound, cancel := l.bind(ctx)
		defer cancel()
		if budget.Acquire(bound, size) != nil {
			return nil, l.Stopped(ctx)
		}
	}
	return func() { budget.Release(size) }, nil
}
