package remote

import (
	"context"
	"errors"
	"fmt"
	"time"

	retry "github.com/cenkalti/backoff/v5"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/tq/tq/cas"
)

const (
	firstRetryDelay = 20 * time.Millisecond
	// maxAttempts take about 2 s.
	maxAttempts = 8
	// dialAttempts take about 0.3 s. They are for a server that cannot be dialled.
	dialAttempts = 5
	// fullAttempts are for a server that is out of space, which rarely clears up soon.
	fullAttempts = 2
)

func newBackOff() *retry.ExponentialBackOff {
	return &retry.ExponentialBackOff{InitialInterval: firstRetryDelay, RandomizationFactor: 0.3, Multiplier: 2, MaxInterval: time.Second}
}

// A call is one exchange with the server, over all its attempts.
type call struct {
	client *Client
	ctx    context.Context
	// end releases the call, and its stream if it has one.
	end   func()
	stall stallTimer

	auth     *authHeaders
	renewed  bool
	failures int
	delays   *retry.ExponentialBackOff
}

func (c *Client) newCall(ctx context.Context) *call {
	k := &call{client: c, stall: stallTimer{client: c}, delays: newBackOff()}
	k.ctx, k.end = c.withLifetime(ctx)
	return k
}

// unary makes a call of one request and one answer.
func (c *Client) unary(ctx context.Context, send func(context.Context) error) error {
	k := c.newCall(ctx)
	defer k.end()
	return k.do(func(ctx context.Context) error {
		return k.stall.wait(func() error { return send(ctx) })
	})
}

// do repeats attempt until it succeeds or its failure is final.
func (k *call) do(attempt func(context.Context) error) error {
	for {
		ctx, err := k.authorize()
		if err != nil {
			return err
		}
		err = attempt(ctx)
		if status.Code(err) != codes.Unauthenticated {
			k.auth.unproven.Store(false)
		}
		if err == nil {
			return nil
		}
		if err = k.awaitRetry(err); err != nil {
			return err
		}
	}
}

// authorize returns the context for an attempt.
func (k *call) authorize() (context.Context, error) {
	c := k.client
	err := c.stopped(k.ctx)
	if err != nil {
		return nil, err
	}
	if k.auth, err = c.credentials.get(c.lifetime); err != nil {
		return nil, c.giveUp(err.Error())
	}
	return metadata.NewOutgoingContext(k.ctx, k.auth.headers), nil
}

// awaitRetry waits until the call may be tried again and returns nil, or returns the final error.
func (k *call) awaitRetry(err error) error {
	c := k.client
	if stopped := c.stopped(k.ctx); stopped != nil {
		return stopped
	}
	failure, fromServer := status.FromError(err)
	if !fromServer {
		return err
	}
	if failure.Code() == codes.Unauthenticated && !k.renewed && c.credentials.markRefused(k.auth) {
		k.renewed = true
		return nil
	}
	if !isTransient(failure.Code()) {
		return c.finalError(failure)
	}
	k.failures++
	delay := max(k.delays.NextBackOff(), retryDelay(failure))
	switch {
	case failure.Code() == codes.ResourceExhausted && k.failures >= fullAttempts && retryDelay(failure) == 0:
		return c.finalError(failure) // A full server still serves reads.
	case k.failures >= maxAttempts, delay >= c.stallTimeout && retryDelay(failure) > 0,
		k.failures >= dialAttempts && c.conn.GetState() == connectivity.TransientFailure:
		return c.giveUp(c.describe(failure))
	}
	return k.stall.wait(func() error {
		select {
		case <-time.After(delay):
			return nil
		case <-k.ctx.Done():
			return c.stopped(k.ctx)
		}
	})
}

// resetRetries forgets past failures. It is for a call that has made progress since.
func (k *call) resetRetries() {
	k.failures, k.renewed = 0, false
	k.delays.Reset()
}

func isTransient(code codes.Code) bool {
	switch code {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Aborted, codes.Internal, codes.Unknown, codes.ResourceExhausted, codes.Canceled:
		return true
	}
	return false
}

func retryDelay(failure *status.Status) time.Duration {
	for _, detail := range failure.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			return info.GetRetryDelay().AsDuration()
		}
	}
	return 0
}

// A serverError is a server's final answer. It is deliberately not a gRPC status, so that it is never
// retried and its text always has credentials masked.
type serverError struct {
	code codes.Code
	text string
}

func (e *serverError) Error() string { return e.text }

func (e *serverError) Unwrap() error {
	switch e.code {
	case codes.NotFound:
		return cas.ErrNotFound
	case codes.DataLoss:
		return cas.ErrDamaged
	case codes.Unauthenticated, codes.PermissionDenied:
		return cas.ErrDenied
	}
	return nil
}

func (c *Client) finalError(failure *status.Status) error {
	text := "remote " + c.address + " answered " + c.describe(failure)
	switch failure.Code() {
	case codes.Unauthenticated:
		text += ": set TQ_TOKEN to a valid token"
	case codes.PermissionDenied:
		text += ": ask for credentials that allow it"
	}
	return &serverError{code: failure.Code(), text: text}
}

// annotate adds the blob or result to err, unless the error is about the server as a whole.
func annotate(kind string, digest cas.Digest, err error) error {
	if errors.Is(err, ErrUnavailable) || errors.Is(err, cas.ErrDenied) {
		return err
	}
	return fmt.Errorf("%s %s: %w", kind, digest, err)
}

// describe returns a server's error message with credentials masked, quoted and shortened.
func (c *Client) describe(failure *status.Status) string {
	return fmt.Sprintf("%v %.300q", failure.Code(), c.credentials.mask(failure.Message()))
}

// codeOf returns the code of a server's final answer, else OK.
func codeOf(err error) codes.Code {
	if answer, ok := err.(*serverError); ok { //nolint:errorlint // A wrapped one came through a Source, from another call.
		return answer.code
	}
	return codes.OK
}
