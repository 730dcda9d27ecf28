package sandbox

import (
	"cmp"
	"errors"
	"iter"
	"maps"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// A layer is a tree of whiteouts that lies over the workspace. No hidden path of
// one layer lies within another.
//
// A folder in a layer shows whether or not the workspace has it. So where a hidden
// path's folder is missing, the whiteout goes on that folder, as a stand-in.
type layer struct {
	fd, workspace int
	whiteout      int               // the folder that holds one, to be linked to
	marks         map[string]string // for each hidden path its whiteout, or "" if it needs none
	standIns      map[string]map[string]struct{}
	folders       map[string]int // the number of entries in each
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
	if l.marks[path] != "" {
		return nil
	}
	for dir := range folders(path) {
		if _, made := l.folders[dir]; made {
			continue
		}
		if members := l.standIns[dir]; members != nil {
			members[path], l.marks[path] = struct{}{}, dir
			return nil
		}
		var st unix.Stat_t
		err := unix.Fstatat(l.workspace, dir, &st, unix.AT_SYMLINK_NOFOLLOW)
		if errors.Is(err, unix.ENOENT) {
			l.standIns[dir], l.marks[path] = map[string]struct{}{path: {}}, dir
			return l.mark(dir)
		}
		if err != nil || st.Mode&unix.S_IFMT != unix.S_IFDIR {
			l.marks[path] = "" // nothing can be there
			return l.prune(filepath.Dir(dir))
		}
		if err := mkdirLike(l.fd, dir, &st); err != nil {
			return err
		}
		l.folders[dir] = 0
		l.folders[filepath.Dir(dir)]++
	}
	l.marks[path] = path
	return l.mark(path)
}

func (l *layer) mark(path string) error {
	l.folders[filepath.Dir(path)]++
	return unix.Linkat(l.whiteout, "whiteout", l.fd, path, 0)
}

func (l *layer) remove(path string) error {
	mark := l.marks[path]
	delete(l.marks, path)
	if mark == "" {
		return nil
	}
	if members := l.standIns[mark]; members != nil {
		if delete(members, path); len(members) > 0 {
			return nil
		}
		delete(l.standIns, mark)
	}
	l.folders[filepath.Dir(mark)]--
	return cmp.Or(unix.Unlinkat(l.fd, mark, 0), l.prune(filepath.Dir(mark)))
}

func (l *layer) prune(dir string) error {
	for ; dir != "." && l.folders[dir] == 0; dir = filepath.Dir(dir) {
		if err := unix.Unlinkat(l.fd, dir, unix.AT_REMOVEDIR); err != nil {
			return err
		}
		delete(l.folders, dir)
		l.folders[filepath.Dir(dir)]--
	}
	return nil
}

// set makes the layer hide these paths and no others.
func (l *layer) set(paths map[string]bool) (err error) {
	outdated := l.outdated()
	for path := range l.marks {
		if outdated || !paths[path] {
			err = cmp.Or(err, l.remove(path))
		}
	}
	for path := range paths {
		err = cmp.Or(err, l.add(path))
	}
	return err
}

// outdated reports whether one of the layer's folders no longer passes for the real one.
func (l *layer) outdated() bool {
	for dir := range l.folders {
		var ours, theirs unix.Stat_t
		if dir != "." && (unix.Fstatat(l.workspace, dir, &theirs, unix.AT_SYMLINK_NOFOLLOW) != nil ||
			unix.Fstatat(l.fd, dir, &ours, 0) != nil || ours.Mode != theirs.Mode) {
			return true
		}
	}
	return false
}

// refresh uncovers the folders that have come to be since they got a stand-in.
func (l *layer) refresh() (err error) {
	var again []string
	for dir, members := range l.standIns {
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
		if l.marks[dir] == dir || l.standIns[dir] != nil {
			return true
		}
	}
	return false
}

// mkdirLike makes a folder that can pass for another: an overlay shows the owner
// and mode of the topmost.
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
