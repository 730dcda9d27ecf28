// Package bucket is a cas.Remote with no server of its own: on S3 or in a shared folder.
//
// All that an instance writes lies under its name, in few objects:
//
//	INSTANCE/packs/NAME    many small blobs, compressed together, or one large blob
//	INSTANCE/index/NAME    the results, and the blobs that each pack holds
//
// No object is ever changed. A writer merges the indexes that it finds with what it adds, writes
// that under a new name, and then deletes those that it merged. So writers need no lock, and a reader
// merges whatever it finds. Any object may be deleted at any time, which causes only misses.
package bucket

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/url"
	"slices"
	"sync"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"golang.org/x/sync/semaphore"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/internal/link"
	"github.com/tq/tq/cas/internal/objects"
)

// A Merge returns what to keep of two passing results that were written for one key at once.
type Merge func(newer, older *repb.ActionResult) *repb.ActionResult

// A Bucket is safe for concurrent use.
type Bucket struct {
	objects  *objects.Store
	base     string
	merge    Merge
	memory   *semaphore.Weighted // for blobs that wait for their pack
	unpacked unpacked

	mu        sync.Mutex
	instances map[string]*instance
}

// Open returns the bucket at an s3:// or file:// address. It makes no request. Every instance may
// use the blobs of the instance base.
func Open(address *url.URL, options link.Options, base string, merge Merge) (_ *Bucket, err error) {
	b := &Bucket{base: base, merge: merge, memory: semaphore.NewWeighted(pendingBytes), instances: map[string]*instance{}}
	if address.Scheme == "s3" {
		b.objects, err = objects.S3(address, options.Getenv, link.New(options))
	} else {
		b.objects, err = objects.Folder(address, link.New(options))
	}
	return b, err
}

func (b *Bucket) instance(name string) *instance {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.instances[name] == nil {
		b.instances[name] = newInstance(b, name)
	}
	return b.instances[name]
}

// In returns the store for an instance.
func (b *Bucket) In(name string) cas.Store {
	if name == b.base {
		return store{b.instance(name)}
	}
	return cas.Over(store{b.instance(name)}, b.In(b.base))
}

// Flush writes what is still held in memory.
func (b *Bucket) Flush(ctx context.Context) (err error) {
	b.mu.Lock()
	all := slices.Collect(maps.Values(b.instances))
	b.mu.Unlock()
	for _, in := range all {
		err = errors.Join(err, in.flush(ctx))
	}
	return err
}

// CanWrite finds out by writing an object that no index names.
func (b *Bucket) CanWrite(ctx context.Context, name string) (bool, error) {
	probe := b.instance(name).packs + "/probe"
	can, err := b.objects.CanWrite(ctx, probe, []byte("tq doctor"))
	if can {
		_ = b.objects.Remove(ctx, probe) // else it expires
	}
	return can, err
}

// Close ends all requests. What was not flushed is lost.
func (b *Bucket) Close() error {
	b.objects.Close()
	return b.unpacked.close()
}

// A store has the blobs of one instance, and the results of all.
type store struct{ in *instance }

func (s store) Missing(ctx context.Context, digests []cas.Digest) ([]cas.Digest, error) {
	return s.in.missing(ctx, digests)
}

func (s store) Get(ctx context.Context, digest cas.Digest) (io.ReadCloser, error) {
	if digest.IsEmpty() {
		return cas.Bytes(nil)()
	}
	blob, err := s.in.open(ctx, digest)
	if err != nil {
		return nil, err
	}
	return cas.Verify(blob, digest), nil
}

func (s store) Put(ctx context.Context, digest cas.Digest, source cas.Source) error {
	if digest.Size > maxPackedBytes {
		return s.in.putAlone(ctx, digest, source.Verified(digest))
	}
	return s.in.putPacked(ctx, digest, source.Verified(digest))
}

func (s store) GetResult(ctx context.Context, name string, key cas.Key) (*repb.ActionResult, error) {
	return s.in.bucket.instance(name).result(ctx, key)
}

func (s store) PutResult(ctx context.Context, name string, key cas.Key, result *repb.ActionResult) error {
	return s.in.bucket.instance(name).putResult(ctx, key, result)
}
