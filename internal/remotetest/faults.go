package remotetest

import (
	"context"
	"path"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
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
	if err := s.currentFaults().Rounds.wait(ctx, request); err != nil {
		return nil, err
	}
	return handle(ctx, request)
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
