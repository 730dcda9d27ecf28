package deliver

import (
	"errors"
	"io/fs"
	"os"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/fsutil"
)

// An Aside is a folder that holds paths of a checkout, at their own relative paths,
// while a step runs in place. It needs no other record, so any later run can put
// them back after a crash.
type Aside struct{ Root, Folder string }

// Take moves the current outputs away.
func (a Aside) Take(have *cas.Folder, owns func(string) bool) error {
	return MoveOutputs(a.Root, a.Folder, have, owns)
}

// MoveOutputs moves what a tree names from one folder to another, and leaves the
// folders that only lead to outputs or that hold something else.
func MoveOutputs(from, to string, outputs *cas.Folder, owns func(string) bool) error {
	var folders []string
	for path, entry := range outputs.All() {
		source, target := hostpath.Join(from, path), hostpath.Join(to, path)
		var err error
		if !entry.Mode.IsDir() {
			err = fsutil.MoveInto(source, target)
		} else if owns(path) {
			folders = append(folders, source)
			fsutil.AllowChanges(source)
			if err = os.MkdirAll(target, 0o777); err == nil {
				err = os.Chmod(target, entry.Mode.Perm()|0o700)
			}
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for i := len(folders) - 1; i >= 0; i-- {
		_ = os.Remove(folders[i])
	}
	return nil
}

// Discard ends the wait of old, once the new outputs are in place. What tq did not make goes
// back, or is displaced if the step has written its path.
func (a Aside) Discard(old, made *cas.Folder, standings map[string]actions.Standing, displacer *Displacer) error {
	for path, entry := range old.All() {
		from, to := hostpath.Join(a.Folder, path), hostpath.Join(a.Root, path)
		again, remade := made.Find(path)
		var err error
		switch standing := standings[path]; {
		case standing == actions.MadeByTq || remade && (replaceable(standing) || sameContent(again, entry)):
		case entry.Mode.IsDir():
			if vacant(a.Root, path) {
				err = os.MkdirAll(to, entry.Mode.Perm()|0o700)
			}
		case standing != actions.Foreign || !vacant(a.Root, path):
			err = displacer.Displace(from, path)
		default:
			err = fsutil.MoveInto(from, to)
		}
		if err != nil {
			return err
		}
	}
	// A half-removed folder would be put back over the new outputs after a crash.
	gone := a.Folder + ".gone"
	if err := fsutil.Rename(a.Folder, gone); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(gone)
}

// vacant reports whether nothing stands at a path below root, and only folders above it.
func vacant(root, path string) bool {
	for above := range paths.Upwards(path) {
		if info, err := os.Lstat(hostpath.Join(root, above)); err == nil && (above == path || !info.IsDir()) {
			return false
		}
	}
	return true
}

// Restore puts everything back. What has taken a file's place is displaced.
func (a Aside) Restore(displacer *Displacer) error {
	return a.empty(func(old, current, path string) error {
		if err := displacer.Displace(current, path); err != nil {
			return err
		}
		return fsutil.Move(old, current)
	})
}

// Fill puts back each file whose place is free. The others are displaced or, with no displacer, dropped.
func (a Aside) Fill(displacer *Displacer) error {
	return a.empty(func(old, _, path string) error {
		if displacer == nil {
			return nil
		}
		return displacer.Displace(old, path)
	})
}

func (a Aside) empty(taken func(old, current, path string) error) error {
	if err := a.putBack(".", taken); err != nil {
		return err
	}
	return os.RemoveAll(a.Folder)
}

func (a Aside) putBack(dir string, taken func(old, current, path string) error) error {
	fsutil.AllowChanges(hostpath.Join(a.Folder, dir))
	entries, err := os.ReadDir(hostpath.Join(a.Folder, dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		path := hostpath.Join(dir, entry.Name())
		from, to := hostpath.Join(a.Folder, path), hostpath.Join(a.Root, path)
		switch info, statErr := os.Lstat(to); {
		case statErr != nil:
			err = fsutil.Move(from, to)
		case info.IsDir() && entry.IsDir():
			restoreMode := fsutil.AllowChanges(to)
			err = a.putBack(path, taken)
			restoreMode()
		default:
			err = taken(from, to, path)
		}
		if err != nil {
			return err
		}
	}
	return err
}
