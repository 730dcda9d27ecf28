package disk

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

const (
	tempPrefix = "tq-"
	// writeAttempts bounds how often a write starts over because its folder was deleted.
	writeAttempts = 5
)

// listNames returns the names in a folder, or none if the folder does not exist.
func listNames(path string) ([]string, error) {
	dir, err := fsutil.Open(path, os.O_RDONLY|fsutil.OnlyFolder)
	if isAbsent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if isAbsent(err) {
		return nil, nil
	}
	return names, err
}

// waitForLock takes the exclusive lock, unless ctx ends first.
func waitForLock(ctx context.Context, file *os.File) error {
	for {
		if err := fsutil.Lock(file, fsutil.Exclusive|fsutil.NoWait); !errors.Is(err, fsutil.ErrLocked) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// stillAtPath reports whether file has been neither deleted nor replaced since it was opened.
func stillAtPath(file *os.File) bool {
	opened, err := fsutil.Fstat(file)
	return err == nil && opened.Inode == inodeOf(file.Name())
}

// removeDamaged removes a damaged file, unless another process has replaced it already.
func removeDamaged(file *os.File) {
	if stillAtPath(file) {
		os.Remove(file.Name())
	}
}

func touch(path string) error {
	at := time.Now()
	return os.Chtimes(path, at, at)
}

func (s *Store) tempName() string {
	return s.path(tempDir) + "/" + tempPrefix + strconv.FormatUint(rand.Uint64(), 36)
}

// createTemp returns a new, locked file. The lock tells removeStaleTemps that its writer is alive.
func (s *Store) createTemp() (*os.File, error) {
	if !s.created.Load() {
		if err := s.create(); err != nil {
			return nil, err
		}
	}
	for {
		file, err := fsutil.Open(s.tempName(), os.O_RDWR|os.O_CREATE|os.O_EXCL)
		if err != nil {
			return nil, err
		}
		if err := fsutil.Lock(file, fsutil.Exclusive); err != nil {
			os.Remove(file.Name())
			file.Close()
			return nil, err
		}
		if stillAtPath(file) {
			return file, nil
		}
		file.Close() // removed as stale before it was locked
	}
}

// write has fill write a temporary file, and renames that to the path that fill returns. It starts
// over if the store is deleted meanwhile.
func (s *Store) write(fill func(temp *os.File) (path string, size int64, err error)) (err error) {
	for range writeAttempts {
		if err = s.writeOnce(fill); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		s.created.Store(false)
	}
	return err
}

func (s *Store) writeOnce(fill func(*os.File) (string, int64, error)) error {
	temp, err := s.createTemp()
	if err != nil {
		return err
	}
	defer temp.Close()
	path, size, err := fill(temp)
	if err == nil {
		err = renameIntoPlace(temp.Name(), path)
	}
	if err != nil {
		os.Remove(temp.Name())
		return err
	}
	s.recordWrite(size)
	return nil
}

func renameIntoPlace(temp, path string) error {
	// Set the time explicitly: the kernel's clock tick is too coarse to order entries or tell two apart.
	_ = touch(temp)
	err := fsutil.Rename(temp, path)
	if errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(hostpath.Dir(path), privateDir); err != nil {
			return err
		}
		err = fsutil.Rename(temp, path)
	}
	if err != nil {
		return &fs.PathError{Op: "store", Path: path, Err: cmp.Or(errors.Unwrap(err), err)}
	}
	return nil
}

func (s *Store) writeBytes(path string, data []byte) error {
	return s.write(func(temp *os.File) (string, int64, error) {
		_, err := temp.Write(data)
		return path, int64(len(data)), err
	})
}

// removeStaleTemps removes the temporary files of dead processes, and reports whether there were any.
func (s *Store) removeStaleTemps() (found bool) {
	names, _ := listNames(s.path(tempDir))
	for _, name := range names {
		if !strings.HasPrefix(name, tempPrefix) {
			continue
		}
		file, err := fsutil.Open(s.path(tempDir)+"/"+name, os.O_RDONLY|fsutil.NoFollow|fsutil.NoBlock)
		if err != nil {
			continue
		}
		if fsutil.Lock(file, fsutil.Exclusive|fsutil.NoWait) == nil && stillAtPath(file) && s.CheckOwnership() == nil {
			found = fsutil.RemoveAll(file.Name()) == nil || found
		}
		fsutil.Unlock(file)
	}
	return found
}
