package disk

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/internal/fsutil"
)

const (
	tempPrefix = "tq-"
	// writeAttempts bounds how often a write starts over because its folder was deleted.
	writeAttempts = 5
)

// open is a faster os.OpenFile: it skips the four system calls that register a file with Go's poller.
func open(path string, flags int) (*os.File, error) {
	for {
		fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0o666)
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		}
		if !errors.Is(err, unix.EINTR) {
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

// listNames returns the names in a folder, or none if the folder does not exist.
func listNames(path string) ([]string, error) {
	dir, err := open(path, unix.O_RDONLY|unix.O_DIRECTORY)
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

func lock(file *os.File, how int) error {
	for {
		if err := unix.Flock(int(file.Fd()), how); !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("flock", err)
		}
	}
}

// waitForLock takes the exclusive lock, unless ctx ends first.
func waitForLock(ctx context.Context, file *os.File) error {
	for {
		if err := lock(file, unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// unlock also closes file. Closing alone would leave the lock with any child
// that was forked meanwhile and has not reached its exec.
func unlock(file *os.File) {
	_ = lock(file, unix.LOCK_UN)
	file.Close()
}

// stillAtPath reports whether file has been neither deleted nor replaced since it was opened.
func stillAtPath(file *os.File) bool {
	var opened, named unix.Stat_t
	return unix.Fstat(int(file.Fd()), &opened) == nil && unix.Stat(file.Name(), &named) == nil && opened.Ino == named.Ino
}

// removeDamaged removes a damaged file, unless another process has replaced it already.
func removeDamaged(file *os.File) {
	if stillAtPath(file) {
		os.Remove(file.Name())
	}
}

func touch(path string) error {
	at := unix.NsecToTimespec(now())
	return unix.UtimesNano(path, []unix.Timespec{at, at})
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
		file, err := open(s.tempName(), unix.O_RDWR|unix.O_CREAT|unix.O_EXCL)
		if err != nil {
			return nil, err
		}
		if err := lock(file, unix.LOCK_EX); err != nil {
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
	err := unix.Rename(temp, path)
	if errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(filepath.Dir(path), privateDir); err != nil {
			return err
		}
		err = unix.Rename(temp, path)
	}
	if err != nil {
		return &fs.PathError{Op: "store", Path: path, Err: err}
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
		file, err := open(s.path(tempDir)+"/"+name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK)
		if err != nil {
			continue
		}
		if lock(file, unix.LOCK_EX|unix.LOCK_NB) == nil && stillAtPath(file) && s.CheckOwnership() == nil {
			found = fsutil.RemoveAll(file.Name()) == nil || found
		}
		unlock(file)
	}
	return found
}
