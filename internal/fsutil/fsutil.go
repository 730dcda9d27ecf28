// Package fsutil has the few file operations that several parts of tq need and the
// standard library lacks.
package fsutil

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// RemoveAll removes a scratch tree, even one with folders that cannot be entered
// or written.
func RemoveAll(path string) error {
	err := os.RemoveAll(path)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	// WalkDir visits a folder before it reads it. What stays shut is reported below.
	_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(path)
}

// RealPath resolves the links in as much of an absolute path as exists.
func RealPath(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	if dir := filepath.Dir(path); filepath.IsAbs(path) && dir != path {
		return filepath.Join(RealPath(dir), filepath.Base(path))
	}
	return path
}
