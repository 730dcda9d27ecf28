package results

import (
	"context"
	"io"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tq/tq/cas"
)

// A remote puts calls that overlap into one batch, so many are kept under way.
const blobsAtOnce = 512

// copyBlobs copies those of digests that the destination lacks.
func copyBlobs(ctx context.Context, to, from cas.Blobs, digests []cas.Digest) error {
	return putMissing(ctx, to, digests, from.Get)
}

// putWith is putMissing for some messages too.
func putWith(ctx context.Context, to cas.Blobs, messages [][]byte, digests []cas.Digest, get func(context.Context, cas.Digest) (io.ReadCloser, error)) error {
	inMemory := map[cas.Digest]cas.Source{}
	for _, message := range messages {
		inMemory[cas.Sum(message)] = cas.Bytes(message)
	}
	return putMissing(ctx, to, slices.AppendSeq(slices.Clip(digests), maps.Keys(inMemory)), func(ctx context.Context, d cas.Digest) (io.ReadCloser, error) {
		if source := inMemory[d]; source != nil {
			return source()
		}
		return get(ctx, d)
	})
}

func putMissing(ctx context.Context, to cas.Blobs, digests []cas.Digest, get func(context.Context, cas.Digest) (io.ReadCloser, error)) error {
	missing, err := to.Missing(ctx, digests)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(blobsAtOnce)
	for _, digest := range missing {
		group.Go(func() error {
			return to.Put(ctx, digest, func() (io.ReadCloser, error) { return get(ctx, digest) })
		})
	}
	return group.Wait()
}

// readThrough reads a remote's blobs by way of the disk.
type readThrough struct {
	cas.Blobs
	remote cas.Blobs
}

func (t readThrough) Get(ctx context.Context, digest cas.Digest) (io.ReadCloser, error) {
	blob, err := t.Blobs.Get(ctx, digest)
	if err == nil {
		return blob, nil
	}
	if err := t.Put(ctx, digest, func() (io.ReadCloser, error) { return t.remote.Get(ctx, digest) }); err != nil {
		return nil, err
	}
	return t.Blobs.Get(ctx, digest)
}
