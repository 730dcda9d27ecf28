//go:build unix

package runner

import (
	"errors"
	"io"
	"os"
	"syscall"
)

// pending reads what a pipe holds, and does not wait for more.
type pending struct{ pipe *os.File }

func (r pending) Read(data []byte) (n int, err error) {
	raw, err := r.pipe.SyscallConn()
	if err != nil {
		return 0, err
	}
	if err := raw.Control(func(fd uintptr) { n, err = syscall.Read(int(fd), data) }); err != nil {
		return 0, err
	}
	if n == 0 || errors.Is(err, syscall.EAGAIN) {
		return 0, io.EOF
	}
	return max(n, 0), err
}
