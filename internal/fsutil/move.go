package fsutil

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/tq/tq/internal/hostpath"
)

// MoveInto is Move, after making the folders above to.
func MoveInto(from, to string) error {
	if err := os.MkdirAll(hostpath.Dir(to), 0o777); err != nil {
		return err
	}
	return Move(from, to)
}

// Move renames, or across file systems copies beside to and renames that.
func Move(from, to string) error {
	err := Rename(from, to)
	if errors.Is(err, fs.ErrPermission) {
		err = renameReadOnly(from, to)
	}
	if !errors.Is(err, errOtherDevice) {
		return err
	}
	temp := hostpath.Join(hostpath.Dir(to), fmt.Sprintf(".tq-%d-%.100s", os.Getpid(), hostpath.Base(to)))
	if err = Copy(from, temp); err == nil {
		err = Rename(temp, to)
	}
	if err != nil {
		_ = os.RemoveAll(temp)
		return err
	}
	return os.RemoveAll(from)
}

// renameReadOnly renames a read-only folder, or out of one, as a step may have left it.
func renameReadOnly(from, to string) error {
	defer AllowChanges(hostpath.Dir(from))()
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	restore := AllowChanges(from)
	if err := Rename(from, to); err != nil {
		restore()
		return err
	}
	if info.IsDir() {
		return os.Chmod(to, info.Mode())
	}
	return nil
}

// AllowChanges lets the owner change a folder until restore is called. If it cannot, the change itself fails later.
func AllowChanges(path string) (restore func()) {
	info, err := os.Lstat(path)
	if err != nil || !info.IsDir() || info.Mode()&0o700 == 0o700 || os.Chmod(path, info.Mode()|0o700) != nil {
		return func() {}
	}
	return func() { _ = os.Chmod(path, info.Mode()) }
}

// Copy copies a file, a link or a tree to a new path, with modes and times.
func Copy(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return Symlink(target, to, func() bool { return IsFolder(from) })
	case fs.ModeDir:
		err = copyFolder(from, to)
	case 0:
		err = copyFile(from, to)
	default:
		return fmt.Errorf("%s is neither a file, a link nor a folder", from)
	}
	if err != nil {
		return err
	}
	return errors.Join(os.Chmod(to, info.Mode().Perm()), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

func copyFolder(from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	if err := os.Mkdir(to, 0o700); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := Copy(hostpath.Join(from, entry.Name()), hostpath.Join(to, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	return Create(to, func(file *os.File) error {
		_, err := io.Copy(file, source)
		return err
	})
}

// Create makes a new file, which fill writes.
func Create(path string, fill func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := fill(file); err != nil {
		file.Close()
		return err
	}
	return file.Close()
}
