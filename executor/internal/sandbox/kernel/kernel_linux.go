// Package kernel has the small Linux helpers that several parts of the sandbox
// share: for reading /proc, and for threads with privileges of their own.
package kernel

import (
	"os"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// MaxLinks is the number of links that the kernel follows for one path.
const MaxLinks = 40

// ProcPath returns the path of a file in a process's or thread's folder of /proc.
func ProcPath(id int, name string) string { return "/proc/" + strconv.Itoa(id) + "/" + name }

// ReadText returns the trimmed content of a small file, or "" if it cannot be read.
func ReadText(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimSpace(string(data))
}

// CommandLine returns a process's arguments, or nil if it has ended.
func CommandLine(pid int) []string {
	data, _ := os.ReadFile(ProcPath(pid, "cmdline"))
	if len(data) == 0 {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00")
}

// NumbersIn returns the names in dir that are numbers, such as process ids or descriptors.
func NumbersIn(dir string) (numbers []int) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if n, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// A Thread runs the functions that it is sent, and ends when the channel is closed.
// Namespaces, filters and capabilities belong to a thread and pass to its children.
// Most cannot be undone, so each command is started from a thread of its own.
type Thread chan func()

// NewThread starts a thread on which no signal is blocked.
func NewThread() Thread {
	t := make(Thread, 2)
	go t.serve()
	return t
}

func (t Thread) serve() {
	runtime.LockOSThread()
	if unix.Gettid() == os.Getpid() { // Go never ends the main thread, so hold it and use another
		go t.serve()
		select {}
	}
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil) // fails only on a bad argument
	for do := range t {
		do()
	}
}

// Call runs do on the thread, and waits for it.
func (t Thread) Call(do func() error) error {
	done := make(chan error, 1)
	t <- func() { done <- do() }
	return <-done
}

// Capable reports whether the calling thread has a capability.
func Capable(capability uint) bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[capability/32].Effective&(1<<(capability%32)) != 0
}

// AllowRestrictions lets the calling thread use Landlock and seccomp. Unless it is an
// administrator's, the kernel demands that it first give up set-user-id programs.
func AllowRestrictions() error {
	if Capable(unix.CAP_SYS_ADMIN) {
		return nil
	}
	return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
}

// ErrorOf turns the errno of a raw system call into an error, which is nil on success.
func ErrorOf(errno unix.Errno) error {
	if errno == 0 {
		return nil
	}
	return errno
}
