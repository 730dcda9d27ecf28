// Package hostpath is path/filepath with forward slashes on every system. Windows accepts those, so the
// rest of tq knows one separator. Its functions take paths in either form.
package hostpath

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// HasVolumes says whether absolute paths start with a drive or a share.
const HasVolumes = filepath.Separator == '\\'

// Slashed gives a path forward slashes and a capital drive letter, and changes nothing else.
func Slashed(path string) string {
	if HasVolumes && startsWithDrive(path) {
		path = strings.ToUpper(path[:1]) + path[1:]
	}
	return filepath.ToSlash(path)
}

// Native gives a path the separators that the system's own programs expect.
func Native(path string) string { return filepath.FromSlash(path) }

func startsWithDrive(path string) bool {
	return len(path) > 2 && path[1] == ':' && (path[2] == '/' || path[2] == '\\') && 'a' <= path[0]|0x20 && path[0]|0x20 <= 'z'
}

// Volume returns the drive or share with which a path starts, such as "C:", or "".
func Volume(path string) string { return filepath.ToSlash(filepath.VolumeName(path)) }

// IsAbs also holds for a path from the top of the current drive.
func IsAbs(path string) bool { return strings.HasPrefix(path, "/") || filepath.IsAbs(path) }

// IsLocal is filepath.IsLocal.
func IsLocal(path string) bool { return filepath.IsLocal(path) }

// Join is filepath.Join.
func Join(names ...string) string { return Slashed(filepath.Join(names...)) }

// Clean is filepath.Clean.
func Clean(path string) string { return Slashed(filepath.Clean(path)) }

// Dir is filepath.Dir.
func Dir(path string) string { return Slashed(filepath.Dir(path)) }

// Base is filepath.Base.
func Base(path string) string { return Slashed(filepath.Base(path)) }

// Ext is filepath.Ext.
func Ext(path string) string { return filepath.Ext(path) }

// Split is filepath.Split.
func Split(path string) (dir, name string) { return filepath.Split(Slashed(path)) }

func slashed(path string, err error) (string, error) { return Slashed(path), err }

// Abs is filepath.Abs.
func Abs(path string) (string, error) { return slashed(filepath.Abs(path)) }

// Rel is filepath.Rel.
func Rel(dir, path string) (string, error) { return slashed(filepath.Rel(dir, path)) }

// EvalSymlinks is filepath.EvalSymlinks.
func EvalSymlinks(path string) (string, error) { return slashed(filepath.EvalSymlinks(path)) }

// Glob is filepath.Glob.
func Glob(pattern string) ([]string, error) {
	matches, err := filepath.Glob(pattern)
	for i := range matches {
		matches[i] = Slashed(matches[i])
	}
	return matches, err
}

// WalkDir is filepath.WalkDir.
func WalkDir(root string, visit fs.WalkDirFunc) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error { return visit(Slashed(path), entry, err) })
}

// ListSeparator joins the folders of PATH.
const ListSeparator = string(filepath.ListSeparator)

// SplitList returns the folders of a value of PATH. On Windows it also splits at a colon that is not a drive's,
// so that a shell script's PATH="bin:$PATH" means what it does elsewhere.
func SplitList(list string) (folders []string) {
	if !HasVolumes {
		return strings.Split(list, ":")
	}
	for _, rest := range filepath.SplitList(list) {
		for rest != "" {
			drive := ""
			if startsWithDrive(rest) {
				drive, rest = rest[:2], rest[2:]
			}
			var folder string
			if folder, rest, _ = strings.Cut(rest, ":"); folder != "" {
				folders = append(folders, Slashed(drive+folder))
			}
		}
	}
	return folders
}

// ListsRelative reports whether a value of PATH has a folder that is not absolute.
func ListsRelative(list string) bool {
	if !HasVolumes { // every step asks, so this makes no list
		return !IsAbs(list) || strings.Count(list, ":/") < strings.Count(list, ":")
	}
	return slices.ContainsFunc(SplitList(list), func(folder string) bool { return !IsAbs(folder) })
}
