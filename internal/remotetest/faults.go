package remotetest

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/tq/tq/cas"
)

// Faults says how a server misbehaves. A download is a call that reads blobs,
// and an upload one that writes blobs or a result.
type Faults struct {
	// Stall leaves every call unanswered, and the other two only downloads or uploads.
	Stall, StallDownloads, StallUploads bool
	// Reset breaks the connection at every call.
	Reset bool
	// Drip streams a few bytes at a time, and leaves batch downloads unanswered.
	Drip bool
	// CutAfter breaks each stream, either way, once it has carried that many bytes.
	CutAfter int
	// DropBlobs answers every download with NotFound.
	DropBlobs bool
	// WrongBytes flips a bit in every blob served.
	WrongBytes bool
	// Overlong serves every blob with 8 MiB of zeros after it, compressed unless streamed plain.
	Overlong bool
	// Full answers uploads with ResourceExhausted.
	Full bool
	// ReadOnly denies uploads, and says so in its capabilities.
	ReadOnly bool
	// OnlyInstance, if set, is the one instance name that is served.
	OnlyInstance string
	// BlobsOnlyIn, if set, is the one instance name under which blobs can be read in a batch.
	BlobsOnlyIn string
	// KeepFirstResult takes a second result for a key, and drops it.
	KeepFirstResult bool
	// MaxTimeout, if set, is the longest that an engine allows.
	MaxTimeout time.Duration
	// Token is the bearer token that calls must carry. A refusal quotes the one it got.
	Token string
	// Before runs ahead of each call with its short name. Its error is the answer.
	Before func(ctx context.Context, method string) error
	// Entry runs ahead of each entry of a batch. Its error is that entry's answer.
	Entry func() error
	// Rounds holds back lookups and batch downloads.
	Rounds *Rounds
}

// SetFaults replaces the faults, for calls that start from now on.
func (s *Server) SetFaults(faults Faults) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = faults
}

func (s *Server) currentFaults() Faults {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.faults
}

func (s *Server) interceptUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if err := s.applyFaults(ctx, path.Base(info.FullMethod)); err != nil {
		return nil, err
	}
	if answer, err := s.differ(request); answer != nil || err != nil {
		return answer, err
	}
	if err := s.currentFaults().Rounds.wait(ctx, request); err != nil {
		return nil, err
	}
	return handle(ctx, request)
}

// differ answers a request in the way of another maker's server, or returns two nils.
func (s *Server) differ(request any) (any, error) {
	faults := s.currentFaults()
	if named, ok := request.(interface{ GetInstanceName() string }); ok && faults.OnlyInstance != "" && named.GetInstanceName() != faults.OnlyInstance {
		return nil, status.Errorf(codes.InvalidArgument, "%q is not configured", named.GetInstanceName())
	}
	switch request := request.(type) {
	case *repb.BatchReadBlobsRequest:
		if faults.BlobsOnlyIn != "" && request.GetInstanceName() != faults.BlobsOnlyIn {
			return nil, status.Error(codes.NotFound, "no such blob in this instance")
		}
	case *repb.UpdateActionResultRequest:
		if !faults.KeepFirstResult {
			break
		}
		digest, err := parseDigest(request.GetActionDigest())
		if s.Results()[ResultKey{request.GetInstanceName(), cas.Key(digest)}] != nil {
			return request.GetActionResult(), err
		}
	}
	return nil, nil
}

func (s *Server) interceptStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	if err := s.applyFaults(stream.Context(), path.Base(info.FullMethod)); err != nil {
		return err
	}
	return handle(service, stream)
}

func (s *Server) applyFaults(ctx context.Context, method string) error {
	s.mu.Lock()
	s.calls[method]++
	faults := s.faults
	s.mu.Unlock()
	if faults.Before != nil {
		if err := faults.Before(ctx, method); err != nil {
			return err
		}
	}
	download := method == "Read" || method == "BatchReadBlobs"
	upload := method == "Write" || method == "BatchUpdateBlobs" || method == "UpdateActionResult"
	tokens := metadata.ValueFromIncomingContext(ctx, "authorization")
	switch {
	case faults.Stall, faults.StallDownloads && download, faults.StallUploads && upload, faults.Drip && method == "BatchReadBlobs":
		<-ctx.Done()
		return ctx.Err()
	case faults.Reset:
		s.ResetConnections()
		return status.Error(codes.Unavailable, "reset")
	case faults.Token != "" && !slices.Contains(tokens, "Bearer "+faults.Token):
		return status.Errorf(codes.Unauthenticated, "unknown token %s", strings.TrimPrefix(strings.Join(tokens, " "), "Bearer "))
	case faults.ReadOnly && upload:
		return status.Error(codes.PermissionDenied, "this cache is read-only")
	case faults.Full && upload:
		return status.Error(codes.ResourceExhausted, "this cache is full")
	}
	return nil
}
