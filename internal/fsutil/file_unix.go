//go:build unix

package fsutil

import (
	"errors"
	"io/fs"
	"iter"
	"os"

	"golang.org/x/sys/unix"
)

// HasModes says whether files keep the permissions that they are given.
const HasModes = true

// Flags for Open, beside those of package os.
const (
	NoFollow   = unix.O_NOFOLLOW
	NoBlock    = unix.O_NONBLOCK // a FIFO must not block the open
	OnlyFolder = unix.O_DIRECTORY
)

const errOtherDevice = unix.EXDEV

// Open is a faster os.OpenFile: it skips the four system calls that register a file with Go's poller.
func Open(path string, flags int) (*os.File, error) {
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

// Stat follows a link. Its error is the system's own, which does not name the path.
func Stat(path string) (Status, error) {
	var st unix.Stat_t
	err := unix.Stat(path, &st)
	return StatusOf(&st), err
}

// Lstat is Stat for a link itself.
func Lstat(path string) (Status, error) {
	var st unix.Stat_t
	err := unix.Lstat(path, &st)
	return StatusOf(&st), err
}

// Fstat is Stat for an open file.
func Fstat(file *os.File) (Status, error) {
	var st unix.Stat_t
	err := unix.Fstat(int(file.Fd()), &st)
	return StatusOf(&st), err
}

// StatusOf converts the system's answer.
func StatusOf(st *unix.Stat_t) Status {
	mode := fs.FileMode(st.Mode).Perm()
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFDIR:
		mode |= fs.ModeDir
	case unix.S_IFLNK:
		mode |= fs.ModeSymlink
	default:
		mode |= fs.ModeIrregular
	}
	return Status{Mode: mode, Size: st.Size, Mtime: st.Mtim.Nano(), Ctime: st.Ctim.Nano(), Inode: st.Ino}
}

// Rename is os.Rename, which would first look at to.
func Rename(from, to string) error {
	for {
		if err := unix.Rename(from, to); err == nil {
			return nil
		} else if !errors.Is(err, unix.EINTR) {
			return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
		}
	}
}

// Symlink makes a link. Only Windows calls toFolder, as its links are of two kinds.
func Symlink(target, path string, _ func() bool) error { return os.Symlink(target, path) }

// CheckWritable fails if this user cannot write in a folder.
func CheckWritable(dir string) error { return unix.Access(dir, unix.W_OK) }

// HasRoom reports whether a folder's file system has so many bytes free, and an inode.
func HasRoom(dir string, bytes uint64) (bool, error) {
	var disk unix.Statfs_t
	err := unix.Statfs(dir, &disk)
	return (disk.Blocks == 0 || disk.Bavail*uint64(disk.Bsize) >= bytes) && (disk.Files == 0 || disk.Ffree > 0), err
}

// CheckNames fails if this system cannot have files of these names in one folder.
func CheckNames(iter.Seq[string]) error { return nil }
