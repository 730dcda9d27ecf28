package results

import (
	"context"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/tq/tq/cas"
)

// A remote puts calls that overlap into one batch, so many are kept under way.
const blobsAtOnce = 512

// copyBlobs copies those of digests that the destination lacks.
func copyBlobs(ctx context.Context, to, from cas.Blobs, digests []cas.Digest) error {
	return putMissing(ctx, to, digests, from.Get)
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
