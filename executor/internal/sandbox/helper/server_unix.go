//go:build unix

package helper

import (
	"cmp"
	"os"
	"os/signal"
	"runtime"

	"github.com/tq/tq/internal/replay"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/process"
)

// Main returns at once, unless Start started this process. Then it runs commands and never returns.
func Main() {
	if len(os.Args) != 4 || os.Args[0] != helperName {
		return
	}
	runtime.LockOSThread() // only the thread that attached to a process may use ptrace on it
	serve(os.Args[2], os.Args[3], os.Args[1] == modeIsolated)
	unix.Exit(0)
}

// A task is a command that has been received.
type task struct {
	command *Command
	job     *process.Job
}

// serve runs commands, one at a time, until tq's end of the socket closes.
func serve(root, dir string, isolated bool) {
	// No stray signal may end the helper before its command. They are handled and not
	// ignored, because a command would inherit an ignored signal.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGABRT,
		unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGCONT)
	unix.Umask(0o022)
	unix.CloseOnExec(lockFD)
	conn, err := newConn(os.NewFile(socketFD, "pool"))
	if err != nil {
		return
	}
	defer conn.socket.Close()
	tasks := make(chan task, 1)
	asked := &questions{conn: conn, waiting: map[int]chan replay.Answer{}}
	go receiveTasks(conn, root, tasks, asked)

	// After a failure, the helper stays to give that as the answer to the next command.
	backend, failure := newBackend(root, dir, isolated)
	defer backend.close()
	for t := range tasks {
		var answer reply
		if failure == nil {
			answer.Outcome, failure = backend.run(t.command, t.job, func(q replay.Question) replay.Answer { return asked.ask(t.job, q) })
		}
		t.job.Stdout.Close()
		t.job.Stderr.Close()
		t.job.Stdin.Close()
		if failure != nil {
			answer = reply{Err: failure.Error()}
		}
		if conn.send(&answer) != nil {
			return
		}
		if failure == nil {
			failure = backend.prepare()
		}
	}
}

// receiveTasks keeps reading while a command runs, so that a cancel or tq's death stops it.
func receiveTasks(conn *conn, root string, tasks chan<- task, asked *questions) {
	defer close(tasks)
	var last *process.Job
	for {
		var r request
		if err := conn.receive(&r); err != nil || r.Command != nil && len(conn.files) < 2 {
			if last != nil {
				last.Kill()
			}
			return
		}
		if r.ID != 0 {
			asked.answer(r.ID, *cmp.Or(r.Answer, &replay.Answer{}))
			continue
		}
		if r.Cancel {
			last.Cancel()
			continue
		}
		last = process.NewJob(r.Command.Process, root, conn.files[0], conn.files[1])
		if len(conn.files) > 2 {
			last.Stdin = conn.files[2]
		}
		conn.files = nil
		tasks <- task{r.Command, last}
	}
}
