package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/genproto/googleapis/bytestream"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/internal/link"
)

// streamCost estimates the memory of a stream: gRPC's window and zstd's.
func streamCost(digest cas.Digest) int64 { return min(max(digest.Size, 1<<20), 12<<20) }

// resourceName names a blob for ByteStream. upload is "" or "uploads/UUID/".
func (c *Client) resourceName(upload string, digest cas.Digest, compressed bool) string {
	name := upload + "blobs/" + digest.String()
	if compressed {
		name = upload + "compressed-blobs/zstd/" + digest.String()
	}
	if c.instance == "" {
		return name
	}
	return c.instance + "/" + name
}

// A download reads a blob's uncompressed bytes, without verifying them. If its stream breaks, it
// resumes on a new one.
type download struct {
	call     *call
	digest   cas.Digest
	transfer *link.Transfer
	release  func()

	chunks  *chunkReader
	decoder *zstd.Decoder // while the stream is compressed
	offset  int64
	err     error
}

func (c *Client) download(ctx context.Context, digest cas.Digest, compressed bool) (io.ReadCloser, error) {
	release, err := c.link.Reserve(ctx, c.downloadMemory, streamCost(digest))
	if err != nil {
		return nil, err
	}
	d := &download{call: c.newCall(ctx), digest: digest, release: release, transfer: c.link.Begin(digest.Size)}
	if err = d.open(compressed); err == nil && compressed {
		d.decoder = c.codec.decoders.Get().(*zstd.Decoder)
		err = d.decoder.Reset(d.chunks)
	}
	// Read one byte, so that Get itself reports a missing blob. Receiving a chunk is not enough:
	// Buildbarn sends an empty zstd frame before NotFound.
	first := make([]byte, 1)
	if err == nil {
		_, err = io.ReadFull(d, first)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		_ = d.Close()
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(first[:d.offset]), d), d}, nil
}

// open starts a stream at the offset reached.
func (d *download) open(compressed bool) error {
	c := d.call.client
	request := &bytestream.ReadRequest{ResourceName: c.resourceName("", d.digest, compressed), ReadOffset: d.offset}
	return d.call.do(func(ctx context.Context) error {
		// No real encoder adds this much. The limit stops an endless stream that decompresses to nothing.
		chunks := &chunkReader{stall: &d.call.Stall, allowance: d.digest.Size/8 + smallBlobBytes, size: d.digest.Size}
		err := d.call.Stall.Wait(func() (err error) {
			chunks.stream, err = c.byteStream.Read(ctx, request)
			return err
		})
		if err != nil {
			return err
		}
		d.chunks = chunks
		chunks.receive()
		return chunks.failure()
	})
}

func (d *download) Read(p []byte) (n int, err error) {
	for n == 0 && d.err == nil && len(p) > 0 {
		if d.decoder != nil {
			n, err = d.decoder.Read(p)
		} else {
			n, err = d.chunks.Read(p)
		}
		if n > 0 {
			d.offset += int64(n)
			d.call.Stall.Advance(n)
			d.call.resetRetries()
			d.transfer.AdvanceTo(d.offset)
		}
		if err != nil {
			d.err = d.resume(err)
		}
	}
	return n, d.err
}

// resume reopens a broken stream and returns nil, or returns the error that ends the download. The new
// stream is uncompressed, since Buildbarn ignores the offset of a compressed read.
func (d *download) resume(err error) error {
	broken := d.chunks.failure()
	switch {
	case broken == nil && errors.Is(err, io.EOF):
		return io.EOF
	case broken == nil:
		return errDecompressing(err)
	case d.offset == d.digest.Size && !errors.Is(broken, cas.ErrDamaged):
		return io.EOF // The stream broke after the last byte.
	}
	d.dropDecoder()
	if err := d.call.awaitRetry(broken); err != nil {
		return err
	}
	return d.open(false)
}

func (d *download) dropDecoder() {
	if d.decoder != nil {
		_ = d.decoder.Reset(nil)
		d.call.client.codec.decoders.Put(d.decoder)
		d.decoder = nil
	}
}

func (d *download) Close() error {
	if d.release != nil {
		d.call.End()
		d.dropDecoder()
		d.transfer.Finish()
		d.release()
		d.release, d.err = nil, fs.ErrClosed
	}
	return nil
}

// A chunkReader reads one stream, and fails if that exceeds size by more than allowance bytes.
type chunkReader struct {
	stream          bytestream.ByteStream_ReadClient
	stall           *link.StallTimer
	size, allowance int64

	received int64
	chunk    []byte
	err      error
}

func (r *chunkReader) receive() {
	r.err = r.stall.Wait(func() error {
		response, err := r.stream.Recv()
		r.chunk = response.GetData()
		return err
	})
	// An empty chunk counts as a byte, so that a server cannot send them for ever.
	r.received += int64(max(len(r.chunk), 1))
	if r.received-r.allowance > r.size {
		r.chunk, r.err = nil, fmt.Errorf("what the server sent is %w: it is too long", cas.ErrDamaged)
	}
}

func (r *chunkReader) Read(p []byte) (int, error) {
	for len(r.chunk) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.receive()
	}
	n := copy(p, r.chunk)
	r.chunk = r.chunk[n:]
	return n, nil
}

// failure returns what broke the stream, or nil.
func (r *chunkReader) failure() error {
	if errors.Is(r.err, io.EOF) {
		return nil
	}
	return r.err
}
