//go:build unix

package fsutil

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Lock locks an open file or folder against others who lock it. The lock ends with the process.
func Lock(file *os.File, mode LockMode) error {
	how := unix.LOCK_EX
	if mode&Shared != 0 {
		how = unix.LOCK_SH
	}
	if mode&NoWait != 0 {
		how |= unix.LOCK_NB
	}
	for {
		switch err := unix.Flock(int(file.Fd()), how); {
		case errors.Is(err, unix.EWOULDBLOCK):
			return ErrLocked
		case !errors.Is(err, unix.EINTR):
			return os.NewSyscallError("flock", err)
		}
	}
}

// Release ends the file's lock, if it has one.
func Release(file *os.File) { _ = unix.Flock(int(file.Fd()), unix.LOCK_UN) }
