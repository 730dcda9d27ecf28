//go:build unix && !linux

package process

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const waitAll = 0

// A tree is a command's process group. On these systems init adopts orphans, so Wait
// never hears of them, and a process that leaves the group cannot be found.
type tree struct{ leader int }

func (t tree) signal(sig unix.Signal) { _ = unix.Kill(-t.leader, sig) }
func (t tree) killOrphans()           { t.signal(unix.SIGKILL) }
func (t tree) disableCoreFiles()      {} // another process's limits cannot be set

func (t tree) waitForOrphans() {
	for unix.Kill(-t.leader, 0) == nil {
		time.Sleep(5 * time.Millisecond)
	}
}

func (t tree) describe() string {
	table, _ := exec.Command("/bin/ps", "-A", "-ww", "-o", "pgid,pid,ppid,state,wchan,command").Output()
	var text strings.Builder
	for line := range strings.Lines(string(table)) {
		if group, rest, _ := strings.Cut(strings.TrimLeft(line, " "), " "); group == "PGID" || group == strconv.Itoa(t.leader) {
			text.WriteString(rest)
		}
	}
	return text.String()
}

func self() (string, error) { return os.Executable() }
