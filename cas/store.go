// Package cas says where bytes live: digests, Merkle trees, and the two small
// interfaces that every store offers. All that is stored is a message of the
// Remote Execution API v2, or a file's bytes, under its SHA-256.
//
// A store never hands out bytes that differ from their digest, and is safe for
// concurrent use.
package cas

import (
	"bytes"
	"context"
	"errors"
	"io"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
)

var (
	// ErrNotFound means that a store lacks a blob or a result.
	ErrNotFound = errors.New("not found")
	// ErrDamaged means that bytes differ from their digest or checksum.
	ErrDamaged = errors.New("damaged")
	// ErrDenied means that a server refused the caller's credentials, or their absence.
	ErrDenied = errors.New("denied")
	// ErrUnavailable means that a client has given up on its remote for good.
	ErrUnavailable = errors.New("unavailable")
)

// A Source opens a blob's bytes from the start. A store may call it again to retry.
type Source func() (io.ReadCloser, error)

// Blobs holds bytes under their digests. The empty blob always exists.
type Blobs interface {
	// Missing returns those of digests that the store lacks.
	Missing(ctx context.Context, digests []Digest) ([]Digest, error)
	// Get opens a blob. If its bytes are wrong, the last read gives ErrDamaged instead of io.EOF, so
	// do not trust them before the end.
	Get(ctx context.Context, digest Digest) (io.ReadCloser, error)
	// Put stores a blob, or fails with ErrDamaged if its bytes are not digest's.
	Put(ctx context.Context, digest Digest, source Source) error
}

// Results holds the results of actions. Each instance name is a separate namespace.
type Results interface {
	// GetResult does not promise that the blobs which the result names exist.
	GetResult(ctx context.Context, instance string, key Key) (*repb.ActionResult, error)
	// PutResult replaces any earlier result. Store the blobs that it names first.
	PutResult(ctx context.Context, instance string, key Key, result *repb.ActionResult) error
}

// A Store holds both blobs and results.
type Store interface {
	Blobs
	Results
}

// A Remote is a store that machines share.
type Remote interface {
	// In returns the store for one instance name. A remote may keep the blobs of instances apart too.
	In(instance string) Store
	// Flush returns once other machines can read all that was put.
	Flush(ctx context.Context) error
	// CanWrite reports whether this machine's credentials may write the results of an instance.
	CanWrite(ctx context.Context, instance string) (bool, error)
	Close() error
}

// Bytes returns a Source that reads data.
func Bytes(data []byte) Source {
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
}

// ReadAll reads a blob into memory, so the caller must check that digest.Size is reasonable.
func ReadAll(ctx context.Context, blobs Blobs, digest Digest) ([]byte, error) {
	blob, err := blobs.Get(ctx, digest)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	var data bytes.Buffer
	data.Grow(int(min(digest.Size, 1<<20)) + bytes.MinRead)
	if _, err := data.ReadFrom(blob); err != nil {
		return nil, err
	}
	return data.Bytes(), nil
}
