//go:build unix

package host

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"syscall"
)

// defaultDir is not under TMPDIR or HOME: the first differs from shell to
// shell, and the second may be shared between machines.
func defaultDir() string { return "/tmp/tq-host-" + strconv.Itoa(os.Getuid()) }

func isOwn(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Getuid()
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
