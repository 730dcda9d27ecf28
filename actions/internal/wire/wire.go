// Package wire encodes values: as protobuf for keys, and in a compact form for a checkout's state,
// since a run with nothing to do cannot afford reflection or a copy of each name.
package wire

import (
	"encoding/binary"
	"hash/crc32"
	"maps"
	"slices"
	"unsafe"

	"github.com/tq/tq/cas"
)

// A Writer appends values.
type Writer struct{ Data []byte }

// Uint appends a small number.
func (w *Writer) Uint(v uint64) { w.Data = binary.AppendUvarint(w.Data, v) }

// Int appends a number of any size in eight bytes.
func (w *Writer) Int(v int64) { w.Data = binary.LittleEndian.AppendUint64(w.Data, uint64(v)) }

// Bool appends a flag.
func (w *Writer) Bool(v bool) {
	if v {
		w.Uint(1)
	} else {
		w.Uint(0)
	}
}

// String appends text with its length.
func (w *Writer) String(s string) {
	w.Uint(uint64(len(s)))
	w.Data = append(w.Data, s...)
}

// Strings appends a list with its length.
func (w *Writer) Strings(list []string) {
	w.Uint(uint64(len(list)))
	for _, s := range list {
		w.String(s)
	}
}

// Hash appends a SHA-256.
func (w *Writer) Hash(h [32]byte) { w.Data = append(w.Data, h[:]...) }

// Digest appends a hash with its size.
func (w *Writer) Digest(d cas.Digest) {
	w.Hash(d.Hash)
	w.Uint(uint64(d.Size))
}

// Map appends a map in the order of its keys.
func (w *Writer) Map(m map[string]string) {
	w.Uint(uint64(len(m)))
	for _, name := range slices.Sorted(maps.Keys(m)) {
		w.String(name)
		w.String(m[name])
	}
}

// A Reader takes values off the front of Data. Past its end it yields zeros and sets Failed.
type Reader struct {
	Data   string
	Failed bool
}

func (r *Reader) take(n uint64) string {
	if n > uint64(len(r.Data)) {
		r.Data, r.Failed = "", true
		return ""
	}
	taken := r.Data[:n]
	r.Data = r.Data[n:]
	return taken
}

// Uint reads what Writer.Uint wrote.
func (r *Reader) Uint() uint64 {
	var v uint64
	for i := 0; i < len(r.Data) && i < binary.MaxVarintLen64; i++ {
		b := r.Data[i]
		v |= uint64(b&0x7f) << (7 * i)
		if b < 0x80 {
			r.Data = r.Data[i+1:]
			return v
		}
	}
	r.Data, r.Failed = "", true
	return 0
}

// Count reads the length of a list, which cannot pass the bytes that are left.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.Data)) {
		r.Data, r.Failed = "", true
		return 0
	}
	return int(n)
}

// Int reads what Writer.Int wrote.
func (r *Reader) Int() int64 {
	s := r.take(8)
	if len(s) < 8 {
		return 0
	}
	return int64(binary.LittleEndian.Uint64([]byte(s[:8])))
}

// Bool reads what Writer.Bool wrote.
func (r *Reader) Bool() bool { return r.Uint() != 0 }

// String reads what Writer.String wrote, without a copy.
func (r *Reader) String() string { return r.take(r.Uint()) }

// Hash reads what Writer.Hash wrote.
func (r *Reader) Hash() (h [32]byte) {
	copy(h[:], r.take(32))
	return h
}

// Digest reads what Writer.Digest wrote.
func (r *Reader) Digest() cas.Digest { return cas.Digest{Hash: r.Hash(), Size: int64(r.Uint())} }

// Seal adds a checksum.
func Seal(data []byte) []byte {
	return binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// Unseal checks what Seal made, and returns the data. It takes over the memory.
func Unseal(data []byte) (string, bool) {
	end := len(data) - 4
	if end <= 0 || crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return "", false
	}
	return unsafe.String(&data[0], end), true
}
