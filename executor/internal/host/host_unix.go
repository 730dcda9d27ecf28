//go:build unix

// Package host holds what the runs on one machine share: job slots, ports, and
// a figure for the machine's usual speed. It also measures processor use.
//
// All the runs of a user share one folder, whatever their checkout or store. They
// reserve things with flock, so a reservation ends with its process, even a killed
// one. Nothing here waits for another run. If the folder cannot be used, a run
// carries on as if it were alone.
package host

import (
	"errors"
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
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || !info.IsDir() || int(stat.Uid) != os.Getuid() {
		return "", fmt.Errorf("%s is not this user's own folder", dir)
	}
	return dir, nil
}

// errLocked is the error of tryLock when another holds the lock.
const errLocked = syscall.EWOULDBLOCK

// tryLock opens and locks a file, without waiting.
func tryLock(path string) (*os.File, error) {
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

// unlock releases the lock before it closes the file, since a child between fork and exec would keep it.
func unlock(f *os.File) {
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN)
	f.Close()
}

// isLocked reports whether another holds the file's lock.
func isLocked(f *os.File) bool {
	err := syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
	if err == nil {
		_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN)
	}
	return err != nil
}

// portsFree binds each port without listening, so nothing can connect meanwhile.
func portsFree(base, n int) bool {
	// A child forked now would inherit the socket, and keep the port taken.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	for port := base; port < base+n; port++ {
		for _, kind := range []int{syscall.SOCK_STREAM, syscall.SOCK_DGRAM} {
			if inUse(syscall.AF_INET, kind, &syscall.SockaddrInet4{Port: port}) ||
				inUse(syscall.AF_INET6, kind, &syscall.SockaddrInet6{Port: port}) {
				return false
			}
		}
	}
	return true
}

func inUse(family, kind int, address syscall.Sockaddr) bool {
	fd, err := syscall.Socket(family, kind, 0)
	if err != nil {
		return false // for example, the machine has no IPv6
	}
	defer syscall.Close(fd)
	return errors.Is(syscall.Bind(fd, address), syscall.EADDRINUSE)
}
