package remote

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/internal/auth"
	"github.com/tq/tq/cas/internal/link"
)

// A call is one exchange with the server, over all its attempts.
type call struct {
	*link.Call
	client *Client
	auth   auth.Use
}

func (c *Client) newCall(ctx context.Context) *call {
	return &call{Call: c.link.NewCall(ctx), client: c, auth: auth.Use{Source: c.credentials}}
}

// unary makes a call of one request and one answer.
func (c *Client) unary(ctx context.Context, send func(context.Context) error) error {
	k := c.newCall(ctx)
	defer k.End()
	return k.do(func(ctx context.Context) error {
		return k.Stall.Wait(func() error { return send(ctx) })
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
			k.auth.Accepted()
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
	err := c.link.Stopped(k.Ctx)
	if err != nil {
		return nil, err
	}
	headers, err := k.auth.Headers(c.link.Lifetime)
	if err != nil {
		return nil, c.link.GiveUp(err.Error())
	}
	return metadata.NewOutgoingContext(k.Ctx, metadata.Join(metadata.MD(headers), c.toolInfo)), nil
}

// awaitRetry waits until the call may be tried again and returns nil, or returns the final error.
func (k *call) awaitRetry(err error) error {
	c := k.client
	if stopped := c.link.Stopped(k.Ctx); stopped != nil {
		return stopped
	}
	failure, fromServer := status.FromError(err)
	if !fromServer {
		return err
	}
	if failure.Code() == codes.Unauthenticated && k.auth.Refused() {
		return nil
	}
	if !isTransient(failure.Code()) {
		return c.finalError(failure)
	}
	f := link.Failure{Text: c.describe(failure), After: retryDelay(failure), Unreachable: c.conn.GetState() == connectivity.TransientFailure}
	if failure.Code() == codes.ResourceExhausted {
		f.Full = c.finalError(failure)
	}
	return k.AwaitRetry(f)
}

// resetRetries is for a call that has made progress since its last failure.
func (k *call) resetRetries() {
	k.ResetRetries()
	k.auth.Progressed()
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
	text := "remote " + c.link.Address + " answered " + c.describe(failure)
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
	if errors.Is(err, cas.ErrUnavailable) || errors.Is(err, cas.ErrDenied) {
		return err
	}
	return fmt.Errorf("%s %s: %w", kind, digest, err)
}

// describe returns a server's error message with credentials masked, quoted and shortened.
func (c *Client) describe(failure *status.Status) string {
	return fmt.Sprintf("%v %.300q", failure.Code(), c.credentials.Mask(failure.Message()))
}

// codeOf returns the code of a server's final answer, else OK.
func codeOf(err error) codes.Code {
	if answer, ok := err.(*serverError); ok { //nolint:errorlint // A wrapped one came through a Source, from another call.
		return answer.code
	}
	return codes.OK
}
