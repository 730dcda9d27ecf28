// Package host holds what the runs on one machine share: job slots, ports, and
// a figure for the machine's usual speed. It also measures processor use.
//
// Runs meet in one folder for each user, whatever their checkout or store. Each
// claim is a flock, so it ends with its process, however that ends. Nothing
// here waits for another run, and where the folder cannot be used a run
// carries on as if it were alone.
package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// sharedDir is not under TMPDIR or HOME: the first differs from shell to
// shell, and the second may be shared between machines.
func sharedDir(getenv func(string) string) string {
	if dir := getenv("TQ_HOST_DIR"); dir != "" {
		return dir
	}
	return filepath.Join("/tmp", "tq-host-"+strconv.Itoa(os.Getuid()))
}

// prepareDir makes the shared folder. Anyone may create names in /tmp, so one
// that the user did not choose must be the user's own.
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
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || !info.IsDir() || int(stat.Uid) != os.Getuid() {
		return "", fmt.Errorf("%s is not this user's own folder", dir)
	}
	return dir, nil
}

// claim locks a file without waiting. It fails with EWOULDBLOCK where another holds it.
func claim(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// unclaim unlocks before it closes, since a child between fork and exec shares the lock.
func unclaim(f *os.File) {
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN)
	f.Close()
}
