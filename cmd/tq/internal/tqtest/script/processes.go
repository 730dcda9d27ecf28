package script

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

// show makes out what stdout, stderr and says look at.
func (s *session) show(out tqtest.Output) {
	fmt.Fprint(s.ts.Stdout(), out.Stdout)
	fmt.Fprint(s.ts.Stderr(), out.Stderr)
}

// wantExit shows out, and fails unless its exit status is code.
func (s *session) wantExit(out tqtest.Output, code int) {
	s.show(out)
	if out.Code != code {
		s.ts.Fatalf("want exit %d, got exit %d", code, out.Code)
	}
}

// wantSteps shows out, and fails unless the steps of that run ended as in want.
func (s *session) wantSteps(out tqtest.Output, want []string) {
	s.root().Ended(out, strings.Join(want, " "))
	s.show(out)
}

func (s *session) number(text string) int {
	n, err := strconv.Atoi(text)
	s.ts.Check(err)
	return n
}

// program finds a name in the script's PATH, and leaves any other to the PATH of the tests.
func (s *session) program(name string) string {
	for _, dir := range filepath.SplitList(s.ts.Getenv("PATH")) {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil && !strings.Contains(name, "/") {
			return filepath.Join(dir, name)
		}
	}
	return name
}

func tq(s *session, _ bool, args []string) {
	if i := slices.Index(args, "=>"); i >= 0 {
		s.wantSteps(s.project().Try(args[:i]...), args[i+1:])
	} else {
		s.wantExit(s.project().Try(args...), 0)
	}
}

func exits(s *session, _ bool, args []string) {
	s.wantExit(s.project().Exec(s.program(args[1]), args[2:]...), s.number(args[0]))
}

func sh(s *session, _ bool, args []string) {
	if len(args) > 1 {
		s.ts.Fatalf("sh takes one argument: quote the script")
	}
	s.show(tqtest.Output{Stdout: s.project().Shell(args[0])})
}

func start(s *session, _ bool, args []string) {
	s.started = append(s.started, s.project().Start(s.program(args[0]), args[1:]...))
}

// latest returns the last command that was started and not finished.
func (s *session) latest() *tqtest.Background {
	if len(s.started) == 0 {
		s.ts.Fatalf("nothing was started")
	}
	return s.started[len(s.started)-1]
}

func await(s *session, _ bool, args []string) {
	if args[0] == "-finds" {
		tqtest.Eventually(s.project().T, fmt.Sprintf("%q is in %s", args[1], args[2]), func() bool {
			found, _ := filesWith(args[1], s.ts.MkAbs(args[2])) // files come and go meanwhile
			return len(found) > 0
		})
		return
	}
	if args[0] != "-file" {
		s.show(tqtest.Output{Stdout: s.latest().Await(args[0])})
		return
	}
	args = append(args, "")
	pattern, err := regexp.Compile("(?m)" + args[2])
	s.ts.Check(err)
	tqtest.Eventually(s.project().T, fmt.Sprintf("%s matches %#q", args[1], args[2]), func() bool {
		data, err := os.ReadFile(s.ts.MkAbs(args[1]))
		return err == nil && pattern.Match(data)
	})
}

func signal(s *session, _ bool, args []string) {
	number, ok := map[string]syscall.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "KILL": syscall.SIGKILL}[args[0]]
	if !ok {
		s.ts.Fatalf("unknown signal %q", args[0])
	}
	s.latest().Signal(number)
}

func finish(s *session, _ bool, args []string) {
	if len(args) == 0 {
		args = []string{"0"}
	}
	run := s.latest()
	s.started = s.started[:len(s.started)-1]
	if args[0] == "=>" {
		s.gate.Release()
		s.wantSteps(run.Wait(), args[1:])
		return
	}
	// A run that was sent a signal ends with its step still held, so that the step cannot finish first.
	code := s.number(args[0])
	if code >= 0 && code < 128 {
		s.gate.Release()
	}
	s.wantExit(run.Wait(), code)
	s.gate.Release()
}

func hold(s *session, _ bool, args []string) { s.gate.Hold(args[0]) }

func paused(s *session, _ bool, _ []string) {
	if !s.gate.Reached(s.latest()) {
		s.ts.Fatalf("the step did not pause: %s", s.latest().Wait())
	}
}

func resume(s *session, _ bool, _ []string) { s.gate.Resume() }

// watched checks the runs that tq run --watch makes before it next waits.
func watched(s *session, _ bool, args []string) {
	text := s.latest().Await("watch: waiting for changes\n")
	s.show(tqtest.Output{Stdout: text})
	var ended []string
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 1 && (words[0] == "PASS" || words[0] == "FAIL") {
			ended = append(ended, words[1]+"="+words[0])
		}
	}
	ended = slices.Compact(slices.Sorted(slices.Values(ended)))
	if runs := strings.Count(text, "\nsteps: "); runs != s.number(args[0]) || !slices.Equal(ended, slices.Sorted(slices.Values(args[1:]))) {
		s.ts.Fatalf("got %d runs with %s", runs, ended)
	}
}
