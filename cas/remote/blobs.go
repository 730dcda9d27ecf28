package remote

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"

	"github.com/tq/tq/cas"
)

const (
	// smallBlobBytes is the most that travels in a batch, and the size of a stream's chunks.
	smallBlobBytes = 128 << 10
	// checkMissingBytes is the size from which an upload costs more than asking whether it is needed.
	checkMissingBytes = 1 << 20
	// digestsPerEntry lets a long list be spread over batches of any limit.
	digestsPerEntry = 500
)

// Missing returns those of digests that the server lacks, in their order.
func (c *Client) Missing(ctx context.Context, digests []cas.Digest) ([]cas.Digest, error) {
	if err := c.link.Stopped(ctx); err != nil {
		return nil, err
	}
	c.prefetchCapabilities(c.instance) // An upload usually follows, and needs them.
	var entries []*batchEntry
	for part := range slices.Chunk(slices.DeleteFunc(slices.Clone(digests), cas.Digest.IsEmpty), digestsPerEntry) {
		e := &batchEntry{digests: part, size: int64(len(part)) * entryBytes}
		c.finds.add(e)
		entries = append(entries, e)
	}
	var missing []cas.Digest
	for _, e := range entries {
		if err := c.waitFor(ctx, e); err != nil {
			return nil, err
		}
		missing = append(missing, e.digests...)
	}
	return missing, nil
}

// Get opens a blob. An open blob holds memory that other calls may be waiting
// for, so read and close it without waiting on another Get.
func (c *Client) Get(ctx context.Context, digest cas.Digest) (io.ReadCloser, error) {
	if digest.IsEmpty() {
		return io.NopCloser(bytes.NewReader(nil)), nil
	}
	supported, err := c.cacheCapabilities(ctx)
	if err != nil {
		return nil, err
	}
	get := c.download
	if c.isSmall(digest) {
		get = c.getSmall
	}
	blob, err := get(ctx, digest, slices.Contains(supported.GetSupportedCompressors(), repb.Compressor_ZSTD))
	if err != nil {
		return nil, annotate("blob", digest, err)
	}
	return cas.Verify(blob, digest), nil
}

// Put stores a blob. It asks first whether the server lacks a large one; for
// small ones, ask with Missing for many at once.
func (c *Client) Put(ctx context.Context, digest cas.Digest, source cas.Source) error {
	if digest.IsEmpty() {
		_, err := source.Verified(digest).ReadAll()
		return err
	}
	supported, err := c.cacheCapabilities(ctx)
	if err != nil {
		return err
	}
	if limit := supported.GetMaxCasBlobSizeBytes(); limit > 0 && digest.Size > limit {
		return fmt.Errorf("blob %s is over the limit of %d bytes that remote %s sets", digest, limit, c.link.Address)
	}
	if c.isSmall(digest) {
		return c.putSmall(ctx, digest, source, slices.Contains(supported.GetSupportedBatchUpdateCompressors(), repb.Compressor_ZSTD))
	}
	if digest.Size >= checkMissingBytes {
		if missing, err := c.Missing(ctx, []cas.Digest{digest}); len(missing) == 0 {
			return err
		}
	}
	return c.upload(ctx, digest, source, slices.Contains(supported.GetSupportedCompressors(), repb.Compressor_ZSTD))
}

func (c *Client) isSmall(digest cas.Digest) bool {
	return digest.Size <= min(smallBlobBytes, c.batchBytes.Load()-entryBytes)
}

func (c *Client) waitFor(ctx context.Context, e *batchEntry) error {
	if err := c.link.Await(ctx, e.done); err != nil {
		return err
	}
	return e.err
}

func (c *Client) getSmall(ctx context.Context, digest cas.Digest, zstd bool) (io.ReadCloser, error) {
	e := &batchEntry{digest: digest, size: digest.Size + entryBytes, compressed: zstd && digest.Size >= minCompressBytes}
	release, err := c.link.Reserve(ctx, c.batchMemory, e.size)
	if err != nil {
		return nil, err
	}
	defer release()
	c.gets.add(e)
	if err := c.waitFor(ctx, e); err != nil {
		return nil, err
	}
	data := e.data
	if e.compressed {
		if data, err = c.codec.decompress(data, digest.Size); err != nil {
			return nil, err
		}
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

func (c *Client) putSmall(ctx context.Context, digest cas.Digest, source cas.Source, zstd bool) error {
	e := &batchEntry{digest: digest, size: digest.Size + entryBytes}
	release, err := c.link.Reserve(ctx, c.batchMemory, e.size)
	if err != nil {
		return err
	}
	defer release()
	if e.data, err = source.Verified(digest).ReadAll(); err != nil {
		return err
	}
	if zstd && digest.Size >= minCompressBytes {
		if compressed := c.codec.compress(e.data); len(compressed) < len(e.data) {
			e.data, e.compressed = compressed, true
		}
	}
	c.puts.add(e)
	return c.waitFor(ctx, e)
}
