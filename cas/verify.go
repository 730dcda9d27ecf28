package cas

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
)

// Verify returns a reader of r's bytes that ends with ErrDamaged instead of io.EOF if they do not
// match digest. It yields no byte past digest.Size.
func Verify(r io.ReadCloser, digest Digest) io.ReadCloser {
	return &verifier{ReadCloser: r, want: digest, left: digest.Size, hash: sha256.New()}
}

type verifier struct {
	io.ReadCloser
	want Digest
	left int64
	hash hash.Hash
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.ReadCloser.Read(p)
	if int64(n) > v.left {
		return 0, fmt.Errorf("blob %s is %w: it is too long", v.want, ErrDamaged)
	}
	v.left -= int64(n)
	v.hash.Write(p[:n])
	if errors.Is(err, io.EOF) && (v.left > 0 || !bytes.Equal(v.hash.Sum(nil), v.want.Hash[:])) {
		err = fmt.Errorf("blob %s is %w: its bytes have another digest", v.want, ErrDamaged)
	}
	return n, err
}

// Verified returns a Source whose readers Verify.
func (s Source) Verified(digest Digest) Source {
	return func() (io.ReadCloser, error) {
		blob, err := s()
		if err != nil {
			return nil, err
		}
		return Verify(blob, digest), nil
	}
}

// ReadAll reads a source into memory.
func (s Source) ReadAll() ([]byte, error) {
	blob, err := s()
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	return io.ReadAll(blob)
}
