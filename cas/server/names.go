package server

import (
	"slices"
	"strings"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/internal/instances"
)

const maxInstanceName = 1024

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func checkInstance(instance string) error {
	if len(instance) > maxInstanceName {
		return invalid("the instance name has %d bytes, and the limit is %d", len(instance), maxInstanceName)
	}
	if err := instances.Check(instance); err != nil {
		return invalid("%v", err)
	}
	return nil
}

func checkFunction(function repb.DigestFunction_Value) error {
	if function != repb.DigestFunction_UNKNOWN && function != repb.DigestFunction_SHA256 {
		return invalid("the digest function %s is not supported; use SHA256", function)
	}
	return nil
}

func parseDigest(p *repb.Digest) (cas.Digest, error) {
	digest, err := cas.FromProto(p)
	if err != nil {
		return cas.Digest{}, invalid("%v", err)
	}
	return digest, nil
}

// A resource is a blob as ByteStream names it.
type resource struct {
	instance string
	digest   cas.Digest
	zstd     bool
}

// storedSize is the committed_size that the protocol prescribes for a blob that is already stored.
func (r resource) storedSize() int64 {
	if r.zstd {
		return -1
	}
	return r.digest.Size
}

// parseResource reads [INSTANCE/][uploads/UUID/]{blobs|compressed-blobs/zstd}/HASH/SIZE,
// which in an upload may be followed by more segments.
func parseResource(name string, upload bool) (resource, error) {
	var r resource
	malformed := func() (resource, error) {
		if upload {
			return resource{}, invalid("%.200q is not of the form [INSTANCE/]uploads/UUID/blobs/HASH/SIZE", name)
		}
		return resource{}, invalid("%.200q is not of the form [INSTANCE/]blobs/HASH/SIZE", name)
	}
	if len(name) > 4*maxInstanceName {
		return malformed()
	}
	parts := strings.Split(strings.TrimPrefix(name, "/"), "/")
	keyword := slices.IndexFunc(parts, instances.Reserved)
	if keyword < 0 {
		return malformed()
	}
	r.instance, parts = strings.Join(parts[:keyword], "/"), parts[keyword:]
	if upload {
		if len(parts) < 2 || parts[0] != "uploads" {
			return malformed()
		}
		parts = parts[2:]
	}
	switch {
	case len(parts) >= 3 && parts[0] == "blobs":
		parts = parts[1:]
	case len(parts) >= 4 && parts[0] == "compressed-blobs" && parts[1] == "zstd":
		r.zstd, parts = true, parts[2:]
	case len(parts) >= 4 && parts[0] == "compressed-blobs":
		return resource{}, invalid("the compressor %.40q is not supported; use zstd", parts[1])
	default:
		return malformed()
	}
	if !upload && len(parts) > 2 {
		return malformed()
	}
	var err error
	if r.digest, err = cas.ParseDigest(parts[0] + "/" + parts[1]); err != nil {
		return resource{}, invalid("%v", err)
	}
	return r, nil
}
