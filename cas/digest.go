package cas

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"strconv"
	"strings"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
)

// A Digest names bytes by their SHA-256 and their length. It is comparable, and
// the zero Digest names nothing.
type Digest struct {
	Hash [sha256.Size]byte
	Size int64
}

// A Key is the digest of an Action message, under which a result is stored.
type Key Digest

// Sum returns the digest of data.
func Sum(data []byte) Digest {
	return Digest{Hash: sha256.Sum256(data), Size: int64(len(data))}
}

// SumReader returns the digest of all that r yields.
func SumReader(r io.Reader) (Digest, error) {
	hash := sha256.New()
	size, err := io.Copy(hash, r)
	if err != nil {
		return Digest{}, err
	}
	return Digest{Hash: [sha256.Size]byte(hash.Sum(nil)), Size: size}, nil
}

// FromProto validates a digest that came from outside.
func FromProto(p *repb.Digest) (Digest, error) {
	return newDigest(p.GetHash(), p.GetSizeBytes())
}

// ParseDigest reads the form that String writes.
func ParseDigest(text string) (Digest, error) {
	hash, sizeText, _ := strings.Cut(text, "/")
	size, err := strconv.ParseInt(sizeText, 10, 64)
	if err != nil {
		return Digest{}, fmt.Errorf("digest %q is not of the form HASH/SIZE", text)
	}
	return newDigest(hash, size)
}

func newDigest(hash string, size int64) (Digest, error) {
	if size < 0 {
		return Digest{}, fmt.Errorf("digest has the negative size %d", size)
	}
	d := Digest{Size: size}
	var again [2 * sha256.Size]byte
	// Only lowercase digits come out again as they went in.
	if raw, err := hex.AppendDecode(d.Hash[:0], []byte(hash)); err != nil || len(raw) != sha256.Size || string(hex.AppendEncode(again[:0], raw)) != hash {
		return Digest{}, fmt.Errorf("hash %.80q is not 64 lowercase hex digits", hash)
	}
	return d, nil
}

// IsEmpty reports whether d names the empty blob, which every store has.
func (d Digest) IsEmpty() bool { return d.Size == 0 && d == Sum(nil) }

// Hex returns the hash alone.
func (d Digest) Hex() string { return hex.EncodeToString(d.Hash[:]) }

// String returns HASH/SIZE.
func (d Digest) String() string { return d.Hex() + "/" + strconv.FormatInt(d.Size, 10) }

func (d Digest) Proto() *repb.Digest { return &repb.Digest{Hash: d.Hex(), SizeBytes: d.Size} }

func (d Digest) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

func (d *Digest) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDigest(string(text))
	return err
}

func (k Key) String() string { return Digest(k).String() }
