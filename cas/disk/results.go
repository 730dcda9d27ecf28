package disk

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"os"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/internal/refs"
	"github.com/tq/tq/internal/fsutil"
)

// A result's file holds a SHA-256 of the rest, a header, and the ActionResult.
// The header is the key's hash and size, and the instance name after its length.
// The file is named by the header's hash, so no instance name reaches a path.
const fixedHeader = sha256.Size + 8 + 4

func appendHeader(data []byte, instance string, key cas.Key) []byte {
	data = append(data, key.Hash[:]...)
	data = binary.BigEndian.AppendUint64(data, uint64(key.Size))
	data = binary.BigEndian.AppendUint32(data, uint32(len(instance)))
	return append(data, instance...)
}

func resultName(instance string, key cas.Key) cas.Digest {
	var buffer [128]byte
	return cas.Digest{Hash: sha256.Sum256(appendHeader(buffer[:0], instance, key))}
}

func (s *Store) resultPath(name cas.Digest) string {
	hash := name.Hex()
	return s.dir + "/" + resultsDir + "/" + hash[:2] + "/" + hash
}

func encodeResult(instance string, key cas.Key, result *repb.ActionResult) ([]byte, error) {
	data := appendHeader(make([]byte, sha256.Size, 1024), instance, key)
	data, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(data, result)
	if err != nil {
		return nil, err
	}
	if len(data) > refs.MaxMessageSize {
		return nil, fmt.Errorf("result %s has %d bytes, and the limit is %d", key, len(data), refs.MaxMessageSize)
	}
	sum := sha256.Sum256(data[sha256.Size:])
	copy(data, sum[:])
	return data, nil
}

func decodeResult(data []byte) (entry ResultEntry, ok bool) {
	if len(data) < sha256.Size+fixedHeader || [sha256.Size]byte(data) != sha256.Sum256(data[sha256.Size:]) {
		return entry, false
	}
	header, rest := data[sha256.Size:], data[sha256.Size+fixedHeader:]
	length := int64(binary.BigEndian.Uint32(header[sha256.Size+8:]))
	if length > int64(len(rest)) {
		return entry, false
	}
	entry.Key = cas.Key{Hash: [sha256.Size]byte(header), Size: int64(binary.BigEndian.Uint64(header[sha256.Size:]))}
	entry.Instance = string(rest[:length])
	entry.Result = new(repb.ActionResult)
	return entry, proto.Unmarshal(rest[length:], entry.Result) == nil
}

func readResult(file *os.File, name cas.Digest, size int64) (ResultEntry, error) {
	data := make([]byte, min(size, refs.MaxMessageSize))
	if _, err := io.ReadFull(file, data); err != nil {
		return ResultEntry{}, err
	}
	entry, ok := decodeResult(data)
	if !ok || resultName(entry.Instance, entry.Key) != name {
		return ResultEntry{}, fmt.Errorf("%w: it fails its checksum", cas.ErrDamaged)
	}
	return entry, nil
}

// GetResult returns a result, and counts it as used. One that is damaged is removed.
func (s *Store) GetResult(ctx context.Context, instance string, key cas.Key) (*repb.ActionResult, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	name := resultName(instance, key)
	file, err := fsutil.Open(s.resultPath(name), os.O_RDONLY)
	if isAbsent(err) {
		return nil, fmt.Errorf("result %s: %w", key, cas.ErrNotFound)
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	stat, err := fsutil.Fstat(file)
	if err != nil {
		return nil, &os.PathError{Op: "stat", Path: file.Name(), Err: err}
	}
	entry, err := readResult(file, name, stat.Size)
	if err != nil {
		removeDamaged(file)
		return nil, fmt.Errorf("result %s: %w", key, err)
	}
	s.recordUse(idOf(name), file.Name(), &stat)
	return entry.Result, nil
}

// PutResult stores a result in place of any earlier one.
func (s *Store) PutResult(ctx context.Context, instance string, key cas.Key, result *repb.ActionResult) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	data, err := encodeResult(instance, key, result)
	if err != nil {
		return err
	}
	return s.writeBytes(s.resultPath(resultName(instance, key)), data)
}

// ResultStamp returns a number that changes whenever a result's file does, or 0 if there is no such
// result. It costs one stat and counts as a use. Since a use refreshes the file's time once an hour,
// the stamp also changes then.
func (s *Store) ResultStamp(instance string, key cas.Key) uint64 {
	name := resultName(instance, key)
	path := s.resultPath(name)
	stat, err := fsutil.Stat(path)
	if err == nil && s.recordUse(idOf(name), path, &stat) {
		stat, err = fsutil.Stat(path)
	}
	if err != nil {
		return 0
	}
	var fields [32]byte
	for i, field := range [...]int64{int64(stat.Inode), stat.Size, stat.Mtime, stat.Ctime} {
		binary.LittleEndian.PutUint64(fields[8*i:], uint64(field))
	}
	return max(1, xxhash.Sum64(fields[:]))
}
