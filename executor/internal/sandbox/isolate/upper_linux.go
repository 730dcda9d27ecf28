package isolate

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/internal/access"
)

// flatten turns an overlay's upper folder into a plain tree, and returns the changes
// that it held. wasVisible says whether the command saw something at a path when it started.
func flatten(upper string, wasVisible func(path string) bool) ([]access.Change, error) {
	var changes []access.Change
	names := make([]byte, 64<<10) // the most that the kernel lists
	var descend func(dir string) error
	descend = func(dir string) error {
		entries, err := os.ReadDir(path.Join(upper, dir))
		for _, entry := range entries {
			change := access.Change{Path: path.Join(dir, entry.Name())}
			file := upper + "/" + change.Path
			if entry.Type()&fs.ModeCharDevice != 0 { // a command cannot make a device, so this is a whiteout
				change.Removed = true
				err = cmp.Or(err, os.Remove(file))
			} else if entry.IsDir() || entry.Type().IsRegular() {
				opaque, stripErr := stripAttributes(file, names)
				// A folder that was renamed into place is opaque too, though it may replace nothing.
				change.Replaced, err = opaque && wasVisible(change.Path), cmp.Or(err, stripErr)
			}
			changes = append(changes, change)
			if entry.IsDir() {
				err = cmp.Or(err, descend(change.Path))
			}
		}
		return err
	}
	_, err := stripAttributes(upper, names)
	if err = cmp.Or(err, descend(".")); err != nil {
		return nil, fmt.Errorf("reading what the command wrote: %w", err)
	}
	return changes, nil
}

// stripAttributes removes the overlay's extended attributes.
func stripAttributes(file string, buffer []byte) (opaque bool, err error) {
	n, err := unix.Llistxattr(file, buffer)
	if err != nil {
		return false, &fs.PathError{Op: "listxattr", Path: file, Err: err}
	}
	for name := range strings.SplitSeq(string(buffer[:n]), "\x00") {
		if strings.HasPrefix(name, "user.overlay.") {
			opaque = opaque || name == "user.overlay.opaque"
			err = cmp.Or(err, unix.Lremovexattr(file, name))
		}
	}
	return opaque, err
}
