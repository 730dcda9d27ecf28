package disk

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/fsutil"
)

const (
	// smallBlob is the size up to which a blob is handled in memory.
	smallBlob  = 64 << 10
	copyBuffer = 128 << 10
)

func (s *Store) blobPath(digest cas.Digest) string {
	hash := digest.Hex()
	return s.dir + "/" + blobsDir + "/" + hash[:2] + "/" + hash + "-" + strconv.FormatInt(digest.Size, 10)
}

// Missing returns the digests that the store lacks, and counts the others as used.
func (s *Store) Missing(ctx context.Context, digests []cas.Digest) ([]cas.Digest, error) {
	var missing []cas.Digest
	for _, digest := range digests {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if digest.IsEmpty() {
			continue
		}
		path := s.blobPath(digest)
		switch stat, err := fsutil.Stat(path); {
		case err == nil && stat.Size == digest.Size:
			s.recordUse(idOf(digest), path, &stat)
		case err == nil || isAbsent(err):
			missing = append(missing, digest)
		default:
			return nil, &os.PathError{Op: "stat", Path: path, Err: err}
		}
	}
	return missing, nil
}

// Get opens a blob. If reading shows that it is damaged, it is removed.
func (s *Store) Get(ctx context.Context, digest cas.Digest) (io.ReadCloser, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if digest.IsEmpty() {
		return io.NopCloser(bytes.NewReader(nil)), nil
	}
	file, err := s.openBlob(digest)
	if err != nil {
		return nil, err
	}
	return verified(file, digest), nil
}

// openBlob opens a blob's file, and records the use for eviction.
func (s *Store) openBlob(digest cas.Digest) (*os.File, error) {
	file, err := fsutil.Open(s.blobPath(digest), os.O_RDONLY)
	if isAbsent(err) {
		return nil, fmt.Errorf("blob %s: %w", digest, cas.ErrNotFound)
	}
	if err != nil {
		return nil, err
	}
	if stat, err := fsutil.Fstat(file); err == nil {
		s.recordUse(idOf(digest), file.Name(), &stat)
	}
	return file, nil
}

// peek reads a blob without counting that as a use.
func (s *Store) peek(_ context.Context, digest cas.Digest) ([]byte, error) {
	if digest.IsEmpty() {
		return nil, nil
	}
	data, err := os.ReadFile(s.blobPath(digest))
	if err == nil && cas.Sum(data) != digest {
		return nil, cas.ErrDamaged
	}
	return data, err
}

func verified(file *os.File, digest cas.Digest) io.ReadCloser {
	return blobReader{ReadCloser: cas.Verify(file, digest), file: file}
}

type blobReader struct {
	io.ReadCloser
	file *os.File
}

func (r blobReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if errors.Is(err, cas.ErrDamaged) {
		removeDamaged(r.file)
	}
	return n, err
}

// Put stores a blob. It replaces a stored copy that is damaged.
func (s *Store) Put(ctx context.Context, digest cas.Digest, source cas.Source) error {
	copyTo := func(w io.Writer) error {
		r, err := source()
		if err != nil {
			return err
		}
		defer r.Close()
		_, err = copyContext(ctx, w, cas.Verify(r, digest), digest.Size)
		return err
	}
	if digest.Size <= smallBlob {
		var data bytes.Buffer
		if err := copyTo(&data); err != nil {
			return err
		}
		return s.putSmall(digest, data.Bytes())
	}
	return s.write(func(temp *os.File) (string, int64, error) {
		return s.blobPath(digest), digest.Size, copyTo(temp)
	})
}

func (s *Store) putSmall(digest cas.Digest, data []byte) error {
	if digest.IsEmpty() {
		return nil
	}
	if file, err := s.openBlob(digest); err == nil {
		stored := make([]byte, len(data)+1)
		n, _ := file.Read(stored)
		file.Close()
		if bytes.Equal(stored[:n], data) {
			return nil
		}
	}
	return s.writeBytes(s.blobPath(digest), data)
}

// PutFile stores a copy of a regular file. The digest is that of the bytes that
// were stored, even if the file changes meanwhile.
func (s *Store) PutFile(ctx context.Context, path string) (cas.Digest, error) {
	file, err := fsutil.Open(path, os.O_RDONLY|fsutil.NoBlock)
	if err != nil {
		return cas.Digest{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return cas.Digest{}, err
	}
	if !info.Mode().IsRegular() {
		return cas.Digest{}, fmt.Errorf("%s is not a regular file", path)
	}
	if info.Size() <= smallBlob {
		var data bytes.Buffer
		if _, err := copyContext(ctx, &data, io.LimitReader(file, smallBlob+1), info.Size()); err != nil {
			return cas.Digest{}, err
		}
		if data.Len() <= smallBlob {
			digest := cas.Sum(data.Bytes())
			return digest, s.putSmall(digest, data.Bytes())
		}
	}
	var digest cas.Digest
	err = s.write(func(temp *os.File) (_ string, _ int64, err error) {
		hash := sha256.New()
		from, to := file, io.MultiWriter(temp, hash)
		if clone(temp, file) {
			from, to = temp, hash
		}
		if _, err := from.Seek(0, io.SeekStart); err != nil {
			return "", 0, err
		}
		digest.Size, err = copyContext(ctx, to, from, copyBuffer)
		hash.Sum(digest.Hash[:0])
		return s.blobPath(digest), digest.Size, err
	})
	return digest, err
}

// CopyTo writes a blob to dst, an empty file. After an error, dst's contents are undefined.
func (s *Store) CopyTo(ctx context.Context, digest cas.Digest, dst *os.File) error {
	if digest.IsEmpty() {
		return ctx.Err()
	}
	file, err := s.openBlob(digest)
	if err != nil {
		return err
	}
	defer file.Close()
	to := io.Writer(dst)
	if digest.Size > smallBlob && clone(dst, file) {
		if _, err := dst.Seek(0, io.SeekEnd); err != nil {
			return err
		}
		to = io.Discard
	}
	_, err = copyContext(ctx, to, verified(file, digest), digest.Size)
	return err
}

// copyContext is an io.Copy that stops when ctx ends. It sizes its buffer for about size bytes.
func copyContext(ctx context.Context, w io.Writer, r io.Reader, size int64) (written int64, err error) {
	buffer := make([]byte, min(max(size, bytes.MinRead), copyBuffer))
	for {
		if err := ctx.Err(); err != nil {
			return written, err
		}
		n, readErr := r.Read(buffer)
		if n > 0 {
			if _, err := w.Write(buffer[:n]); err != nil {
				return written, err
			}
			written += int64(n)
		}
		if readErr == io.EOF {
			return written, nil
		}
		if readErr != nil {
			return written, readErr
		}
	}
}
