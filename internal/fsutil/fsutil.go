// Package fsutil has the few file operations that several parts of tq need and the
// standard library lacks.
package fsutil

import (
	"errors"
	"io/fs"
	"os"

	"github.com/tq/tq/internal/hostpath"
)

// RemoveAll removes a scratch tree, even one with folders that cannot be entered
// or written.
func RemoveAll(path string) error {
	err := os.RemoveAll(path)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	// WalkDir visits a folder before it reads it. What stays shut is reported below.
	_ = hostpath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(path)
}

// RealPath resolves the links in as much of an absolute path as exists.
func RealPath(path string) string {
	if real, err := hostpath.EvalSymlinks(path); err == nil {
		return real
	}
	if dir := hostpath.Dir(path); hostpath.IsAbs(path) && dir != path {
		return hostpath.Join(RealPath(dir), hostpath.Base(path))
	}
	return hostpath.Slashed(path)
}

// IsFolder reports whether a path leads to one.
func IsFolder(path string) bool {
	status, err := Stat(path)
	return err == nil && status.Mode.IsDir()
}
