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
	// All batched blobs share one encoder and one decoder, which each serve a few callers at once.
	batchEncoder func() *zstd.Encoder
	batchDecoder func() *zstd.Decoder
}

func newCodec() *codec {
	return &codec{
		encoders:     sync.Pool{New: func() any { return newEncoder(1, encoderWindowBytes) }},
		decoders:     sync.Pool{New: func() any { return newDecoder(1) }},
		batchEncoder: sync.OnceValue(func() *zstd.Encoder { return newEncoder(4, smallBlobBytes) }),
		batchDecoder: sync.OnceValue(func() *zstd.Decoder { return newDecoder(4) }),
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

func (c *codec) compress(data []byte) []byte { return c.batchEncoder().EncodeAll(data, nil) }

// decompress fails if the result would be longer than size.
func (c *codec) decompress(compressed []byte, size int64) ([]byte, error) {
	data, err := c.batchDecoder().DecodeAll(compressed, make([]byte, 0, size))
	if err != nil {
		return nil, errDecompressing(err)
	}
	return data, nil
}

func errDecompressing(err error) error {
	return fmt.Errorf("what the server sent is %w: %w", cas.ErrDamaged, err)
}
