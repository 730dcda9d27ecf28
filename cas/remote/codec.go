package remote

import (
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/tq/tq/cas"
)

const (
	encoderWindowBytes = 1 << 20
	// decoderWindowBytes is four times what the format asks encoders to stay under.
	decoderWindowBytes = 32 << 20
)

// A codec keeps zstd's coders for reuse. They start no goroutines, so they need no closing.
type codec struct {
	encoders, decoders sync.Pool
	// Batched blobs share one coder each way, which admits a few callers at once.
	packer   func() *zstd.Encoder
	unpacker func() *zstd.Decoder
}

func newCodec() *codec {
	return &codec{
		encoders: sync.Pool{New: func() any { return newEncoder(1, encoderWindowBytes) }},
		decoders: sync.Pool{New: func() any { return newDecoder(1) }},
		packer:   sync.OnceValue(func() *zstd.Encoder { return newEncoder(4, smallBlobBytes) }),
		unpacker: sync.OnceValue(func() *zstd.Decoder { return newDecoder(4) }),
	}
}

func newEncoder(concurrency, window int) *zstd.Encoder {
	// The checksum would repeat the digest's work.
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
		zstd.WithEncoderConcurrency(concurrency), zstd.WithWindowSize(window))
	if err != nil {
		panic(err) // Only a bad option fails.
	}
	return encoder
}

func newDecoder(concurrency int) *zstd.Decoder {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(concurrency),
		zstd.WithDecoderMaxWindow(decoderWindowBytes), zstd.WithDecodeAllCapLimit(true))
	if err != nil {
		panic(err) // Only a bad option fails.
	}
	return decoder
}

func (c *codec) pack(data []byte) []byte { return c.packer().EncodeAll(data, nil) }

// unpack stops at size bytes.
func (c *codec) unpack(packed []byte, size int64) ([]byte, error) {
	data, err := c.unpacker().DecodeAll(packed, make([]byte, 0, size))
	if err != nil {
		return nil, errUnpacking(err)
	}
	return data, nil
}

func errUnpacking(err error) error {
	return fmt.Errorf("what the server sent is %w: %w", cas.ErrDamaged, err)
}
