package engine

import (
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/remote"
)

// blobsAtOnce is high, because the client puts concurrent calls into one batch.
const blobsAtOnce = 256

// An upload is one command's sending of blobs, which other commands may wait for.
type upload struct {
	done chan struct{}
	err  error
}

// sendOnce is send, but leaves out the blobs that another command has sent or is sending, as
// most commands share most of their files. sent maps each such blob's digest to its *upload.
func sendOnce(ctx context.Context, client *remote.Client, sent *sync.Map, blobs map[cas.Digest]cas.Source) error {
	own, mine := &upload{done: make(chan struct{})}, map[cas.Digest]cas.Source{}
	others := map[*upload]bool{}
	for digest, source := range blobs {
		if other, taken := sent.LoadOrStore(digest, own); taken {
			others[other.(*upload)] = true
		} else {
			mine[digest] = source
		}
	}
	_, own.err = send(ctx, client, mine)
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
			_, err := send(ctx, client, blobs)
			return err
		}
	}
	return nil
}

// send uploads the blobs that the service lacks, and counts them.
func send(ctx context.Context, client *remote.Client, blobs map[cas.Digest]cas.Source) (int, error) {
	missing, err := client.Missing(ctx, slices.Collect(maps.Keys(blobs)))
	if err != nil {
		return 0, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(blobsAtOnce)
	for _, digest := range missing {
		group.Go(func() error { return client.Put(ctx, digest, blobs[digest]) })
	}
	return len(missing), group.Wait()
}
