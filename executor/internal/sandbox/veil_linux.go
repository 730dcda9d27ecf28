package sandbox

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A veil is the three layers between a command and the workspace. From the top:
// mount points, what this command alone does not see, and the mask. The mask is
// large and built once; a command pays only for how it differs.
type veil struct {
	root, points string
	hasPoints    bool
	hide, mask   *layer
	masked       []string // sorted
	lifted       []string // the part of masked that the last command could see
}

func newVeil(root, dir string) (*veil, error) {
	var err error
	open := func(path string) int {
		fd, openErr := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		err = cmp.Or(err, openErr)
		return fd
	}
	workspace, whiteout := open(root), open(dir)
	newLayer := func(name string) *layer {
		err = cmp.Or(err, unix.Mkdirat(whiteout, name, 0o755))
		return &layer{
			fd: open(filepath.Join(dir, name)), workspace: workspace, whiteout: whiteout,
			marks: map[string]string{}, standIns: map[string]map[string]struct{}{}, folders: map[string]int{},
		}
	}
	v := &veil{root: root, points: filepath.Join(dir, "points"), hide: newLayer("hide"), mask: newLayer("mask")}
	return v, cmp.Or(err, unix.Mkdir(v.points, 0o755), unix.Mknodat(whiteout, "whiteout", unix.S_IFCHR, 0))
}

// outermost returns the paths that lie within no other.
func outermost(paths []string) map[string]bool {
	set := make(map[string]bool, len(paths))
	for _, path := range paths {
		set[path] = true
	}
	for _, path := range paths {
		for dir := range folders(path) {
			if set[dir] {
				delete(set, path)
			}
		}
	}
	return set
}

func (v *veil) setMask(paths []string) error {
	set := outermost(paths)
	v.masked, v.lifted = slices.DeleteFunc(paths, func(path string) bool { return !set[path] }), nil
	slices.Sort(v.masked)
	return v.mask.set(set)
}

// adjust shows the mask less unhide, and then hides hide.
func (v *veil) adjust(unhide, hide []string) (err error) {
	lift, siblings := v.lift(unhide)
	for _, path := range v.lifted {
		if _, stays := slices.BinarySearch(lift, path); !stays {
			err = cmp.Or(err, v.mask.add(path))
		}
	}
	for _, path := range lift {
		err = cmp.Or(err, v.mask.remove(path))
	}
	v.lifted = lift
	err = cmp.Or(err, v.mask.refresh())
	// The way to a path in the upper layer would show a folder that the lower hides.
	hide = slices.DeleteFunc(append(siblings, hide...), v.mask.covers)
	return cmp.Or(err, v.hide.set(outermost(hide)), v.hide.refresh())
}

// lift returns the masked paths that unhide touches, sorted. Where it names only a
// part of one, siblings is the rest of that.
func (v *veil) lift(unhide []string) (lift, siblings []string) {
	shown := outermost(unhide)
	ways := map[string]bool{} // folders that show only for what they hold
	for path := range shown {
		if _, found := slices.BinarySearch(v.masked, path); found {
			lift = append(lift, path)
			continue
		}
		i, _ := slices.BinarySearch(v.masked, path+"/")
		for ; i < len(v.masked) && strings.HasPrefix(v.masked[i], path+"/"); i++ {
			lift = append(lift, v.masked[i])
		}
		inside := false
		for dir := range folders(path) {
			if _, found := slices.BinarySearch(v.masked, dir); found && exists(filepath.Join(v.root, path)) {
				lift, inside = append(lift, dir), true
			}
			if inside {
				ways[dir] = true
			}
		}
	}
	for dir := range ways {
		entries, _ := os.ReadDir(filepath.Join(v.root, dir))
		for _, entry := range entries {
			if path := dir + "/" + entry.Name(); !shown[path] && !ways[path] {
				siblings = append(siblings, path)
			}
		}
	}
	slices.Sort(lift)
	return slices.Compact(lift), siblings
}

// lstat looks at a workspace path through the whiteouts.
func (v *veil) lstat(path string, st *unix.Stat_t) bool {
	return !v.mask.covers(path) && !v.hide.covers(path) && unix.Fstatat(v.mask.workspace, path, st, unix.AT_SYMLINK_NOFOLLOW) == nil
}

// showed reports whether the last command found something at path.
func (v *veil) showed(path string) bool { return v.lstat(path, new(unix.Stat_t)) }

// makePoints makes a mount point for each bind, and returns those that have one.
// A whiteout in a lower layer keeps a hidden folder on the way empty. There is no
// point below a link or a file, for the folders on the way would cover that.
func (v *veil) makePoints(binds []Bind) (placed []Bind, err error) {
	if v.hasPoints {
		entries, err := os.ReadDir(v.points)
		for _, entry := range entries {
			err = cmp.Or(err, os.RemoveAll(filepath.Join(v.points, entry.Name())))
		}
		if err != nil {
			return nil, err
		}
	}
	v.hasPoints = len(binds) > 0
	slices.SortStableFunc(binds, func(a, b Bind) int { return cmp.Compare(a.Target, b.Target) })
	for _, b := range binds {
		ok, err := v.makePoint(b, placed)
		if err != nil {
			return nil, err
		}
		if ok {
			placed = append(placed, b)
		}
	}
	return placed, nil
}

func (v *veil) makePoint(b Bind, placed []Bind) (bool, error) {
	source, err := os.Stat(b.Source)
	if err != nil {
		return false, err
	}
	point := fixture{kind: source.Mode().Type()}
	for _, outer := range slices.Backward(placed) {
		if within(b.Target, outer.Target) {
			return true, point.create(outer.Source + b.Target[len(outer.Target):])
		}
	}
	for dir := range folders(b.Target) {
		st := unix.Stat_t{Mode: unix.S_IFDIR | 0o755, Uid: uint32(unix.Geteuid()), Gid: uint32(unix.Getegid())}
		if v.lstat(dir, &st) && st.Mode&unix.S_IFMT != unix.S_IFDIR {
			return false, nil
		}
		if err := mkdirLike(unix.AT_FDCWD, filepath.Join(v.points, dir), &st); err != nil && !errors.Is(err, unix.EEXIST) {
			return false, err
		}
	}
	return true, point.create(filepath.Join(v.points, b.Target))
}
