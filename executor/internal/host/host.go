// Package host holds what the runs on one machine share: job slots, ports, and
// a figure for the machine's usual speed. It also measures processor use.
//
// All the runs of a user share one folder, whatever their checkout or store. They
// reserve things with file locks, so a reservation ends with its process, even a killed
// one. Nothing here waits for another run. If the folder cannot be used, a run
// carries on as if it were alone.
package host

import (
	"fmt"
	"os"

	"github.com/tq/tq/internal/fsutil"
)

func sharedDir(getenv func(string) string) string {
	if dir := getenv("TQ_HOST_DIR"); dir != "" {
		return dir
	}
	return defaultDir()
}

// prepareDir makes the shared folder. Anyone may create names in /tmp, so the
// default folder is accepted only if it belongs to the user.
func prepareDir(getenv func(string) string) (string, error) {
	dir := sharedDir(getenv)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	if getenv("TQ_HOST_DIR") != "" {
		return dir, nil
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return "", err
	}
	if !info.IsDir() || !isOwn(info) {
		return "", fmt.Errorf("%s is not this user's own folder", dir)
	}
	return dir, nil
}

// tryLock opens and locks a file, without waiting.
func tryLock(path string) (*os.File, error) {
	return fsutil.OpenLocked(path, os.O_RDWR|os.O_CREATE, fsutil.Exclusive|fsutil.NoWait)
}

// isLocked reports whether another holds the file's lock.
func isLocked(f *os.File) bool {
	err := fsutil.Lock(f, fsutil.Shared|fsutil.NoWait)
	if err == nil {
		fsutil.Release(f)
	}
	return err != nil
}
