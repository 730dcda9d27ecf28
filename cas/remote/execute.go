package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tq/tq/cas"
)

// maxStarts bounds how often the engine is asked to run one action.
const maxStarts = 4

// Execute runs the action under key, whose Action, Command and inputs are
// already stored. Should the engine lack some, upload is called to send them
// again. The action may run more than once. With skipCache a cached result is an
// error; as some engines ignore the request, give such an Action a new salt too.
//
// The response has either the status OK and a result, whatever its exit code,
// or the status DeadlineExceeded if the command timed out. Every other outcome
// is an error. An execution may be silent for as long as ctx allows, provided
// that the engine answers other calls; one that is gone gives cas.ErrUnavailable,
// and a server that is only a cache gives errors.ErrUnsupported.
func (c *Client) Execute(ctx context.Context, instance string, key cas.Key, skipCache bool,
	upload func(ctx context.Context, missing []cas.Digest) error,
) (*repb.ExecuteResponse, error) {
	if err := c.CanExecute(ctx, instance); err != nil {
		return nil, err
	}
	if err := c.sendEmptyBlob(ctx); err != nil {
		return nil, err
	}
	e := &execution{
		call:    c.newCall(ctx),
		request: &repb.ExecuteRequest{InstanceName: c.named(instance), ActionDigest: cas.Digest(key).Proto(), SkipCacheLookup: skipCache},
	}
	defer e.call.End()
	go c.probe(e.call.Ctx, instance)
	for {
		if err := e.call.do(e.startOrRejoin); err != nil {
			return nil, err
		}
		outcome := status.FromProto(e.response.GetStatus())
		missing := missingBlobs(outcome)
		switch code := outcome.Code(); {
		case code == codes.OK && e.response.GetResult() == nil:
			return nil, fmt.Errorf("remote %s finished action %s without a result", c.link.Address, key)
		case skipCache && e.response.GetCachedResult():
			return nil, fmt.Errorf("remote %s answered action %s from its cache, though told to skip it", c.link.Address, key)
		case code == codes.OK, code == codes.DeadlineExceeded:
			if err := checkResult(e.response.GetResult()); err != nil {
				return nil, err
			}
			return e.response, nil
		case e.starts >= maxStarts, len(missing) == 0 && !isTransient(code):
			return nil, c.finalError(outcome)
		case len(missing) > 0:
			if err := upload(ctx, missing); err != nil {
				return nil, err
			}
		}
		e.operation = ""
	}
}

// sendEmptyBlob uploads the empty blob once. The protocol says that it always exists, but Justbuild
// needs it to be sent.
func (c *Client) sendEmptyBlob(ctx context.Context) error {
	if c.sentEmptyBlob.Load() {
		return nil
	}
	if err := c.putSmall(ctx, cas.Sum(nil), cas.Bytes(nil), false); err != nil && codeOf(err) == codes.OK {
		return err
	}
	c.sentEmptyBlob.Store(true)
	return nil
}

type execution struct {
	call    *call
	request *repb.ExecuteRequest

	operation string // the engine's name for the run under way, once known
	starts    int
	response  *repb.ExecuteResponse
}

// startOrRejoin starts the action or rejoins its operation, and returns nil once there is a response.
// Any error is a failure of the stream, and may be retried.
func (e *execution) startOrRejoin(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	began, rejoining := time.Now(), e.operation != ""
	err := e.receive(ctx)
	if err == nil {
		return nil
	}
	// Load balancers close silent streams even when the action is fine, so a stream that lasted a
	// while does not count as a failed attempt.
	lasted := time.Since(began) > e.call.client.link.StallTimeout/2
	if lasted {
		e.call.resetRetries()
		e.call.Stall.Restart(0)
	}
	failure := status.Convert(err)
	switch code := failure.Code(); {
	case ctx.Err() != nil, code == codes.Unauthenticated:
		return err
	case rejoining && code == codes.NotFound:
		failure = status.New(codes.Aborted, "the engine lost the operation")
	case e.operation != "" && isBrokenStream(failure):
		return err
	case code == codes.Unavailable && !lasted:
		e.starts--
		return err
	case code == codes.DeadlineExceeded: // The stream timed out, not the command.
		failure = status.New(codes.Aborted, failure.Message())
	}
	e.response = &repb.ExecuteResponse{Status: failure.Proto()}
	return nil
}

// isBrokenStream reports whether the connection failed, as opposed to the engine. Only then is it safe
// to rejoin: after its own failure, Justbuild never answers WaitExecution.
func isBrokenStream(failure *status.Status) bool {
	switch failure.Code() {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled:
		return true
	}
	return strings.Contains(failure.Message(), "RST_STREAM") // gRPC gives some of these the code Internal.
}

func (e *execution) receive(ctx context.Context) error {
	engine := repb.NewExecutionClient(e.call.client.conn)
	var stream grpc.ServerStreamingClient[longrunningpb.Operation]
	err := e.call.Stall.Wait(func() (err error) {
		if e.operation != "" {
			stream, err = engine.WaitExecution(ctx, &repb.WaitExecutionRequest{Name: e.operation})
		} else {
			e.starts++
			stream, err = engine.Execute(ctx, e.request)
		}
		return err
	})
	if err != nil {
		return err
	}
	for {
		operation, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return status.Error(codes.Unavailable, "the stream ended before the action")
		} else if err != nil {
			return err
		}
		if name := operation.GetName(); name != "" {
			e.operation = name
		}
		if operation.GetDone() {
			e.response = responseOf(operation)
			return nil
		}
	}
}

func responseOf(operation *longrunningpb.Operation) *repb.ExecuteResponse {
	response := &repb.ExecuteResponse{Status: operation.GetError()}
	if response.Status == nil && operation.GetResponse().UnmarshalTo(response) != nil {
		return &repb.ExecuteResponse{}
	}
	return response
}

func missingBlobs(outcome *status.Status) []cas.Digest {
	var missing []cas.Digest
	for _, detail := range outcome.Details() {
		failure, _ := detail.(*errdetails.PreconditionFailure)
		for _, violation := range failure.GetViolations() {
			digest, err := cas.ParseDigest(strings.TrimPrefix(violation.GetSubject(), "blobs/"))
			if err == nil && violation.GetType() == "MISSING" {
				missing = append(missing, digest)
			}
		}
	}
	return missing
}

// probe checks that the engine is alive while an action is silent, by making a call that is subject to
// the stall timeout. Concurrent executions share one probe. gRPC's keepalive pings cannot do this,
// because servers disconnect clients that send them often.
func (c *Client) probe(ctx context.Context, instance string) {
	ticker := time.NewTicker(c.link.StallTimeout / 2)
	defer ticker.Stop()
	for {
		seen := c.probes.Load()
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if c.probes.CompareAndSwap(seen, seen+1) {
			_, _ = c.getCapabilities(c.link.Lifetime, instance)
		}
	}
}
