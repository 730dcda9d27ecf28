package actions

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/tq/tq/cas"
	"golang.org/x/sync/errgroup"
)

// Calls that meet share a batch, so many are kept under way.
const (
	blobsAtOnce   = 512
	uploadsAtOnce = 64
)

// transfers is the run's dealings with the remote.
type transfers struct {
	uploads  sync.WaitGroup
	slots    chan struct{}
	setUp    sync.Once
	warned   sync.Once
	diskWarn sync.Once
}

// remoteFailed warns once in a run.
func (c *Cache) remoteFailed(ctx context.Context, err error) {
	if ctx.Err() == nil {
		c.transfer.warned.Do(func() { c.Warn(fmt.Sprintf("remote cache: %v; the run goes on without what it lacks", err)) })
	}
}

func (c *Cache) diskFailed(err error) {
	c.transfer.diskWarn.Do(func() {
		c.Warn(fmt.Sprintf("the store at %s cannot be written: %v; free it, or set TQ_CACHE_DIR", c.Store.Dir(), err))
	})
}

// copyBlobs gives to those of digests that it lacks.
func copyBlobs(ctx context.Context, to, from cas.Blobs, digests []cas.Digest) error {
	missing, err := to.Missing(ctx, digests)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(blobsAtOnce)
	for _, digest := range missing {
		group.Go(func() error {
			return to.Put(ctx, digest, func() (io.ReadCloser, error) { return from.Get(ctx, digest) })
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

func (c *Cache) through(s shelf) cas.Blobs {
	if s.remote {
		return readThrough{c.Store, s.Store}
	}
	return c.Store
}

// download copies a remote's result to the same scope on disk.
func (c *Cache) download(ctx context.Context, b *base, action []byte, result *Result) error {
	blobs := result.blobs()
	if limit := c.Store.Limit(); limit > 0 && !result.fitsIn(limit, blobs) {
		return fmt.Errorf("the result of %s is larger than the store; raise TQ_CACHE_SIZE", result.Step)
	}
	// These were just worked out, and need not be fetched.
	for _, data := range [][]byte{action, b.commandBytes, b.inputs.Tree(), result.reads.encode()} {
		if _, err := c.putBytes(ctx, data); err != nil {
			return err
		}
	}
	if err := copyBlobs(ctx, c.Store, c.Remote, blobs); err != nil {
		return err
	}
	return c.onDisk(result.Scope).file(ctx, b, action, result)
}

// fitsIn bounds both the blobs that a result would bring and the files that it would
// write, of which a small tree can name millions for one blob.
func (r *Result) fitsIn(limit int64, blobs []cas.Digest) bool {
	room := limit
	for _, digest := range blobs {
		if room -= digest.Size; room < 0 {
			return false
		}
	}
	room = limit
	for _, entry := range r.Outputs.All() {
		if room -= entry.Digest.Size; room < 0 {
			return false
		}
	}
	return true
}

// file makes a result, whose blobs the shelf has, known there.
func (s shelf) file(ctx context.Context, b *base, action []byte, result *Result) error {
	if err := s.put(ctx, action, result.entry()); err != nil || result.Withdrawn {
		return err
	}
	if !s.remote {
		return errors.Join(s.index(ctx, b, result), s.markLatest(ctx, result))
	}
	var group errgroup.Group // a run ends with these round trips
	group.Go(func() error { return s.index(ctx, b, result) })
	group.Go(func() error { return s.markLatest(ctx, result) })
	return group.Wait()
}

// upload sends a result to the remote while the run goes on.
func (c *Cache) upload(ctx context.Context, b *base, action []byte, result *Result) {
	remote, shared := c.onRemote(result.Scope)
	if !shared {
		return
	}
	t := &c.transfer
	t.setUp.Do(func() { t.slots = make(chan struct{}, uploadsAtOnce) })
	blobs := result.blobs()
	t.uploads.Go(func() {
		t.slots <- struct{}{}
		defer func() { <-t.slots }()
		err := copyBlobs(ctx, remote, c.Store, blobs)
		if err == nil {
			err = remote.file(ctx, b, action, result)
		}
		if err != nil {
			c.remoteFailed(ctx, fmt.Errorf("upload: %w", err))
		}
	})
}

// CopyBlob writes a blob of a result to an empty file. One that the disk has lost is fetched again.
func (c *Cache) CopyBlob(ctx context.Context, digest cas.Digest, to *os.File) error {
	err := c.Store.CopyTo(ctx, digest, to)
	if c.Remote == nil || !errors.Is(err, cas.ErrNotFound) && !errors.Is(err, cas.ErrDamaged) {
		return err
	}
	if copyBlobs(ctx, c.Store, c.Remote, []cas.Digest{digest}) != nil {
		return err
	}
	if _, err := to.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if err := to.Truncate(0); err != nil {
		return err
	}
	return c.Store.CopyTo(ctx, digest, to)
}

// putBytes stores a record of tq's own, once in a run.
func (c *Cache) putBytes(ctx context.Context, data []byte) (cas.Digest, error) {
	digest := cas.Sum(data)
	if _, done := c.written.Load(digest); done {
		return digest, nil
	}
	err := c.Store.Put(ctx, digest, cas.Bytes(data))
	if err == nil {
		c.written.Store(digest, nil)
	}
	return digest, err
}
