// Package paths works on clean, slash-separated paths without touching the disk.
// A relative path's top is ".", and an absolute one's is "/", or on Windows a drive such as "C:/".
package paths

import (
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/tq/tq/internal/hostpath"
)

func isDrive(dir string) bool { return hostpath.HasVolumes && len(dir) == 3 && dir[1:] == ":/" }

// Within reports whether path is dir or lies below it.
func Within(path, dir string) bool {
	return dir == "." || dir == "/" || strings.HasPrefix(path, dir) && (len(path) == len(dir) || path[len(dir)] == '/' || isDrive(dir))
}

// WithinAny reports whether path is one of dirs or lies below one.
func WithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(path, dir) })
}

// HoldsAny reports whether one of paths is dir or lies below it.
func HoldsAny(dir string, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return Within(path, dir) })
}

// Rel returns path relative to dir, and false if it lies outside.
func Rel(dir, path string) (string, bool) {
	switch {
	case path == dir:
		return ".", true
	case dir == ".":
		return path, true
	case Within(path, dir):
		return strings.TrimPrefix(path[len(dir):], "/"), true
	}
	return "", false
}

// Join is path.Join for a clean folder and a clean relative name, without its cost.
func Join(dir, name string) string {
	switch {
	case dir == ".":
		return name
	case dir == "/" || isDrive(dir):
		return dir + name
	}
	return dir + "/" + name
}

// Split returns a path's folder and last name.
func Split(path string) (dir, name string) {
	switch i := strings.LastIndexByte(path, '/'); i {
	case -1:
		return ".", path
	case 0:
		return "/", path[1:]
	default:
		if isDrive(path[:i+1]) {
			return path[:i+1], path[i+1:]
		}
		return path[:i], path[i+1:]
	}
}

// Dir returns a path's folder.
func Dir(path string) string {
	dir, _ := Split(path)
	return dir
}

// Base returns a path's last name.
func Base(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

// Depth counts the slashes in a path, plus one.
func Depth(path string) int { return strings.Count(path, "/") + 1 }

// Upwards yields a path and each folder above it, the top too.
func Upwards(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for yield(path) && path != "." && path != "/" && !isDrive(path) {
			path = Dir(path)
		}
	}
}

// HasName reports whether any segment of path is one of names.
func HasName(path string, names ...string) bool {
	for segment := range strings.SplitSeq(path, "/") {
		if slices.Contains(names, segment) {
			return true
		}
	}
	return false
}

// MatchesName reports whether a single name matches one of globs. A malformed glob matches nothing.
func MatchesName(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		if glob != "" && name != "" && glob[0] != name[0] && !strings.Contains(`*?[\`, glob[:1]) {
			return false // most globs differ at once, and path.Match is slow to see it
		}
		matched, _ := path.Match(glob, name)
		return matched
	})
}
