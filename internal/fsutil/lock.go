package fsutil

import (
	"errors"
	"os"
)

// A LockMode says how to lock.
type LockMode int

// A lock is Exclusive or Shared, and may add NoWait.
const (
	Exclusive LockMode = 1 << iota
	Shared
	NoWait
)

// ErrLocked is the error of a lock with NoWait that another holds.
var ErrLocked = errors.New("it is locked")

// OpenLocked opens a file or folder and locks it. Unlock must follow.
func OpenLocked(path string, flags int, mode LockMode) (*os.File, error) {
	file, err := Open(path, flags)
	if err != nil {
		return nil, err
	}
	if err := Lock(file, mode); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// Unlock also closes the file. Closing alone would leave the lock with any child
// that was forked meanwhile and has not reached its exec.
func Unlock(file *os.File) {
	Release(file)
	file.Close()
}
