package disk

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/cas"
)

// A tool's cache is caches/HASH/data, beside a record. Its users hold a shared
// lock on caches/HASH.
const (
	cacheData   = "/data"
	cacheRecord = "/record"

	// A cache of more than fewFiles is measured again once it has been in use for
	// usePerFile times its files: about a hundred times what the walk takes.
	fewFiles   = 256
	usePerFile = int64(300 * time.Microsecond)
)

type heldCache struct {
	since   int64
	holders int
	inode   uint64
}

type record struct {
	name         string
	used         int64
	bytes, files int64
	unmeasured   int64 // time in use since bytes and files were measured
}

func loadRecord(path string) record {
	var r record
	data, _ := os.ReadFile(path + cacheRecord)
	text, _ := unseal(data)
	if _, err := fmt.Sscanf(text, "%q %d %d %d %d", &r.name, &r.used, &r.bytes, &r.files, &r.unmeasured); err != nil {
		return record{}
	}
	return r
}

// save may fail, or race with another: a lost record costs one more walk.
func (r record) save(path string) {
	if file, err := open(path+cacheRecord, unix.O_WRONLY|unix.O_CREAT); err == nil {
		_, _ = file.Write(seal(fmt.Sprintf("%q %d %d %d %d", r.name, r.used, r.bytes, r.files, r.unmeasured)))
		file.Close()
	}
}

func (r *record) measure(ctx context.Context, path string) error {
	r.bytes, r.files, r.unmeasured = 0, 0, 0
	return filepath.WalkDir(path+cacheData, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // its tool may be deleting files
		}
		if info, err := entry.Info(); err == nil {
			r.bytes += cost(info.Size())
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
	var holder *os.File
	for range attempts {
		if holder, err = s.holdCache(path); !errors.Is(err, fs.ErrNotExist) {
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
		// A run's first use is the one recorded, so that its results outlast its caches.
		held.since = now()
		r := loadRecord(path)
		r.name, r.used = name, held.since
		r.save(path)
	}
	held.holders, held.inode = held.holders+1, inodeOf(path)
	s.held[path] = held
	return path + cacheData, sync.OnceFunc(func() {
		unlock(holder)
		s.mu.Lock()
		defer s.mu.Unlock()
		held := s.held[path]
		held.holders--
		s.held[path] = held
	}), nil
}

func (s *Store) holdCache(path string) (*os.File, error) {
	if !s.created.Load() || unix.Access(s.path(versionFile), unix.F_OK) != nil {
		if err := s.create(); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(path, 0o777); err != nil {
		return nil, err
	}
	holder, err := open(path, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	err = lock(holder, unix.LOCK_SH)
	if err == nil && !stillNamed(holder) {
		err = fs.ErrNotExist // evicted before the lock was ours
	}
	if err == nil {
		err = os.MkdirAll(path+cacheData, 0o777)
	}
	if err == nil {
		err = os.NewSyscallError("write to "+path, unix.Access(path+cacheData, unix.W_OK))
	}
	if err != nil {
		unlock(holder)
		return nil, err
	}
	return holder, nil
}

func inodeOf(path string) uint64 {
	var stat unix.Stat_t
	_ = unix.Stat(path, &stat)
	return stat.Ino
}

// littleRoom is the free space below which a tool's write has probably failed.
const littleRoom = 16 << 20

// CheckCaches fails if a cache that this process holds may have failed its tool:
// it was deleted, or its disk is full.
func (s *Store) CheckCaches() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for path, held := range s.held {
		var disk unix.Statfs_t
		switch {
		case held.holders == 0:
		case unix.Statfs(path+cacheData, &disk) != nil || inodeOf(path) != held.inode:
			return fmt.Errorf("the store %s was deleted", s.dir)
		case disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < littleRoom || disk.Files > 0 && disk.Ffree == 0:
			return fmt.Errorf("no space left for the store %s", s.dir)
		}
	}
	return nil
}

// settleCaches counts the growth of the caches that this process used, where a walk is due.
func (s *Store) settleCaches(ctx context.Context) {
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
		r := loadRecord(path)
		r.unmeasured += duration
		if r.files <= fewFiles || r.unmeasured >= r.files*usePerFile {
			before := r.bytes
			if r.measure(ctx, path) != nil {
				return
			}
			s.added.Add(max(0, r.bytes-before))
		}
		r.save(path)
	}
}

// lockCache takes a cache that nobody holds.
func lockCache(path string) (holder *os.File, ok bool) {
	holder, err := open(path, unix.O_RDONLY)
	if err != nil {
		return nil, false
	}
	if lock(holder, unix.LOCK_EX|unix.LOCK_NB) != nil {
		holder.Close()
		return nil, false
	}
	return holder, true
}

// evictCache moves a cache away in one step, so that no tool meets half of one.
func (s *Store) evictCache(path string) (evicted bool, err error) {
	holder, ok := lockCache(path)
	if !ok {
		return false, nil
	}
	trash := s.tempName()
	if err = os.MkdirAll(s.path(tempDir), 0o777); err == nil {
		err = os.Rename(path, trash)
	}
	unlock(holder)
	if err != nil {
		return false, err
	}
	return true, removeTree(trash)
}
