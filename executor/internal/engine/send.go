package engine

import (
	"context"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/tq/tq/cas"
	"golang.org/x/sync/errgroup"
)

// blobsAtOnce is many, since calls that meet share a batch.
const blobsAtOnce = 256

// A sending is one command's upload of blobs, which others may need too.
type sending struct {
	done chan struct{}
	err  error
}

func (e *Engine) file(path string) cas.Source {
	return func() (io.ReadCloser, error) { return os.Open(filepath.Join(e.Root, path)) }
}

// sendOnce is send for the blobs that no other command has seen to, as most share most of their files.
func (e *Engine) sendOnce(ctx context.Context, blobs map[cas.Digest]cas.Source) error {
	own, mine := &sending{done: make(chan struct{})}, map[cas.Digest]cas.Source{}
	others := map[*sending]bool{}
	for digest, source := range blobs {
		if other, taken := e.sent.LoadOrStore(digest, own); taken {
			others[other.(*sending)] = true
		} else {
			mine[digest] = source
		}
	}
	_, own.err = e.send(ctx, mine)
	close(own.done)
	if own.err != nil {
		return own.err
	}
	for other := range others {
		select {
		case <-other.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		if other.err != nil {
			_, err := e.send(ctx, blobs)
			return err
		}
	}
	return nil
}

// send uploads the blobs that the service lacks, and counts them.
func (e *Engine) send(ctx context.Context, blobs map[cas.Digest]cas.Source) (int, error) {
	missing, err := e.Client.Missing(ctx, slices.Collect(maps.Keys(blobs)))
	if err != nil {
		return 0, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(blobsAtOnce)
	for _, digest := range missing {
		group.Go(func() error { return e.Client.Put(ctx, digest, blobs[digest]) })
	}
	return len(missing), group.Wait()
}
