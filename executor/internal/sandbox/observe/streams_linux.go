package observe

import (
	"cmp"
	"io"
	"math"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/kernel"
)

// streams is a call's standard output and error. While it is recorded it writes to files in
// memory, which are passed on when it ends.
type streams struct {
	real, capturing []*os.File // one of each if both streams go to the same place
}

func (s *streams) merged() bool { return len(s.real) == 1 }

// borrow returns a file that a process has open, or nil.
func borrow(pid, fd, flags int) *os.File {
	if process, err := unix.PidfdOpen(pid, 0); err == nil {
		defer unix.Close(process)
		if own, err := unix.PidfdGetfd(process, fd, 0); err == nil {
			return os.NewFile(uintptr(own), "stream")
		}
	}
	// Docker forbids that. Opening it anew is as good unless it has a position.
	path := kernel.ProcPath(pid, "fd/"+strconv.Itoa(fd))
	if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() {
		return nil
	}
	file, _ := os.OpenFile(path, flags|unix.O_NONBLOCK, 0)
	return file
}

func isNull(st *unix.Stat_t) bool {
	return st.Mode&unix.S_IFMT == unix.S_IFCHR && st.Rdev == unix.Mkdev(1, 3)
}

// inputIsEmpty reports whether a process can never read anything from its standard input.
func inputIsEmpty(pid int) bool {
	var st unix.Stat_t
	if err := unix.Stat(kernel.ProcPath(pid, "fd/0"), &st); err != nil || st.Mode&unix.S_IFMT != unix.S_IFIFO {
		return err == nil && isNull(&st)
	}
	// Make gives all but one of its jobs a pipe that has no writer.
	pipe := borrow(pid, 0, unix.O_RDONLY)
	if pipe == nil {
		return false
	}
	defer pipe.Close()
	raw, err := pipe.SyscallConn()
	empty := false
	return err == nil && raw.Control(func(fd uintptr) {
		poll := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		_, err := unix.Poll(poll, 0)
		empty = err == nil && poll[0].Revents == unix.POLLHUP
	}) == nil && empty
}

// streamsOf is false where a stream is a terminal, or cannot be reached.
func streamsOf(pid int) (*streams, bool) {
	s := &streams{}
	var st [2]unix.Stat_t
	for i := range st {
		if unix.Stat(kernel.ProcPath(pid, "fd/"+strconv.Itoa(i+1)), &st[i]) != nil || st[i].Mode&unix.S_IFMT == unix.S_IFCHR && !isNull(&st[i]) {
			s.close()
			return nil, false
		}
		if i == 1 && st[0].Dev == st[1].Dev && st[0].Ino == st[1].Ino {
			break
		}
		file := borrow(pid, i+1, unix.O_WRONLY)
		if file == nil {
			s.close()
			return nil, false
		}
		s.real = append(s.real, file)
	}
	return s, true
}

// capture replaces the streams of a process that waits at the listener.
func (s *streams) capture(at *notification, l listener) error {
	for range s.real {
		fd, err := unix.MemfdCreate("stream", unix.MFD_CLOEXEC)
		if err != nil {
			return err
		}
		s.capturing = append(s.capturing, os.NewFile(uintptr(fd), "stream"))
	}
	return cmp.Or(l.setFile(at, 1, s.capturing[0]), l.setFile(at, 2, s.capturing[len(s.capturing)-1]))
}

func (s *streams) captured() (stdout, stderr []byte) {
	var texts [2][]byte
	for i, file := range s.capturing {
		texts[i], _ = io.ReadAll(io.NewSectionReader(file, 0, math.MaxInt64)) // it is in memory
	}
	return texts[0], texts[1]
}

// pass writes to the real streams, and lets go of them.
func (s *streams) pass(stdout, stderr []byte) {
	for i, text := range [][]byte{stdout, stderr}[:len(s.real)] {
		if len(text) > 0 {
			_, _ = s.real[i].Write(text) // the reader may have gone
		}
	}
	s.close()
}

func (s *streams) close() {
	for _, file := range slices.Concat(s.real, s.capturing) {
		file.Close()
	}
}
