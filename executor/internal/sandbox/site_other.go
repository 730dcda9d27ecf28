//go:build !linux

package sandbox

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const waitAll = 0

func (p *Pool) expect() Abilities {
	missing := func(what string) Ability {
		return Ability{Cause: runtime.GOOS + " has no " + what, Remedy: "run tq in a Linux virtual machine"}
	}
	return Abilities{Isolate: missing("namespaces"), Observe: missing("seccomp"), Landlock: missing("Landlock")}
}

func cannotIsolate(err error) Ability    { return Ability{Cause: err.Error()} }
func cannotObserve(cause string) Ability { return Ability{Cause: cause} }

func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	unix.CloseOnExec(fds[0])
	unix.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "helper"), os.NewFile(uintptr(fds[1]), "pool"), nil
}

func startHelper(process *exec.Cmd, _ bool) (err error) {
	if process.Path, err = os.Executable(); err != nil {
		return err
	}
	return process.Start()
}

// A site runs commands in place, unobserved.
type site struct {
	inPlace
	root string
}

func newSite(_ bool, root, _ string) (*site, error) {
	s := &site{root: root}
	return s, s.open()
}

func (s *site) setMask([]string) error { return nil }
func (s *site) prepare() error         { return s.temp.renew() }

func (s *site) run(j *job) error {
	s.lend(j, s.root)
	j.result.Started = time.Now()
	program, ok := j.findProgram(filepath.Join(s.root, j.Dir), func(string) {})
	if !ok {
		return nil
	}
	pid, err := j.fork(program, unix.Stdin)
	if err != nil {
		j.cannotStart(err)
		return nil
	}
	j.await(family{leader: pid}, nil)
	return nil
}

// A family is a command's process group. Orphans go to init here, so those that
// leave the group are lost.
type family struct{ leader int }

func (f family) signal(sig unix.Signal) { _ = unix.Kill(-f.leader, sig) }
func (f family) endStrays()             { f.signal(unix.SIGKILL) }
func (f family) forbidCores()           {} // another process's limits cannot be set

func (f family) awaitStrays() {
	for unix.Kill(-f.leader, 0) == nil {
		time.Sleep(5 * time.Millisecond)
	}
}

func (f family) describe() string {
	table, _ := exec.Command("/bin/ps", "-A", "-ww", "-o", "pgid,pid,ppid,state,wchan,command").Output()
	var text strings.Builder
	for line := range strings.Lines(string(table)) {
		if group, rest, _ := strings.Cut(strings.TrimLeft(line, " "), " "); group == "PGID" || group == strconv.Itoa(f.leader) {
			text.WriteString(rest)
		}
	}
	return text.String()
}
