package link

import (
	"context"
	"time"

	retry "github.com/cenkalti/backoff/v5"
)

const (
	// FirstRetryDelay doubles with each failure.
	FirstRetryDelay = 20 * time.Millisecond
	// maxAttempts take about 2 s.
	maxAttempts = 8
	// dialAttempts take about 0.3 s. They are for a server that cannot be dialled.
	dialAttempts = 5
	// fullAttempts are for a server that is out of space, which rarely clears up soon.
	fullAttempts = 2
	// commitBytesPerSecond is the pace of a slow disk, to which a server may sync a blob before it answers.
	commitBytesPerSecond = 50 << 20
)

// NewBackOff returns the delays between the attempts of one call.
func NewBackOff() *retry.ExponentialBackOff {
	return &retry.ExponentialBackOff{InitialInterval: FirstRetryDelay, RandomizationFactor: 0.3, Multiplier: 2, MaxInterval: time.Second}
}

// A Call is one exchange with a remote, over all its attempts.
type Call struct {
	// Ctx also ends when the remote is given up.
	Ctx context.Context
	// End releases the call, and its stream if it has one.
	End   func()
	Stall StallTimer

	link     *Link
	failures int
	delays   *retry.ExponentialBackOff
}

// NewCall begins a call.
func (l *Link) NewCall(ctx context.Context) *Call {
	k := &Call{link: l, Stall: StallTimer{link: l}, delays: NewBackOff()}
	k.Ctx, k.End = l.bind(ctx)
	return k
}

// A Failure is an attempt that failed in a way that may pass.
type Failure struct {
	Text        string        // without credentials
	After       time.Duration // how long the server asks to be left alone
	Unreachable bool
	// Full, if set, is the error of a server that is out of space. It ends only this call, since the server still serves reads.
	Full error
}

// AwaitRetry waits until the call may be tried again and returns nil, or returns the final error.
func (k *Call) AwaitRetry(f Failure) error {
	k.failures++
	delay := max(k.delays.NextBackOff(), f.After)
	switch {
	case f.Full != nil && k.failures >= fullAttempts && f.After == 0:
		return f.Full
	case k.failures >= maxAttempts, delay >= k.link.StallTimeout && f.After > 0, k.failures >= dialAttempts && f.Unreachable:
		return k.link.GiveUp(f.Text)
	}
	return k.Stall.Wait(func() error {
		select {
		case <-time.After(delay):
			return nil
		case <-k.Ctx.Done():
			return k.link.Stopped(k.Ctx)
		}
	})
}

// ResetRetries forgets past failures. It is for a call that has made progress since.
func (k *Call) ResetRetries() {
	k.failures = 0
	k.delays.Reset()
}

// Sent gives the server time to store the bytes that it has now been sent.
func (k *Call) Sent(size int64) {
	k.Stall.Restart(time.Duration(size/commitBytesPerSecond) * time.Second)
}
