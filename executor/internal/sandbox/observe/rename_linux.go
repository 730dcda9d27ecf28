package observe

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/isolate"
	"github.com/tq/tq/internal/fsutil"
)

// An overlay cannot rename a folder of a lower layer, and nothing can be renamed from one of the
// sandbox's mounts to another. Outside the sandbox both work, so the observer does them by copying.

func mayNeedCopying(from, to *node) bool {
	writable := func(n *node) bool {
		return n != nil && (n.zone == isolate.ZoneWorkspace || n.zone == isolate.ZoneShared || n.zone == isolate.ZonePrivate)
	}
	if !writable(from) || !writable(to) || !from.now.exists {
		return false
	}
	return from.zone != to.zone || from.zone == isolate.ZoneWorkspace && from.was.isDir() && from.now.isDir()
}

// renameByCopy does what renameat2 would, in the view whose root is open as a descriptor.
func renameByCopy(root int, from, to *node, flags uint) unix.Errno {
	prefix := "/proc/self/fd/" + strconv.Itoa(root)
	rename := func(path string) error {
		return unix.Renameat2(unix.AT_FDCWD, path, unix.AT_FDCWD, prefix+to.path, flags)
	}
	err := rename(prefix + from.path)
	if errors.Is(err, unix.EXDEV) && flags&^unix.RENAME_NOREPLACE == 0 && !beingWritten(prefix+from.path) {
		temp := prefix + filepath.Join(filepath.Dir(to.path), ".tq-renaming-"+strconv.FormatUint(from.now.inode, 36))
		if fsutil.Copy(prefix+from.path, temp) == nil {
			if err = rename(temp); err == nil {
				err = fsutil.RemoveAll(prefix + from.path)
			}
		}
		_ = fsutil.RemoveAll(temp)
	}
	errno, _ := errors.AsType[unix.Errno](err)
	return errno
}

// beingWritten reports whether a file at or below a path is open for writing. A copy would miss what comes later.
func beingWritten(path string) (found bool) {
	_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if file, err := os.Open(path); err == nil {
				found = found || fsutil.HasWriter(int(file.Fd()))
				file.Close()
			}
		}
		return nil
	})
	return found
}
