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

// An Authorizer returns ErrUndecided to ask that the call be tried again later.
var ErrUndecided = errors.New("cannot check credentials now")

// A Grant is what one caller may do under one instance name.
type Grant struct {
	// Caller names the caller in logs and refusals.
	Caller                    string
	ReadBlobs, WriteBlobs     bool
	ReadResults, WriteResults bool
}

type permission string

const (
	useCache     permission = "use the cache"
	readBlobs    permission = "read blobs"
	writeBlobs   permission = "write blobs"
	readResults  permission = "read results"
	writeResults permission = "write results"
)

func (g Grant) allows(p permission) bool {
	switch p {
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

// authorize checks the instance name and the caller's permission. Every method calls it first.
func (s *service) authorize(ctx context.Context, instance string, p permission) (Grant, error) {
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
	case !grant.allows(p):
		return Grant{}, status.Errorf(codes.PermissionDenied, "%s may not %s under the instance name %q", grant.Caller, p, instance)
	}
	return grant, nil
}
