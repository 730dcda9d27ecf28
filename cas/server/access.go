package server

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// An Authorizer says what the caller of ctx, a gRPC call's context, may do under
// an instance name. Its error reaches the caller, as UNAUTHENTICATED unless it
// wraps ErrUndecided.
type Authorizer func(ctx context.Context, instance string) (Grant, error)

// ErrUndecided is an Authorizer's way to ask that the call be tried again later.
var ErrUndecided = errors.New("cannot check credentials now")

// A Grant is what one caller may do under one instance name.
type Grant struct {
	// Caller names the caller in logs and refusals.
	Caller                    string
	ReadBlobs, WriteBlobs     bool
	ReadResults, WriteResults bool
}

type need string

const (
	useCache     need = "use the cache"
	readBlobs    need = "read blobs"
	writeBlobs   need = "write blobs"
	readResults  need = "read results"
	writeResults need = "write results"
)

func (g Grant) covers(n need) bool {
	switch n {
	case readBlobs:
		return g.ReadBlobs
	case writeBlobs:
		return g.WriteBlobs
	case readResults:
		return g.ReadResults
	case writeResults:
		return g.WriteResults
	}
	return g.ReadBlobs || g.WriteBlobs || g.ReadResults || g.WriteResults
}

// admit is the first thing that every method does.
func (s *service) admit(ctx context.Context, instance string, n need) (Grant, error) {
	if err := checkInstance(instance); err != nil {
		return Grant{}, err
	}
	if s.authorizer == nil {
		return Grant{ReadBlobs: true, WriteBlobs: true, ReadResults: true, WriteResults: true}, nil
	}
	grant, err := s.authorizer(ctx, instance)
	switch {
	case errors.Is(err, ErrUndecided):
		return Grant{}, status.Error(codes.Unavailable, err.Error())
	case err != nil:
		return Grant{}, status.Error(codes.Unauthenticated, err.Error())
	case !grant.covers(n):
		return Grant{}, status.Errorf(codes.PermissionDenied, "%s may not %s under the instance name %q", grant.Caller, n, instance)
	}
	return grant, nil
}
