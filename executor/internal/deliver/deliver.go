// Package deliver moves files into and out of a checkout.
//
// It never writes through a link, files arrive whole by rename, and it destroys
// nothing but what tq has put there itself: other bytes that are in the way
// go to a folder of displaced files.
package deliver

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/parallel"
)

// A Delivery makes some paths of a folder hold what a Merkle tree does.
type Delivery struct {
	Root string
	// Owns is false for a folder that only leads to outputs.
	Owns func(path string) bool
	// Standing says whose a file is.
	Standing func(path string, entry cas.Entry) actions.Standing
	// Edited reports whether someone has just changed a file, which then stays.
	Edited    func(path string) bool
	Mtime     int64 // for the new files
	Displacer *Displacer
	// Staging returns an empty place on Root's file system, as a prefix for names.
	Staging func() (string, error)
	// Fetch makes the file of an entry at dst. It is called from several goroutines.
	Fetch func(path string, entry cas.Entry, dst string) error
	// KeepFolderModes leaves the modes of folders that exist as they are.
	KeepFolderModes bool

	// Left is the edited files that were left as they are.
	Left []string
	// Placed is the paths that were put in place or removed.
	Placed []actions.Placed

	staged map[string]string
}

// Apply changes what the checkout has into want. If a file cannot be fetched it changes nothing.
func (d *Delivery) Apply(have, want *cas.Folder) error {
	if have.Digest() == want.Digest() {
		return nil
	}
	if err := cmp.Or(want.CheckNames(), have.CheckNames()); err != nil {
		return err
	}
	defer func() {
		for _, staged := range d.staged {
			_ = os.Remove(staged)
		}
	}()
	if err := d.stage(have, want); err != nil {
		return err
	}
	return d.folder("", have, want)
}

func (d *Delivery) stage(have, want *cas.Folder) error {
	prefix, err := d.Staging()
	if err != nil {
		return err
	}
	type file struct {
		path, staged string
		entry        cas.Entry
	}
	var wanted []file
	d.staged = map[string]string{}
	for path, entry := range want.All() {
		if old, _ := have.Find(path); !entry.Mode.IsDir() && old != entry {
			d.staged[path] = prefix + strconv.Itoa(len(wanted))
			wanted = append(wanted, file{path, d.staged[path], entry})
		}
	}
	return parallel.Each(len(wanted), func(i int) error {
		f := wanted[i]
		if !f.entry.Mode.IsRegular() {
			return fsutil.Symlink(f.entry.Target, f.staged, func() bool { return want.LeadsToFolder(f.path, d.Root) })
		}
		if err := d.Fetch(f.path, f.entry, f.staged); err != nil {
			return err
		}
		return errors.Join(os.Chmod(f.staged, f.entry.Mode), os.Chtimes(f.staged, time.Time{}, time.Unix(0, d.Mtime)))
	})
}

func (d *Delivery) folder(prefix string, have, want *cas.Folder) error {
	for _, old := range have.Entries() {
		if entry, kept := want.Find(old.Name); !kept || entry.Mode.IsDir() != old.Mode.IsDir() {
			if err := d.remove(prefix+old.Name, old); err != nil {
				return err
			}
		}
	}
	for _, entry := range want.Entries() {
		old, _ := have.Find(entry.Name)
		var err error
		if !entry.Mode.IsDir() {
			err = d.file(prefix+entry.Name, old, entry)
		} else if old.Folder == nil || old.Folder.Digest() != entry.Folder.Digest() {
			err = d.subfolder(prefix+entry.Name, old.Folder, entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *Delivery) subfolder(path string, have *cas.Folder, want cas.Entry) error {
	at := hostpath.Join(d.Root, path)
	made, err := d.makeFolder(path)
	if err != nil || d.wasLeft(path) {
		return err
	}
	exact := d.Owns(path) && (made || !d.KeepFolderModes)
	if exact && !made {
		_ = os.Chmod(at, want.Mode.Perm()|0o700) // whatever this cannot open up fails below
	}
	if err := d.folder(path+"/", have, want.Folder); err != nil {
		return err
	}
	if exact {
		err = os.Chmod(at, want.Mode.Perm())
	}
	d.Placed = append(d.Placed, actions.Placed{Path: path})
	return err
}

// makeFolder displaces whatever else stands at a path, a link to a folder too.
func (d *Delivery) makeFolder(path string) (made bool, err error) {
	at := hostpath.Join(d.Root, path)
	if err := os.Mkdir(at, 0o777); !errors.Is(err, fs.ErrExist) {
		return true, err
	}
	if info, err := os.Lstat(at); err != nil || info.IsDir() || d.wasLeft(path) {
		return false, err
	}
	if err := d.Displacer.Displace(at, path); err != nil {
		return false, err
	}
	return true, os.Mkdir(at, 0o777)
}

func (d *Delivery) wasLeft(path string) bool { return slices.Contains(d.Left, path) }

func (d *Delivery) file(path string, old, want cas.Entry) error {
	at := hostpath.Join(d.Root, path)
	if old == want || d.wasLeft(path) {
		return nil
	}
	if _, err := os.Lstat(at); err == nil {
		if d.Edited(path) {
			d.Left = append(d.Left, path)
			return nil
		}
		if old.Name == "" || old.Mode.IsDir() || !sameContent(old, want) && !replaceable(d.Standing(path, old)) {
			if err := d.Displacer.Displace(at, path); err != nil {
				return err
			}
		}
	}
	if err := fsutil.Move(d.staged[path], at); err != nil {
		return err
	}
	delete(d.staged, path)
	d.Placed = append(d.Placed, actions.Placed{Path: path, Digest: want.Digest})
	return nil
}

func (d *Delivery) remove(path string, old cas.Entry) (err error) {
	at := hostpath.Join(d.Root, path)
	switch {
	case old.Mode.IsDir():
		if d.Owns(path) && old.Mode&0o700 != 0o700 {
			_ = os.Chmod(at, old.Mode.Perm()|0o700)
		}
		if err = d.folder(path+"/", old.Folder, nil); err == nil && d.Owns(path) {
			_ = os.Remove(at) // it stays if it holds what is not the step's
		}
	case d.Edited(path):
		d.Left = append(d.Left, path)
	case d.Standing(path, old) == actions.MadeByTq:
		err = os.Remove(at)
	default:
		err = d.Displacer.Displace(at, path)
	}
	d.Placed = append(d.Placed, actions.Placed{Path: path})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func sameContent(a, b cas.Entry) bool { return a.Digest == b.Digest && a.Target == b.Target }

// replaceable reports whether a file may be dropped when the step has written its path anew.
func replaceable(s actions.Standing) bool { return s == actions.MadeByTq || s == actions.Guessed }
