package isolate

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/internal/paths"
)

// overlayLayers are the three layers between a command and the workspace. From the top:
// mount points, what this command alone must not see, and the mask. The mask is large,
// so it is built once, and each command changes only the whiteouts in which it differs.
type overlayLayers struct {
	root, points string
	hasPoints    bool
	hide, mask   *layer
	masked       []string // sorted
	unmasked     []string // the part of masked that the last command could see
}

func newOverlayLayers(root, dir string) (*overlayLayers, error) {
	var err error
	open := func(path string) int {
		fd, openErr := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		err = cmp.Or(err, openErr)
		return fd
	}
	workspace, dirFD := open(root), open(dir)
	newLayer := func(name string) *layer {
		err = cmp.Or(err, unix.Mkdirat(dirFD, name, 0o755))
		return &layer{
			fd: open(filepath.Join(dir, name)), workspace: workspace, templateDir: dirFD,
			whiteouts: map[string]string{}, missing: map[string]map[string]struct{}{}, folders: map[string]bool{},
		}
	}
	o := &overlayLayers{root: root, points: filepath.Join(dir, "points"), hide: newLayer("hide"), mask: newLayer("mask")}
	return o, cmp.Or(err, unix.Mkdir(o.points, 0o755), unix.Mknodat(dirFD, "whiteout", unix.S_IFCHR, 0))
}

// outermost returns the paths that lie within no other.
func outermost(list []string) map[string]bool {
	set := make(map[string]bool, len(list))
	for _, path := range list {
		set[path] = true
	}
	for _, path := range list {
		for dir := range folders(path) {
			if set[dir] {
				delete(set, path)
			}
		}
	}
	return set
}

func (o *overlayLayers) setMask(list []string) error {
	set := outermost(list)
	o.masked, o.unmasked = slices.DeleteFunc(list, func(path string) bool { return !set[path] }), nil
	slices.Sort(o.masked)
	return o.mask.set(set)
}

// adjust hides the masked paths except for unhide, and also hides hide.
func (o *overlayLayers) adjust(unhide, hide []string) (err error) {
	unmask, siblings := o.toUnmask(unhide)
	for _, path := range o.unmasked {
		if _, stays := slices.BinarySearch(unmask, path); !stays {
			err = cmp.Or(err, o.mask.add(path))
		}
	}
	for _, path := range unmask {
		err = cmp.Or(err, o.mask.remove(path))
	}
	o.unmasked = unmask
	err = cmp.Or(err, o.mask.refresh())
	// A whiteout below a masked path would need folders that make the masked path visible.
	hide = slices.DeleteFunc(append(siblings, hide...), o.mask.covers)
	return cmp.Or(err, o.hide.set(outermost(hide)), o.hide.refresh())
}

// toUnmask returns the masked paths that overlap unhide, sorted. Where unhide names only
// a part of a masked folder, siblings is the rest of that folder, which must stay hidden.
func (o *overlayLayers) toUnmask(unhide []string) (unmask, siblings []string) {
	shown := outermost(unhide)
	parents := map[string]bool{} // folders that are visible only because they lead to a shown path
	for path := range shown {
		if _, found := slices.BinarySearch(o.masked, path); found {
			unmask = append(unmask, path)
			continue
		}
		i, _ := slices.BinarySearch(o.masked, path+"/")
		for ; i < len(o.masked) && strings.HasPrefix(o.masked[i], path+"/"); i++ {
			unmask = append(unmask, o.masked[i])
		}
		inside := false
		for dir := range folders(path) {
			if _, found := slices.BinarySearch(o.masked, dir); found && o.exists(path, new(unix.Stat_t)) {
				unmask, inside = append(unmask, dir), true
			}
			if inside {
				parents[dir] = true
			}
		}
	}
	for dir := range parents {
		entries, _ := os.ReadDir(filepath.Join(o.root, dir))
		for _, e := range entries {
			if path := dir + "/" + e.Name(); !shown[path] && !parents[path] {
				siblings = append(siblings, path)
			}
		}
	}
	slices.Sort(unmask)
	return slices.Compact(unmask), siblings
}

func (o *overlayLayers) exists(path string, st *unix.Stat_t) bool {
	return unix.Fstatat(o.mask.workspace, path, st, unix.AT_SYMLINK_NOFOLLOW) == nil
}

// visible reports whether a workspace path exists and is not hidden. If so, it fills in st.
func (o *overlayLayers) visible(path string, st *unix.Stat_t) bool {
	return !o.mask.covers(path) && !o.hide.covers(path) && o.exists(path, st)
}

// makePoints makes a mount point for each bind, and returns those that have one.
// A hidden folder on the way to one becomes visible, but stays empty. A bind below a
// link or a file is left out, because the folders on its way would cover that.
func (o *overlayLayers) makePoints(binds []Bind) (placed []Bind, err error) {
	if o.hasPoints {
		entries, err := os.ReadDir(o.points)
		for _, e := range entries {
			err = cmp.Or(err, os.RemoveAll(filepath.Join(o.points, e.Name())))
		}
		if err != nil {
			return nil, err
		}
	}
	o.hasPoints = len(binds) > 0
	slices.SortStableFunc(binds, func(a, b Bind) int { return cmp.Compare(a.Target, b.Target) })
	for _, b := range binds {
		ok, err := o.makePoint(b, placed)
		if err != nil {
			return nil, err
		}
		if ok {
			placed = append(placed, b)
		}
	}
	return placed, nil
}

func (o *overlayLayers) makePoint(b Bind, placed []Bind) (bool, error) {
	source, err := os.Stat(b.Source)
	if err != nil {
		return false, err
	}
	point := entry{kind: source.Mode().Type()}
	for _, outer := range slices.Backward(placed) {
		if paths.Within(b.Target, outer.Target) {
			return true, point.create(outer.Source + b.Target[len(outer.Target):])
		}
	}
	for dir := range folders(b.Target) {
		st := unix.Stat_t{Mode: unix.S_IFDIR | 0o755, Uid: uint32(unix.Geteuid()), Gid: uint32(unix.Getegid())}
		if o.visible(dir, &st) && st.Mode&unix.S_IFMT != unix.S_IFDIR {
			return false, nil
		}
		if err := mkdirLike(unix.AT_FDCWD, filepath.Join(o.points, dir), &st); err != nil && !errors.Is(err, unix.EEXIST) {
			return false, err
		}
	}
	return true, point.create(filepath.Join(o.points, b.Target))
}
