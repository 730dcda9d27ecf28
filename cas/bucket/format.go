package bucket

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tq/tq/cas"
)

// An index is one zstd frame, with a checksum. It holds the header, the number of packs, each pack
// (name, size, time, number of blobs, each blob's hash and size), the number of results, and each
// result (hash, size, epoch, failed, time, ActionResult). Numbers are varints, and all else has its length first.
const (
	headerStart = "tq index "
	header      = headerStart + "1\n"
)

// maxIndexBytes is room for about five million blobs.
const maxIndexBytes = 256 << 20

var errNewerFormat = errors.New("it was written by a newer tq: upgrade")

var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest)) // only a bad option fails
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxIndexBytes))
		return d
	})
)

func (x *index) encode() ([]byte, error) {
	out := []byte(header)
	numbers := func(all ...int64) {
		for _, n := range all {
			out = protowire.AppendVarint(out, uint64(n))
		}
	}
	digest := func(d cas.Digest) {
		out = protowire.AppendBytes(out, d.Hash[:])
		numbers(d.Size)
	}
	numbers(int64(len(x.packs)))
	for _, p := range x.packs {
		out = protowire.AppendString(out, p.name)
		numbers(p.size, p.written, int64(len(p.blobs)))
		for _, d := range p.blobs {
			digest(d)
		}
	}
	numbers(int64(len(x.results)))
	for key, e := range x.results {
		digest(cas.Digest(key))
		numbers(e.epoch, int64(protowire.EncodeBool(e.failed)), e.written)
		out = protowire.AppendBytes(out, e.data)
	}
	if len(out) > maxIndexBytes {
		return nil, errors.New("the index would pass 256 MiB: let the bucket's objects expire sooner, or give each project its own prefix")
	}
	return encoder().EncodeAll(out, nil), nil
}

// A parser gives zeros once it has failed.
type parser struct {
	rest   []byte
	failed bool
}

func (p *parser) skip(n int) {
	if n < 0 {
		p.failed, p.rest = true, nil
		return
	}
	p.rest = p.rest[n:]
}

func (p *parser) number() int64 {
	value, n := protowire.ConsumeVarint(p.rest)
	if int64(value) < 0 {
		value, n = 0, -1
	}
	p.skip(n)
	return int64(value)
}

func (p *parser) bytes() []byte {
	value, n := protowire.ConsumeBytes(p.rest)
	p.skip(n)
	return value
}

func (p *parser) digest() (d cas.Digest) {
	hash := p.bytes()
	p.failed = p.failed || len(hash) != len(d.Hash)
	copy(d.Hash[:], hash)
	d.Size = p.number()
	return d
}

func decodeIndex(stored []byte) (*index, error) {
	data, err := decoder().DecodeAll(stored, nil)
	if err != nil {
		return nil, fmt.Errorf("it is %w: %w", cas.ErrDamaged, err)
	}
	return parseIndex(data)
}

func parseIndex(data []byte) (*index, error) {
	rest, known := bytes.CutPrefix(data, []byte(header))
	if !known && bytes.HasPrefix(data, []byte(headerStart)) {
		return nil, errNewerFormat
	}
	in, x := &parser{rest: rest, failed: !known}, newIndex()
	for n := in.number(); n > 0 && !in.failed; n-- {
		p := &pack{name: string(in.bytes()), size: in.number(), written: in.number()}
		room := int64(maxPackBytes)
		for n := in.number(); n > 0 && !in.failed && room >= 0; n-- {
			p.blobs = append(p.blobs, in.digest())
			room -= p.blobs[len(p.blobs)-1].Size
		}
		// A name must not lead out of the instance's folder.
		in.failed = in.failed || room < 0 && !p.alone() || p.name == "" || strings.Trim(p.name, nameLetters) != ""
		x.addPack(p)
	}
	for n := in.number(); n > 0 && !in.failed; n-- {
		key := cas.Key(in.digest())
		x.results[key] = entry{epoch: in.number(), failed: in.number() != 0, written: in.number(), data: in.bytes()}
	}
	if in.failed || len(in.rest) > 0 {
		return nil, fmt.Errorf("it is %w: it is no index of tq's", cas.ErrDamaged)
	}
	return x, nil
}

// nameLetters is those of rand.Text.
const nameLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
