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
	whole              *zstd.Encoder // for EncodeAll, which is safe for concurrent use
	encoders, decoders sync.Pool
}

func newCodecs() (*codecs, error) {
	whole, err := newEncoder(0)
	return &codecs{whole: whole}, err
}

func newEncoder(concurrency int) (*zstd.Encoder, error) {
	return zstd.NewWriter(nil, zstd.WithEncoderConcurrency(concurrency), zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithWindowSize(chunkSize), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false), zstd.WithZeroFrames(true))
}

// compress sends w, as one frame, what write writes.
func (c *codecs) compress(w io.Writer, write func(io.Writer) error) (err error) {
	encoder, ok := c.encoders.Get().(*zstd.Encoder)
	if !ok {
		if encoder, err = newEncoder(1); err != nil {
			return err
		}
	}
	defer c.encoders.Put(encoder)
	defer encoder.Reset(nil)
	encoder.Reset(w)
	if err := write(encoder); err != nil {
		return err
	}
	return encoder.Close()
}

// decompress reads r's plain bytes. Anything wrong with them is the client's fault.
func (c *codecs) decompress(r io.Reader) (_ io.ReadCloser, err error) {
	decoder, ok := c.decoders.Get().(*zstd.Decoder)
	if !ok {
		decoder, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
	}
	d := &decompressor{decoder: decoder, pool: &c.decoders, input: input{Reader: r}}
	return d, decoder.Reset(&d.input)
}

type decompressor struct {
	decoder *zstd.Decoder
	pool    *sync.Pool
	input   input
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

// An input remembers its reader's error, which the decoder might pass off as its own.
type input struct {
	io.Reader
	err error
}

func (i *input) Read(p []byte) (int, error) {
	n, err := i.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		i.err = err
	}
	return n, err
}
