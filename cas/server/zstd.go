package server

import (
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// maxWindow bounds the history that an upload can make the server keep. zstd's
// levels up to 19 stay within it.
const maxWindow = 8 << 20

// codecs reuses zstd state, which is costly to make. None of it starts a goroutine.
type codecs struct {
	batchEncoder       *zstd.Encoder // for EncodeAll, which is safe for concurrent use
	encoders, decoders sync.Pool
}

func newCodecs() *codecs {
	return &codecs{
		batchEncoder: newEncoder(0),
		encoders:     sync.Pool{New: func() any { return newEncoder(1) }},
		decoders:     sync.Pool{New: func() any { return newDecoder() }},
	}
}

func newEncoder(concurrency int) *zstd.Encoder {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(concurrency), zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithWindowSize(chunkSize), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false), zstd.WithZeroFrames(true))
	if err != nil {
		panic(err) // Only a bad option fails.
	}
	return encoder
}

func newDecoder() *zstd.Decoder {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		panic(err) // Only a bad option fails.
	}
	return decoder
}

// compress writes to w, as one zstd frame, all that write produces.
func (c *codecs) compress(w io.Writer, write func(io.Writer) error) error {
	encoder := c.encoders.Get().(*zstd.Encoder)
	defer c.encoders.Put(encoder)
	defer encoder.Reset(nil)
	encoder.Reset(w)
	if err := write(encoder); err != nil {
		return err
	}
	return encoder.Close()
}

// decompress returns a reader of r's decompressed bytes. Bad zstd data is reported as the client's error.
func (c *codecs) decompress(r io.Reader) (io.ReadCloser, error) {
	decoder := c.decoders.Get().(*zstd.Decoder)
	d := &decompressor{decoder: decoder, pool: &c.decoders, input: errorRecorder{Reader: r}}
	return d, decoder.Reset(&d.input)
}

type decompressor struct {
	decoder *zstd.Decoder
	pool    *sync.Pool
	input   errorRecorder
}

func (d *decompressor) Read(p []byte) (int, error) {
	n, err := d.decoder.Read(p)
	switch {
	case d.input.err != nil:
		return n, d.input.err
	case err != nil && !errors.Is(err, io.EOF):
		return n, invalid("bad zstd data: %v", err)
	}
	return n, err
}

func (d *decompressor) Close() error {
	defer d.pool.Put(d.decoder)
	return d.decoder.Reset(nil)
}

// An errorRecorder remembers its reader's error, so that a broken stream is not mistaken for bad zstd data.
type errorRecorder struct {
	io.Reader
	err error
}

func (i *errorRecorder) Read(p []byte) (int, error) {
	n, err := i.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		i.err = err
	}
	return n, err
}
