package actions

import (
	"fmt"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// beforeAnySource is a time that precedes even the zero that archives give their files.
const beforeAnySource = -1 << 24

// timedCache returns the folder for a cache that its tool judges by file times, with
// all that it holds dated before any source. So the tool makes anew whatever comes
// from the workspace, and opens those files, but keeps what comes from downloads.
// Each step has its own: what another had just built there would look fresh.
func (a *Action) timedCache(path string) (string, error) {
	dir, err := a.cacheFolder(filepath.Join(a.root, path) + " of " + a.step.Name)
	if err != nil {
		return "", err
	}
	then := []unix.Timeval{{Sec: beforeAnySource}, {Sec: beforeAnySource}}
	err = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		return unix.Lutimes(path, then)
	})
	if err != nil {
		return a.emptyInstead(path, err)
	}
	return dir, nil
}

func (a *Action) emptyInstead(path string, cause error) (string, error) {
	a.Warn(fmt.Sprintf("step %s starts with an empty %s: %v", a.step.Name, path, cause))
	dir, err := a.Scratch(path)
	return realPath(dir), err
}
