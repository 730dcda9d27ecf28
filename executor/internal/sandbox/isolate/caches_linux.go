package isolate

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/paths"
)

// A command cannot remove a mount. So a cache is moved into the overlay's upper folder before
// the command, and out again afterwards.

func (n *Namespaces) moveCacheIn(c Bind) error {
	if entries, err := os.ReadDir(c.Source); err != nil || len(entries) == 0 {
		return err
	}
	upper := filepath.Join(n.dir, n.upper())
	for dir := range folders(c.Target) {
		st := unix.Stat_t{Mode: unix.S_IFDIR | 0o755, Uid: uint32(unix.Geteuid()), Gid: uint32(unix.Getegid())}
		n.layers.visible(dir, &st)
		if err := mkdirLike(unix.AT_FDCWD, filepath.Join(upper, dir), &st); err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
	_ = os.Remove(filepath.Join(upper, c.Target)) // its place in a cache that holds it
	return fsutil.Move(c.Source, filepath.Join(upper, c.Target))
}

// moveCacheOut returns the changes less those in the cache, and less the folders that were there only for it.
func (n *Namespaces) moveCacheOut(c Bind, changes []access.Change) ([]access.Change, error) {
	upper := filepath.Join(n.dir, n.upper())
	err := fsutil.RemoveAll(c.Source)
	// Only a folder that is listed was reached through no link.
	if slices.ContainsFunc(changes, func(change access.Change) bool { return change.Path == c.Target && !change.Removed }) {
		if info, _ := os.Lstat(filepath.Join(upper, c.Target)); info != nil && info.IsDir() {
			err = cmp.Or(err, fsutil.Move(filepath.Join(upper, c.Target), c.Source))
		}
	}
	slices.Reverse(changes)
	changes = slices.DeleteFunc(changes, func(change access.Change) bool {
		switch {
		case !paths.Within(c.Target, change.Path) || change.Path == c.Target:
			return paths.Within(change.Path, c.Target)
		case change.Removed:
			return !n.layers.visible(change.Path, new(unix.Stat_t))
		}
		return !change.Replaced && unix.Rmdir(filepath.Join(upper, change.Path)) == nil
	})
	slices.Reverse(changes)
	return changes, cmp.Or(err, os.MkdirAll(c.Source, 0o777))
}
