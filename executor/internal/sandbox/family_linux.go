package sandbox

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/sys/unix"
)

const waitAll = unix.WALL

// A family is all the descendants of the helper, which adopts the orphans.
type family struct{ leader int }

func (family) endStrays()   {}
func (family) awaitStrays() {}

func (f family) signal(sig unix.Signal) {
	f.visit(func(pid, _ int) { _ = unix.Kill(pid, sig) })
}

func (f family) forbidCores() {
	f.visit(func(pid, _ int) {
		// A limit of 1 also stops a dump into a pipe, which 0 does not.
		if unix.Prlimit(pid, unix.RLIMIT_CORE, &unix.Rlimit{Cur: 1, Max: 1}, nil) != nil {
			_ = unix.Prlimit(pid, unix.RLIMIT_CORE, &unix.Rlimit{}, nil)
		}
	})
}

// visit calls do for each process, parents first.
func (family) visit(do func(pid, depth int)) {
	children := map[int][]int{}
	for _, pid := range numbersIn("/proc") {
		if _, _, parent := readStat(procPath(pid, "stat")); parent != 0 {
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
func (f family) describe() string {
	var text strings.Builder
	f.visit(func(pid, depth int) {
		indent := strings.Repeat("  ", depth+1)
		fmt.Fprintf(&text, "%s%d %s\n", indent, pid, shellescape.QuoteCommand(commandLine(pid)))
		for _, tid := range numbersIn(procPath(pid, "task")) {
			task := procPath(pid, "task/"+strconv.Itoa(tid))
			name, state, _ := readStat(task + "/stat")
			fmt.Fprintf(&text, "%s  - thread %d %q: %s", indent, tid, name, stateName(state))
			if place := readText(task + "/wchan"); place != "" && place != "0" {
				text.WriteString(" in " + place)
			}
			text.WriteString(awaitedFile(task) + "\n")
		}
	})
	return text.String()
}

func stateName(state string) string {
	switch state {
	case "R":
		return "running"
	case "T", "t":
		return "stopped"
	case "Z", "X", "":
		return "ended"
	}
	return "waiting"
}

// awaitedFile names the file on which a thread is blocked, if there is one.
func awaitedFile(task string) string {
	var number, fd int
	if _, err := fmt.Sscan(readText(task+"/syscall"), &number, &fd); err != nil {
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

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

func commandLine(pid int) []string {
	data, _ := os.ReadFile(procPath(pid, "cmdline"))
	if len(data) == 0 {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00")
}

func numbersIn(dir string) (numbers []int) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if n, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// readStat reads the start of a task's stat file: "pid (name) state parent".
func readStat(path string) (name, state string, parent int) {
	text := readText(path)
	open, shut := strings.IndexByte(text, '('), strings.LastIndexByte(text, ')')
	if open < 0 || shut < open {
		return "", "", 0
	}
	_, _ = fmt.Sscan(text[shut+1:], &state, &parent)
	return text[open+1 : shut], state, parent
}
