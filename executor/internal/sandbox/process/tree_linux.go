package process

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/kernel"
)

const waitAll = unix.WALL

// A tree is all the descendants of this process. It must be a subreaper or process 1
// of a namespace, so that it adopts orphans, and Wait sees them like any other child.
type tree struct{ leader int }

func (tree) killOrphans()    {}
func (tree) waitForOrphans() {}

func (t tree) signal(sig unix.Signal) {
	t.visit(func(pid, _ int) { _ = unix.Kill(pid, sig) })
}

func (t tree) disableCoreFiles() {
	t.visit(func(pid, _ int) {
		// A limit of 1 also stops a dump into a pipe, which 0 does not.
		if unix.Prlimit(pid, unix.RLIMIT_CORE, &unix.Rlimit{Cur: 1, Max: 1}, nil) != nil {
			_ = unix.Prlimit(pid, unix.RLIMIT_CORE, &unix.Rlimit{}, nil)
		}
	})
}

// visit calls do for each process, parents first.
func (tree) visit(do func(pid, depth int)) {
	children := map[int][]int{}
	for _, pid := range kernel.NumbersIn("/proc") {
		if _, _, parent := readStat(kernel.ProcPath(pid, "stat")); parent != 0 {
			children[parent] = append(children[parent], pid)
		}
	}
	var descend func(parent, depth int)
	descend = func(parent, depth int) {
		below := children[parent]
		delete(children, parent)
		for _, pid := range below {
			do(pid, depth)
			descend(pid, depth+1)
		}
	}
	descend(os.Getpid(), 0)
}

// describe draws the process tree, with where each thread waits.
func (t tree) describe() string {
	var text strings.Builder
	t.visit(func(pid, depth int) {
		indent := strings.Repeat("  ", depth+1)
		fmt.Fprintf(&text, "%s%d %s\n", indent, pid, shellescape.QuoteCommand(kernel.CommandLine(pid)))
		for _, tid := range kernel.NumbersIn(kernel.ProcPath(pid, "task")) {
			task := kernel.ProcPath(pid, "task/"+strconv.Itoa(tid))
			name, state, _ := readStat(task + "/stat")
			fmt.Fprintf(&text, "%s  - thread %d %q: %s", indent, tid, name, cmp.Or(stateNames[state], "waiting"))
			if place := kernel.ReadText(task + "/wchan"); place != "" && place != "0" {
				text.WriteString(" in " + place)
			}
			text.WriteString(blockedOn(task) + "\n")
		}
	})
	return text.String()
}

// stateNames has the states of /proc's stat files in which a thread is not waiting.
var stateNames = map[string]string{"R": "running", "T": "stopped", "t": "stopped", "Z": "ended", "X": "ended", "": "ended"}

// blockedOn names the file on which a thread is blocked, if there is one.
func blockedOn(task string) string {
	var number, fd int
	if _, err := fmt.Sscan(kernel.ReadText(task+"/syscall"), &number, &fd); err != nil {
		return ""
	}
	switch number {
	case unix.SYS_READ, unix.SYS_READV, unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_RECVFROM, unix.SYS_RECVMSG,
		unix.SYS_ACCEPT, unix.SYS_ACCEPT4, unix.SYS_CONNECT, unix.SYS_FLOCK, unix.SYS_FCNTL:
		if file, err := os.Readlink(task + "/fd/" + strconv.Itoa(fd)); err == nil {
			return fmt.Sprintf(", on %q", file)
		}
	}
	return ""
}

// readStat reads the start of a task's stat file: "pid (name) state parent".
func readStat(path string) (name, state string, parent int) {
	text := kernel.ReadText(path)
	start, end := strings.IndexByte(text, '('), strings.LastIndexByte(text, ')')
	if start < 0 || end < start {
		return "", "", 0
	}
	_, _ = fmt.Sscan(text[end+1:], &state, &parent)
	return text[start+1 : end], state, parent
}

// self leads to this program even where its file is hidden.
func self() (string, error) { return "/proc/self/exe", nil }
