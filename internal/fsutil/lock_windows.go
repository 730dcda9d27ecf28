package fsutil

import (
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"sync"

	"golang.org/x/sys/windows"
)

// Windows locks ranges of bytes, and nobody else may read those. So a file's lock is on a byte far past
// its end. A folder has no bytes, so its lock is on a byte, chosen by its ID, of one empty file of the user's.
const farByte = 1 << 62

// A lockedByte is where a lock lies.
type lockedByte struct {
	file   *os.File
	offset uint64
}

func (b lockedByte) position() *windows.Overlapped {
	return &windows.Overlapped{Offset: uint32(b.offset), OffsetHigh: uint32(b.offset >> 32)}
}

var folderLocks sync.Map // lockedByte by the open folder

// folderLockFile lies in the profile, which does not depend on a step's variables.
var folderLockFile = sync.OnceValues(func() (string, error) {
	profile, err := windows.GetCurrentProcessToken().GetUserProfileDirectory()
	if err != nil {
		return "", err
	}
	dir := profile + "/AppData/Local"
	return dir + "/tq-folder-locks", os.MkdirAll(dir, 0o700)
})

func byteOf(file *os.File) (lockedByte, error) {
	var info windows.ByHandleFileInformation
	err := windows.GetFileInformationByHandle(windows.Handle(file.Fd()), &info)
	if err != nil || info.FileAttributes&windows.FILE_ATTRIBUTE_DIRECTORY == 0 {
		return lockedByte{file, farByte}, err
	}
	path, err := folderLockFile()
	if err != nil {
		return lockedByte{}, err
	}
	id := fnv.New64a()
	fmt.Fprintln(id, info.VolumeSerialNumber, info.FileIndexHigh, info.FileIndexLow)
	shared, err := Open(path, os.O_RDWR|os.O_CREATE)
	return lockedByte{shared, id.Sum64() % farByte}, err
}

// Lock locks an open file or folder against others who lock it. The lock ends with the process.
func Lock(file *os.File, mode LockMode) error {
	at, err := byteOf(file)
	if err != nil {
		return err
	}
	var flags uint32
	if mode&Shared == 0 {
		flags = windows.LOCKFILE_EXCLUSIVE_LOCK
	}
	if mode&NoWait != 0 {
		flags |= windows.LOCKFILE_FAIL_IMMEDIATELY
	}
	err = windows.LockFileEx(windows.Handle(at.file.Fd()), flags, 0, 1, 0, at.position())
	if at.file != file && err == nil {
		folderLocks.Store(file, at)
	} else if at.file != file {
		at.file.Close()
	}
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return ErrLocked
	}
	return os.NewSyscallError("LockFileEx", err)
}

// Release ends the file's lock, if it has one.
func Release(file *os.File) {
	at := lockedByte{file, farByte}
	if held, isFolder := folderLocks.LoadAndDelete(file); isFolder {
		at = held.(lockedByte)
		defer at.file.Close()
	}
	_ = windows.UnlockFileEx(windows.Handle(at.file.Fd()), 0, 1, 0, at.position())
}
