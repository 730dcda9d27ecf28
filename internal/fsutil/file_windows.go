package fsutil

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/tq/tq/internal/hostpath"
)

// HasModes says whether files keep the permissions that they are given.
const HasModes = false

// Flags for Open, beside those of package os.
const (
	NoFollow   = windows.FILE_FLAG_OPEN_REPARSE_POINT
	NoBlock    = 0
	OnlyFolder = 0
)

const errOtherDevice = windows.ERROR_NOT_SAME_DEVICE

// createFile lets others write, rename and delete the file meanwhile, as they can on Unix.
func createFile(path string, access, disposition, flags uint32) (windows.Handle, error) {
	name, err := windows.UTF16PtrFromString(hostpath.Native(path))
	if err != nil {
		return windows.InvalidHandle, err
	}
	const share = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	handle, err := windows.CreateFile(name, access, share, nil, disposition, flags|windows.FILE_FLAG_BACKUP_SEMANTICS, 0)
	if errors.Is(err, windows.ERROR_INVALID_NAME) || errors.Is(err, windows.ERROR_NOT_READY) { // no such name, or an empty drive
		err = windows.ERROR_FILE_NOT_FOUND
	}
	return handle, err
}

// Open is os.OpenFile for a file that others may rename or delete meanwhile. It knows neither O_APPEND nor O_TRUNC.
func Open(path string, flags int) (*os.File, error) {
	var access, disposition uint32 = windows.GENERIC_READ, windows.OPEN_EXISTING
	if flags&(os.O_WRONLY|os.O_RDWR) != 0 {
		access |= windows.GENERIC_WRITE
	}
	if flags&os.O_EXCL != 0 {
		disposition = windows.CREATE_NEW
	} else if flags&os.O_CREATE != 0 {
		disposition = windows.OPEN_ALWAYS
	}
	handle, err := createFile(path, access, disposition, uint32(flags&NoFollow))
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(handle), path), nil
}

// Stat follows a link. Its error is the system's own, which does not name the path.
func Stat(path string) (Status, error) { return statPath(path, 0) }

// Lstat is Stat for a link itself. A junction counts as a link.
func Lstat(path string) (Status, error) { return statPath(path, NoFollow) }

// Fstat is Stat for an open file.
func Fstat(file *os.File) (Status, error) { return statHandle(windows.Handle(file.Fd())) }

func statPath(path string, flags uint32) (Status, error) {
	handle, err := createFile(path, windows.FILE_READ_ATTRIBUTES, windows.OPEN_EXISTING, flags)
	if err != nil {
		return Status{}, err
	}
	defer windows.CloseHandle(handle) //nolint:errcheck // nothing was written
	return statHandle(handle)
}

func statHandle(handle windows.Handle) (Status, error) {
	var info windows.ByHandleFileInformation
	var basic struct { // FILE_BASIC_INFO
		created, accessed, written, changed windows.Filetime
		_                                   uint64
	}
	var reparse struct{ _, tag uint32 } // FILE_ATTRIBUTE_TAG_INFO
	err := windows.GetFileInformationByHandle(handle, &info)
	if err == nil {
		err = windows.GetFileInformationByHandleEx(handle, windows.FileBasicInfo, (*byte)(unsafe.Pointer(&basic)), uint32(unsafe.Sizeof(basic)))
	}
	if err == nil && info.FileAttributes&windows.FILE_ATTRIBUTE_REPARSE_POINT != 0 {
		err = windows.GetFileInformationByHandleEx(handle, windows.FileAttributeTagInfo, (*byte)(unsafe.Pointer(&reparse)), uint32(unsafe.Sizeof(reparse)))
	}
	if basic.changed == (windows.Filetime{}) { // FAT keeps none
		basic.changed = basic.written
	}
	s := Status{
		Mode: 0o644, Size: int64(info.FileSizeHigh)<<32 | int64(info.FileSizeLow), Mtime: basic.written.Nanoseconds(),
		Ctime: basic.changed.Nanoseconds(), Inode: uint64(info.FileIndexHigh)<<32 | uint64(info.FileIndexLow),
	}
	switch {
	case reparse.tag == windows.IO_REPARSE_TAG_SYMLINK || reparse.tag == windows.IO_REPARSE_TAG_MOUNT_POINT:
		s.Mode = fs.ModeSymlink | 0o777
	case info.FileAttributes&windows.FILE_ATTRIBUTE_DIRECTORY != 0:
		s.Mode = fs.ModeDir | 0o755
	}
	return s, err
}

// heldFor is how long Rename waits for a file that is open. Virus scanners and indexers open each new one.
const heldFor = 2 * time.Second

// Rename is os.Rename, which waits a little for a file that another program has open.
func Rename(from, to string) error {
	for start, pause := time.Now(), time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := os.Rename(from, to)
		if !errors.Is(err, windows.ERROR_ACCESS_DENIED) && !errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
			return err
		}
		if old, statErr := Lstat(to); statErr == nil && old.Mode.IsDir() {
			return err
		} else if statErr == nil && old.Mode.IsRegular() {
			_ = os.Chmod(to, 0o644) // a read-only file cannot be replaced
		}
		if time.Since(start) > heldFor {
			return fmt.Errorf("%s cannot be moved to %s, as when another program has one of them open; close that and try again", from, to)
		}
		time.Sleep(pause)
	}
}

// Symlink makes a link. toFolder says which of Windows' two kinds it must be.
func Symlink(target, path string, toFolder func() bool) error {
	const allowUnprivileged = 2 // SYMBOLIC_LINK_FLAG_ALLOW_UNPRIVILEGED_CREATE
	flags := uint32(allowUnprivileged)
	if toFolder() {
		flags |= windows.SYMBOLIC_LINK_FLAG_DIRECTORY
	}
	name, nameErr := windows.UTF16PtrFromString(hostpath.Native(path))
	to, err := windows.UTF16PtrFromString(hostpath.Native(target))
	if err = errors.Join(err, nameErr); err == nil {
		err = windows.CreateSymbolicLink(name, to, flags)
	}
	if err == nil {
		_, err = Lstat(path) // a system that has no links may claim to have made one
	}
	if err != nil {
		return fmt.Errorf("a link to %s cannot be made (%v); turn on Developer Mode in Windows' settings, which allows links", target, err) //nolint:errorlint // it must not pass for a missing file
	}
	return nil
}

// CheckWritable fails if this user cannot write in a folder.
func CheckWritable(dir string) error {
	handle, err := createFile(dir, windows.FILE_WRITE_DATA, windows.OPEN_EXISTING, 0)
	if err != nil {
		return err
	}
	return windows.CloseHandle(handle)
}

// HasRoom reports whether a folder's file system has so many bytes free.
func HasRoom(dir string, bytes uint64) (bool, error) {
	var free uint64
	name, err := windows.UTF16PtrFromString(hostpath.Native(dir))
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, nil, nil)
	}
	return free >= bytes, err
}
