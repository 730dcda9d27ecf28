package fsutil

import (
	"errors"

	"golang.org/x/sys/unix"
)

// OpenForWriting reports whether any process has a regular file open, or mapped, for writing.
// Such a file can change while its times stay the same. The answer is false where it cannot
// be told: for another user's file, on a network file system, on systems other than Linux, and
// on an overlay for a mapping whose descriptor has been closed.
//
// It takes a read lease for an instant. A writer's open waits for that, or fails with
// EWOULDBLOCK if it has O_NONBLOCK, so ask when a file is to be read and not at every stat.
func OpenForWriting(path string) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return HasWriter(fd)
}

// HasWriter is OpenForWriting for a file that is open for reading.
func HasWriter(fd int) bool {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		// Closing is not enough, since a child that is forked meanwhile would keep the lease.
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return errors.Is(err, unix.EAGAIN) && !serverGrantsLeases(fd)
}

// serverGrantsLeases reports whether a file system may refuse a lease though nobody writes.
func serverGrantsLeases(fd int) bool {
	var st unix.Statfs_t
	if unix.Fstatfs(fd, &st) != nil {
		return true
	}
	kind := uint32(st.Type)
	return kind == unix.NFS_SUPER_MAGIC || kind == unix.CIFS_SUPER_MAGIC || kind == unix.SMB2_SUPER_MAGIC
}
