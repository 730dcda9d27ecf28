package disk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"syscall"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/fsutil"
)

// Stats counts a store. Sizes are rounded up to whole blocks, as the limit counts them.
type Stats struct {
	Blobs       int          `json:"blobs"`
	BlobBytes   int64        `json:"blob_bytes"`
	Results     int          `json:"results"`
	ResultBytes int64        `json:"result_bytes"`
	Caches      []CacheEntry `json:"caches"`
	CacheBytes  int64        `json:"cache_bytes"`
	Bytes       int64        `json:"bytes"`
	Limit       int64        `json:"limit_bytes"`
}

// A CacheEntry describes a folder from Store.Cache.
type CacheEntry struct {
	Name  string    `json:"name"`
	Bytes int64     `json:"bytes"`
	Used  time.Time `json:"used"`
}

type BlobEntry struct {
	Digest cas.Digest
	Used   time.Time
}

type ResultEntry struct {
	Instance string
	Key      cas.Key
	Result   *repb.ActionResult
	Used     time.Time
}

// Stats counts by walking the whole store.
func (s *Store) Stats(ctx context.Context) (Stats, error) {
	stats := Stats{Limit: s.limit, Caches: []CacheEntry{}}
	for e, err := range s.scan(ctx, blobKind, nil) {
		if err != nil {
			return Stats{}, err
		}
		stats.Blobs++
		stats.BlobBytes += diskSize(e.size)
	}
	for e, err := range s.scan(ctx, resultKind, nil) {
		if err != nil {
			return Stats{}, err
		}
		stats.Results++
		stats.ResultBytes += diskSize(e.size)
	}
	err := s.scanCaches(ctx, func(e entry, r cacheRecord) {
		stats.Caches = append(stats.Caches, CacheEntry{Name: r.name, Bytes: e.size, Used: time.Unix(0, e.used)})
		stats.CacheBytes += e.size
	})
	stats.Bytes = stats.BlobBytes + stats.ResultBytes + stats.CacheBytes
	return stats, err
}

// Size estimates the store's bytes without a walk. Just after Trim, it errs on the high side.
func (s *Store) Size() int64 { return s.loadUsage().bytes + s.added.Load() }

// Blobs yields every blob in order of digest, without marking it as used. An error ends the sequence.
func (s *Store) Blobs(ctx context.Context) iter.Seq2[BlobEntry, error] {
	return func(yield func(BlobEntry, error) bool) {
		for e, err := range s.scan(ctx, blobKind, s.loadUses()) {
			if !yield(BlobEntry{Digest: e.name, Used: time.Unix(0, e.used)}, err) {
				return
			}
		}
	}
}

// Results yields every undamaged result, without marking it as used. An error ends the sequence.
func (s *Store) Results(ctx context.Context) iter.Seq2[ResultEntry, error] {
	return func(yield func(ResultEntry, error) bool) {
		for e, err := range s.scan(ctx, resultKind, s.loadUses()) {
			var stored ResultEntry
			if err == nil {
				stored, err = s.peekResult(e.name)
			}
			if isAbsent(err) || errors.Is(err, cas.ErrDamaged) {
				continue
			}
			stored.Used = time.Unix(0, e.used)
			if !yield(stored, err) || err != nil {
				return
			}
		}
	}
}

// RemoveBlob removes a blob, or fails with ErrNotFound.
func (s *Store) RemoveBlob(digest cas.Digest) error {
	return remove(s.blobPath(digest), "blob "+digest.String())
}

// RemoveResult removes a result but not its blobs, or fails with ErrNotFound.
func (s *Store) RemoveResult(instance string, key cas.Key) error {
	return remove(s.resultPath(resultName(instance, key)), "result "+key.String())
}

func remove(path, what string) error {
	err := os.Remove(path)
	if isAbsent(err) {
		return fmt.Errorf("%s: %w", what, cas.ErrNotFound)
	}
	return err
}

// A Verification says how many entries were read, and which were damaged.
type Verification struct {
	Blobs   int      `json:"blobs"`
	Results int      `json:"results"`
	Damaged []Damage `json:"damaged"`
}

// A Damage is a file that does not hold what its name says.
type Damage struct {
	Path    string `json:"path"`
	Reason  string `json:"reason"`
	Removed bool   `json:"removed"`
}

// Verify reads every blob and result, and with repair removes the damaged ones.
// A result whose blobs are absent is a miss, not damage.
func (s *Store) Verify(ctx context.Context, repair bool) (Verification, error) {
	report := Verification{Damaged: []Damage{}}
	counts := [...]*int{blobKind: &report.Blobs, resultKind: &report.Results}
	for _, k := range []kind{blobKind, resultKind} {
		for e, err := range s.scan(ctx, k, nil) {
			if err != nil {
				return report, err
			}
			err := s.check(ctx, &e)
			if isAbsent(err) {
				continue
			}
			*counts[k]++
			if errors.Is(err, cas.ErrDamaged) || errors.Is(err, syscall.EIO) {
				path := s.entryPath(&e)
				report.Damaged = append(report.Damaged, Damage{Path: path, Reason: err.Error(), Removed: repair && os.Remove(path) == nil})
			} else if err != nil {
				return report, err
			}
		}
	}
	return report, nil
}

func (s *Store) check(ctx context.Context, e *entry) error {
	if e.kind == resultKind {
		if _, err := s.peekResult(e.name); err != nil {
			return fmt.Errorf("result: %w", err)
		}
		return nil
	}
	file, err := fsutil.Open(s.blobPath(e.name), os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = copyContext(ctx, io.Discard, cas.Verify(file, e.name), e.size)
	return err
}
