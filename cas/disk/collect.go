package disk

import (
	"context"
	"fmt"
	"os"

	"github.com/tq/tq/internal/fsutil"
)

// A Collection says what an eviction removed, and what it left.
type Collection struct {
	Blobs   int   `json:"blobs"`
	Results int   `json:"results"`
	Caches  int   `json:"caches"`
	Freed   int64 `json:"freed_bytes"`
	Left    int64 `json:"left_bytes"`
}

// Collect evicts the least recently used entries until at most size bytes are left. It keeps caches
// that are in use, and entries that are read while it runs.
func (s *Store) Collect(ctx context.Context, size int64) (Collection, error) {
	if size < 0 {
		return Collection{}, fmt.Errorf("cannot collect to the negative size %d", size)
	}
	s.trimming.Lock()
	defer s.trimming.Unlock()
	_, _ = s.flushUsage() // the recount below makes up for a failure
	return s.collect(ctx, size, size, func(usage) bool { return true })
}

// collect measures the store and, if it is over limit, evicts down to target. Only one process
// collects at a time. Once it has the lock, it calls due to ask whether the work is still needed.
func (s *Store) collect(ctx context.Context, limit, target int64, due func(usage) bool) (Collection, error) {
	root, err := fsutil.Open(s.dir, os.O_RDONLY)
	if isAbsent(err) {
		return Collection{}, nil
	}
	if err != nil {
		return Collection{}, err
	}
	defer fsutil.Unlock(root)
	if err := waitForLock(ctx, root); err != nil {
		return Collection{}, err
	}
	if _, err := s.checkVersion(); err != nil {
		return Collection{}, err
	}
	before := s.loadUsage()
	if !due(before) {
		return Collection{}, nil
	}
	s.removeStaleTemps()
	entries, err := s.scanAll(ctx)
	if err != nil || len(entries) == 0 && s.Identity() == "" {
		return Collection{}, err
	}
	var done Collection
	for i := range entries {
		done.Left += diskSize(entries[i].size)
	}
	if done.Left > limit {
		if err = s.CheckOwnership(); err == nil {
			s.markKept(ctx, entries, limit, target)
			err = s.evict(ctx, entries, &done)
		}
	}
	// If this fails, the next Trim counts again.
	_, _ = s.updateUsage(func(u *usage) {
		u.bytes, u.counted = done.Left+max(0, u.bytes-before.bytes), now()
	})
	return done, err
}

// scanAll returns the results, then the blobs, then the caches. Evicting in that order means that an
// interrupted eviction leaves no result without its blobs.
func (s *Store) scanAll(ctx context.Context) ([]entry, error) {
	var entries []entry
	uses := s.loadUses()
	for _, k := range []kind{resultKind, blobKind} {
		for e, err := range s.scan(ctx, k, uses) {
			if err != nil {
				return nil, err
			}
			entries = append(entries, e)
		}
	}
	err := s.scanCaches(ctx, func(e entry, r cacheRecord) {
		r.save(s.entryPath(&e))
		entries = append(entries, e)
	})
	return entries, err
}

func (s *Store) evict(ctx context.Context, entries []entry, done *Collection) error {
	counts := [...]*int{blobKind: &done.Blobs, resultKind: &done.Results, cacheKind: &done.Caches}
	var firstErr error
	for i := range entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		e := &entries[i]
		if e.decision == kept {
			continue
		}
		evicted, err := s.evictEntry(e)
		if evicted {
			*counts[e.kind]++
			done.Freed += diskSize(e.size)
			done.Left -= diskSize(e.size)
		}
		if firstErr == nil && !isAbsent(err) {
			firstErr = err
		}
	}
	return firstErr
}

func (s *Store) evictEntry(e *entry) (evicted bool, err error) {
	path := s.entryPath(e)
	if e.kind == cacheKind {
		return s.evictCache(path)
	}
	if stat, err := fsutil.Lstat(path); s.hasUnsavedUse(idOf(e.name)) || err == nil && stat.Mtime != e.modified {
		return false, nil // used since the scan
	}
	err = os.Remove(path)
	return err == nil, err
}
