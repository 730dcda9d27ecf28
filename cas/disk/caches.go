package disk

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// A tool's cache is the folder caches/HASH/data, with its size and last use in caches/HASH/record. A
// process that uses it holds a shared lock on caches/HASH, which prevents eviction.
const (
	cacheDataDir    = "/data"
	cacheRecordFile = "/record"

	// Measuring a cache means walking it. A small one is measured after every run. A larger one is
	// measured once it has been in use for usePerFile per file, which keeps the walks near 1% of the
	// time.
	smallCacheFiles = 256
	usePerFile      = int64(300 * time.Microsecond)
)

type heldCache struct {
	since   int64
	holders int
	inode   uint64
}

type cacheRecord struct {
	name         string
	used         int64
	bytes, files int64
	unmeasured   int64 // time in use since bytes and files were measured
}

func loadCacheRecord(path string) cacheRecord {
	var r cacheRecord
	data, _ := os.ReadFile(path + cacheRecordFile)
	text, _ := parseChecksumLine(data)
	if _, err := fmt.Sscanf(text, "%q %d %d %d %d", &r.name, &r.used, &r.bytes, &r.files, &r.unmeasured); err != nil {
		return cacheRecord{}
	}
	return r
}

// save ignores errors and races with other processes, since a lost record only costs another walk.
func (r cacheRecord) save(path string) {
	if file, err := fsutil.Open(path+cacheRecordFile, os.O_WRONLY|os.O_CREATE); err == nil {
		_, _ = file.Write(checksumLine(fmt.Sprintf("%q %d %d %d %d", r.name, r.used, r.bytes, r.files, r.unmeasured)))
		file.Close()
	}
}

func (r *cacheRecord) measure(ctx context.Context, path string) error {
	r.bytes, r.files, r.unmeasured = 0, 0, 0
	return hostpath.WalkDir(path+cacheDataDir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // its tool may be deleting files
		}
		if info, err := entry.Info(); err == nil {
			r.bytes += diskSize(info.Size())
			r.files++
		}
		return ctx.Err()
	})
}

// Cache returns a folder that is kept under name between runs. It counts toward
// the limit, and is evicted whole, but not before release is called. Any number
// of processes may hold it at once.
func (s *Store) Cache(name string) (dir string, release func(), err error) {
	path := s.path(cachesDir) + "/" + cas.Sum([]byte(name)).Hex()
	var lockFile *os.File
	for range writeAttempts {
		if lockFile, err = s.holdCache(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		s.created.Store(false)
	}
	if err != nil {
		return "", nil, fmt.Errorf("cache %q: %w", name, err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	held, known := s.held[path]
	if !known {
		// Record only the first use in a run. The cache then looks older than the run's results, and
		// is evicted before them.
		held.since = now()
		r := loadCacheRecord(path)
		r.name, r.used = name, held.since
		r.save(path)
	}
	held.holders, held.inode = held.holders+1, inodeOf(path)
	s.held[path] = held
	return path + cacheDataDir, sync.OnceFunc(func() {
		fsutil.Unlock(lockFile)
		s.mu.Lock()
		defer s.mu.Unlock()
		held := s.held[path]
		held.holders--
		s.held[path] = held
	}), nil
}

func (s *Store) holdCache(path string) (*os.File, error) {
	if !s.created.Load() || inodeOf(s.path(versionFile)) == 0 {
		if err := s.create(); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(path, privateDir); err != nil {
		return nil, err
	}
	lockFile, err := fsutil.Open(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	err = fsutil.Lock(lockFile, fsutil.Shared)
	if err == nil && !stillAtPath(lockFile) {
		err = fs.ErrNotExist // evicted before the lock was ours
	}
	if err == nil {
		err = os.MkdirAll(path+cacheDataDir, 0o777)
	}
	if err == nil {
		err = os.NewSyscallError("write to "+path, fsutil.CheckWritable(path+cacheDataDir))
	}
	if err != nil {
		fsutil.Unlock(lockFile)
		return nil, err
	}
	return lockFile, nil
}

func inodeOf(path string) uint64 {
	stat, _ := fsutil.Stat(path)
	return stat.Inode
}

// minFreeBytes is the free space below which a tool's write has probably failed.
const minFreeBytes = 16 << 20

// CheckCaches returns an error if a cache in use was deleted or its disk is full, since either may be
// why a tool failed.
func (s *Store) CheckCaches() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for path, held := range s.held {
		if held.holders == 0 {
			continue
		}
		switch room, err := fsutil.HasRoom(path+cacheDataDir, minFreeBytes); {
		case err != nil || inodeOf(path) != held.inode:
			return fmt.Errorf("the store %s was deleted", s.dir)
		case !room:
			return fmt.Errorf("no space left for the store %s", s.dir)
		}
	}
	return nil
}

// measureCaches adds the growth of the caches that this process used to the store's size. It skips
// those that are not yet due for a walk.
func (s *Store) measureCaches(ctx context.Context) {
	at := now()
	inUse := map[string]int64{}
	s.mu.Lock()
	for path, held := range s.held {
		inUse[path] = max(0, at-held.since)
		if held.holders == 0 {
			delete(s.held, path)
		} else {
			held.since = at
			s.held[path] = held
		}
	}
	s.mu.Unlock()

	for path, duration := range inUse {
		s.wrote.Store(true)
		r := loadCacheRecord(path)
		r.unmeasured += duration
		if r.files <= smallCacheFiles || r.unmeasured >= r.files*usePerFile {
			before := r.bytes
			if r.measure(ctx, path) != nil {
				return
			}
			s.added.Add(max(0, r.bytes-before))
		}
		r.save(path)
	}
}

// lockCache takes a cache's exclusive lock, unless the cache is in use.
func lockCache(path string) (lockFile *os.File, ok bool) {
	lockFile, err := fsutil.OpenLocked(path, os.O_RDONLY, fsutil.Exclusive|fsutil.NoWait)
	return lockFile, err == nil
}

// evictCache renames a cache before deleting it, so that no tool sees a half-deleted one.
func (s *Store) evictCache(path string) (evicted bool, err error) {
	lockFile, ok := lockCache(path)
	if !ok {
		return false, nil
	}
	trash := s.tempName()
	if err = os.MkdirAll(s.path(tempDir), privateDir); err == nil {
		err = fsutil.Rename(path, trash)
	}
	fsutil.Unlock(lockFile)
	if err != nil {
		return false, err
	}
	return true, fsutil.RemoveAll(trash)
}
