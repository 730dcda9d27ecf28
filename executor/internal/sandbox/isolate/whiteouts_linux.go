package isolate

import (
	"cmp"
	"errors"
	"iter"
	"maps"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// A layer is an overlay layer that hides paths of the workspace with whiteouts. None of
// its hidden paths lies within another.
//
// A folder in a layer is visible even if the workspace lacks it. So if a folder on the way
// to a hidden path is missing, the whiteout goes on that folder, until the folder exists.
type layer struct {
	fd, workspace int
	templateDir   int                            // holds one whiteout, of which all others are hard links
	whiteouts     map[string]string              // for each hidden path its whiteout, or "" if it needs none
	missing       map[string]map[string]struct{} // for each missing folder, the hidden paths below it
	folders       map[string]bool                // the folders that the layer has
}

// folders yields the folders on the way to a relative path, outermost first.
func folders(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(path) {
			if path[i] == '/' && !yield(path[:i]) {
				return
			}
		}
	}
}

func (l *layer) add(path string) error {
	if l.whiteouts[path] != "" {
		return nil
	}
	for dir := range folders(path) {
		if l.folders[dir] {
			continue
		}
		if members := l.missing[dir]; members != nil {
			members[path], l.whiteouts[path] = struct{}{}, dir
			return nil
		}
		var st unix.Stat_t
		err := unix.Fstatat(l.workspace, dir, &st, unix.AT_SYMLINK_NOFOLLOW)
		if errors.Is(err, unix.ENOENT) {
			l.missing[dir], l.whiteouts[path] = map[string]struct{}{path: {}}, dir
			return unix.Linkat(l.templateDir, "whiteout", l.fd, dir, 0)
		}
		if err != nil || st.Mode&unix.S_IFMT != unix.S_IFDIR {
			l.whiteouts[path] = "" // no path below a file can exist
			return l.prune(filepath.Dir(dir))
		}
		if err := mkdirLike(l.fd, dir, &st); err != nil {
			return err
		}
		l.folders[dir] = true
	}
	l.whiteouts[path] = path
	return unix.Linkat(l.templateDir, "whiteout", l.fd, path, 0)
}

func (l *layer) remove(path string) error {
	whiteout := l.whiteouts[path]
	delete(l.whiteouts, path)
	if whiteout == "" {
		return nil
	}
	if members := l.missing[whiteout]; members != nil {
		delete(members, path)
		if len(members) > 0 {
			return nil
		}
		delete(l.missing, whiteout)
	}
	return cmp.Or(unix.Unlinkat(l.fd, whiteout, 0), l.prune(filepath.Dir(whiteout)))
}

// prune removes dir and the folders above it, as long as they are empty.
func (l *layer) prune(dir string) error {
	for ; dir != "."; dir = filepath.Dir(dir) {
		if err := unix.Unlinkat(l.fd, dir, unix.AT_REMOVEDIR); errors.Is(err, unix.ENOTEMPTY) {
			break
		} else if err != nil {
			return err
		}
		delete(l.folders, dir)
	}
	return nil
}

// set makes the layer hide these paths and no others.
func (l *layer) set(paths map[string]bool) (err error) {
	outdated := l.outdated()
	for path := range l.whiteouts {
		if outdated || !paths[path] {
			err = cmp.Or(err, l.remove(path))
		}
	}
	for path := range paths {
		err = cmp.Or(err, l.add(path))
	}
	return err
}

// outdated reports whether the workspace has lost one of the layer's folders, or changed its mode.
func (l *layer) outdated() bool {
	for dir := range l.folders {
		var ours, theirs unix.Stat_t
		if unix.Fstatat(l.workspace, dir, &theirs, unix.AT_SYMLINK_NOFOLLOW) != nil ||
			unix.Fstatat(l.fd, dir, &ours, 0) != nil || ours.Mode != theirs.Mode {
			return true
		}
	}
	return false
}

// refresh moves the whiteouts off the folders that were missing and now exist.
func (l *layer) refresh() (err error) {
	var again []string
	for dir, members := range l.missing {
		var st unix.Stat_t
		if unix.Fstatat(l.workspace, dir, &st, unix.AT_SYMLINK_NOFOLLOW) == nil {
			again = slices.AppendSeq(again, maps.Keys(members))
		}
	}
	for _, path := range again {
		err = cmp.Or(err, l.remove(path))
	}
	for _, path := range again {
		err = cmp.Or(err, l.add(path))
	}
	return err
}

// covers reports whether a whiteout lies on path or on a folder of it.
func (l *layer) covers(path string) bool {
	for dir := range folders(path + "/") {
		if l.whiteouts[dir] == dir || l.missing[dir] != nil {
			return true
		}
	}
	return false
}

// mkdirLike makes a folder with the owner and mode of another, because an overlay
// shows those of the folder in the topmost layer.
func mkdirLike(dirFD int, path string, like *unix.Stat_t) error {
	if err := unix.Mkdirat(dirFD, path, 0o755); err != nil {
		return err
	}
	if int(like.Uid) != unix.Geteuid() || int(like.Gid) != unix.Getegid() {
		_ = unix.Fchownat(dirFD, path, int(like.Uid), int(like.Gid), 0) // a plain user has no other ids
	}
	if mode := like.Mode & 0o7777; mode != 0o755 {
		return unix.Fchmodat(dirFD, path, mode, 0)
	}
	return nil
}
