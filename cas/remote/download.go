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
)

// streamCost estimates the memory of a stream: gRPC's window and zstd's.
func streamCost(digest cas.Digest) int64 { return min(max(digest.Size, 1<<20), 12<<20) }

// resourceName names a blob for ByteStream. upload is "" or "uploads/UUID/".
func (c *Client) resourceName(upload string, digest cas.Digest, packed bool) string {
	name := upload + "blobs/" + digest.String()
	if packed {
		name = upload + "compressed-blobs/zstd/" + digest.String()
	}
	if c.instance == "" {
		return name
	}
	return c.instance + "/" + name
}

// A download reads a blob's plain bytes, unverified, over as many streams as it takes.
type download struct {
	call     *call
	digest   cas.Digest
	transfer *transfer
	release  func()

	chunks  *chunkReader
	decoder *zstd.Decoder // while the stream is compressed
	offset  int64
	err     error
}

func (c *Client) download(ctx context.Context, digest cas.Digest, packed bool) (io.ReadCloser, error) {
	release, err := c.reserve(ctx, c.downloadMemory, streamCost(digest))
	if err != nil {
		return nil, err
	}
	d := &download{call: c.newCall(ctx), digest: digest, release: release, transfer: c.progress.begin(digest.Size)}
	if err = d.open(packed); err == nil && packed {
		d.decoder = c.codec.decoders.Get().(*zstd.Decoder)
		err = d.decoder.Reset(d.chunks)
	}
	// A first chunk proves nothing: Buildbarn sends an empty frame before NotFound.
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
func (d *download) open(packed bool) error {
	c := d.call.client
	request := &bytestream.ReadRequest{ResourceName: c.resourceName("", d.digest, packed), ReadOffset: d.offset}
	return d.call.do(func(ctx context.Context) error {
		// No sound encoder needs this much, and it ends a stream that unpacks to nothing.
		chunks := &chunkReader{clock: &d.call.clock, allowance: d.digest.Size/8 + smallBlobBytes, size: d.digest.Size}
		err := d.call.clock.wait(func() (err error) {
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
			d.call.clock.advance(n)
			d.call.forgive()
			d.transfer.reach(d.offset)
		}
		if err != nil {
			d.err = d.resume(err)
		}
	}
	return n, d.err
}

// resume returns nil if there is more to read after err. It goes on without
// compression, since Buildbarn ignores the offset of a compressed read.
func (d *download) resume(err error) error {
	broken := d.chunks.failure()
	switch {
	case broken == nil && errors.Is(err, io.EOF):
		return io.EOF
	case broken == nil:
		return errUnpacking(err)
	case d.offset == d.digest.Size && !errors.Is(broken, cas.ErrDamaged):
		return io.EOF // All that the stream lost was its end.
	}
	d.dropDecoder()
	if err := d.call.recover(broken); err != nil {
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
		d.call.end()
		d.dropDecoder()
		d.transfer.finish()
		d.release()
		d.release, d.err = nil, fs.ErrClosed
	}
	return nil
}

// A chunkReader yields what one stream carries, up to allowance bytes past size.
type chunkReader struct {
	stream          bytestream.ByteStream_ReadClient
	clock           *stallClock
	size, allowance int64

	received int64
	chunk    []byte
	err      error
}

func (r *chunkReader) receive() {
	r.err = r.clock.wait(func() error {
		response, err := r.stream.Recv()
		r.chunk = response.GetData()
		return err
	})
	// An empty chunk counts too, or there could be no end of them.
	if r.received += int64(max(len(r.chunk), 1)); r.received-r.allowance > r.size {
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
