package remote_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/remote"
	"github.com/tq/tq/internal/remotetest"
)

type (
	operations = grpc.ServerStreamingServer[longrunningpb.Operation]
	// A turn is how an engine answers one call.
	turn func(operations) error
)

// A scriptedEngine takes its turns in order, and repeats the last.
type scriptedEngine struct {
	mu    sync.Mutex
	turns []turn
	log   []string
}

func (e *scriptedEngine) note(event string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.log = append(e.log, event)
}

func (e *scriptedEngine) play(event string, stream operations) error {
	e.note(event)
	e.mu.Lock()
	next := e.turns[0]
	if len(e.turns) > 1 {
		e.turns = e.turns[1:]
	}
	e.mu.Unlock()
	return next(stream)
}

func (e *scriptedEngine) Execute(request *repb.ExecuteRequest, stream operations) error {
	if request.GetInstanceName() != "pr-1" || !request.GetSkipCacheLookup() {
		return status.Errorf(codes.InvalidArgument, "unexpected %v", request)
	}
	return e.play("execute", stream)
}

func (e *scriptedEngine) WaitExecution(request *repb.WaitExecutionRequest, stream operations) error {
	return e.play("wait-"+request.GetName(), stream)
}

func fail(err error) turn { return func(operations) error { return err } }

func startThen(next turn) turn {
	return func(stream operations) error {
		if err := stream.Send(&longrunningpb.Operation{Name: "op"}); err != nil {
			return err
		}
		return next(stream)
	}
}

func respond(result *repb.ActionResult, outcome error) turn {
	return startThen(func(stream operations) error {
		response, err := anypb.New(&repb.ExecuteResponse{Result: result, Status: status.Convert(outcome).Proto()})
		if err != nil {
			return err
		}
		return stream.Send(&longrunningpb.Operation{Name: "op", Done: true, Result: &longrunningpb.Operation_Response{Response: response}})
	})
}

func execute(ctx context.Context, client *remote.Client, upload func(context.Context, []cas.Digest) error) (*repb.ExecuteResponse, error) {
	return client.Execute(ctx, "pr-1", cas.Key(cas.Sum([]byte("action"))), true, upload)
}

func TestExecute(t *testing.T) {
	lost := cas.Sum([]byte("lost"))
	lacking, err := status.New(codes.FailedPrecondition, "lacks a blob").WithDetails(&errdetails.PreconditionFailure{
		Violations: []*errdetails.PreconditionFailure_Violation{{Type: "MISSING", Subject: "blobs/" + lost.String()}},
	})
	wantError(t, err, nil)
	exit3 := &repb.ActionResult{ExitCode: 3}
	finish, cut := respond(exit3, nil), fail(status.Error(codes.Unavailable, "cut"))
	for _, c := range []struct {
		name  string
		turns []turn
		log   string
		want  string // in the error, or "" for exit3
	}{
		{"a failed command", []turn{finish}, "execute", ""},
		{"a timeout is not retried", []turn{respond(exit3, status.Error(codes.DeadlineExceeded, "slow"))}, "execute", ""},
		{"a cut stream is rejoined", []turn{startThen(cut), cut, finish}, "execute wait-op wait-op", ""},
		{"a stream that ends early is rejoined", []turn{startThen(fail(nil)), finish}, "execute wait-op", ""},
		{"cut before it has a name", []turn{cut, finish}, "execute execute", ""},
		{"a stream's deadline is no timeout", []turn{fail(status.Error(codes.DeadlineExceeded, "proxy")), finish}, "execute execute", ""},
		{"an engine's own failure is not waited on", []turn{startThen(fail(status.Error(codes.Internal, "bug"))), finish}, "execute execute", ""},
		{"a forgotten operation", []turn{startThen(cut), fail(status.Error(codes.NotFound, "op")), finish}, "execute wait-op execute", ""},
		{"a lost worker", []turn{respond(nil, status.Error(codes.Unavailable, "worker")), finish}, "execute execute", ""},
		{"blobs missing, said either way", []turn{fail(lacking.Err()), respond(nil, lacking.Err()), finish}, "execute upload execute upload execute", ""},
		{"blobs always missing", []turn{fail(lacking.Err())}, "execute upload execute upload execute upload execute", "lacks a blob"},
		{"always an internal error", []turn{fail(status.Error(codes.Internal, "bug"))}, "execute execute execute execute", "bug"},
		{"no such worker", []turn{fail(status.Error(codes.FailedPrecondition, "no worker"))}, "execute", "no worker"},
		{"no result", []turn{respond(nil, nil)}, "execute", "without a result"},
		{"a malformed result", []turn{respond(&repb.ActionResult{StdoutDigest: &repb.Digest{Hash: "x"}}, nil)}, "execute", "damaged"},
		{"an error in the operation", []turn{func(stream operations) error {
			return stream.Send(&longrunningpb.Operation{Done: true, Result: &longrunningpb.Operation_Error{Error: status.New(codes.InvalidArgument, "odd").Proto()}})
		}}, "execute", "odd"},
	} {
		t.Run(c.name, func(t *testing.T) {
			engine := &scriptedEngine{turns: c.turns}
			_, client := startMock(t, remotetest.Config{Execution: engine})
			response, err := execute(t.Context(), client, func(_ context.Context, missing []cas.Digest) error {
				if !slices.Equal(missing, []cas.Digest{lost}) {
					t.Errorf("asked to upload %v", missing)
				}
				engine.note("upload")
				return nil
			})
			if c.want == "" && response.GetResult().GetExitCode() != 3 || c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want)) {
				t.Errorf("got %v, %v", response, err)
			}
			if log := strings.Join(engine.log, " "); log != c.log {
				t.Errorf("the engine saw %q, want %q", log, c.log)
			}
			wantError(t, lookUp(t.Context(), client), cas.ErrNotFound)
		})
	}
}

func TestSilentExecutionIsNoStall(t *testing.T) {
	t.Parallel()
	probes := make(chan struct{}, 100)
	// Beside the first call for capabilities, three probes outlast the client's patience.
	engine := &scriptedEngine{turns: []turn{func(stream operations) error {
		for range 4 {
			<-probes
		}
		return respond(&repb.ActionResult{}, nil)(stream)
	}}}
	mock := remotetest.Start(t, remotetest.Config{Execution: engine})
	mock.SetFaults(remotetest.Faults{Before: func(_ context.Context, method string) error {
		if method == "GetCapabilities" {
			probes <- struct{}{}
		}
		return nil
	}})
	_, err := execute(t.Context(), connect(t, remote.Options{Address: mock.Address, StallTimeout: 2 * time.Second}), nil)
	wantError(t, err, nil)
}

func TestEngineGoesAway(t *testing.T) {
	t.Parallel()
	for _, leave := range []func(*remotetest.Server){
		(*remotetest.Server).Stop,
		func(mock *remotetest.Server) { mock.SetFaults(remotetest.Faults{Stall: true}) },
	} {
		servers := make(chan *remotetest.Server, 1)
		mock := remotetest.Start(t, remotetest.Config{Execution: &scriptedEngine{turns: []turn{startThen(func(stream operations) error {
			go leave(<-servers)
			<-stream.Context().Done()
			return nil
		})}}})
		servers <- mock
		_, err := execute(t.Context(), connect(t, remote.Options{Address: mock.Address, StallTimeout: shortPatience}), nil)
		wantError(t, err, cas.ErrUnavailable)
	}
}

func TestCacheExecutesNothing(t *testing.T) {
	_, client := startMock(t, remotetest.Config{})
	_, err := execute(t.Context(), client, nil)
	wantError(t, err, errors.ErrUnsupported)
}
