package timingscmd

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/exit"
	"github.com/tq/tq/cmd/tq/internal/timingscmd/timing"
)

// TestMain lets the test binary stand in for tq timings, and for a command that names its signals.
func TestMain(m *testing.M) {
	switch os.Args[min(1, len(os.Args)-1)] {
	case "run", "summarize":
		cmd := Command()
		cmd.SilenceErrors, cmd.SilenceUsage = true, true
		cmd.SetArgs(os.Args[1:])
		err := cmd.Execute()
		status, ok := errors.AsType[exit.Status](err)
		if err != nil && !ok {
			fmt.Fprintln(os.Stderr, err)
			status = exit.Trouble
		}
		syscall.Exit(int(status)) // os.Exit waits a second under the race detector
	case "listen":
		signals := make(chan os.Signal, 8)
		signal.Notify(signals, syscall.SIGINT, syscall.SIGHUP, syscall.SIGTERM)
		fmt.Println("ready")
		for s := range signals {
			if fmt.Println(s); s == syscall.SIGTERM {
				syscall.Exit(9)
			}
		}
	}
	os.Exit(m.Run())
}

type scene struct {
	*testing.T
	dir string
	env []string
}

func setUp(t *testing.T, on string) *scene {
	t.Parallel()
	dir := t.TempDir()
	return &scene{t, dir, []string{
		"PATH=" + os.Getenv("PATH"), "TQ_TIMINGS=" + on, "TQ_TIMINGS_FILE=" + filepath.Join(dir, "records", "t"),
		"TQ_TIMINGS_RUN_ID=r1", "TQ_TIMINGS_ATTEMPT=2", "TQ_TIMINGS_COMMIT=abc",
	}}
}

func (s *scene) command(args ...string) *exec.Cmd {
	self, err := os.Executable()
	if err != nil {
		s.Fatal(err)
	}
	cmd := exec.Command(self, args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

// tq runs a subcommand, and checks how it ends.
func (s *scene) tq(end string, args ...string) (stdout, stderr string) {
	s.Helper()
	var out, errs strings.Builder
	cmd := s.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("input\n"), &out, &errs
	if err := cmd.Run(); cmd.ProcessState.String() != end {
		s.Fatalf("%q: %v, want %s\n%s%s", args, err, end, &out, &errs)
	}
	return out.String(), errs.String()
}

func (s *scene) summary(end string, args ...string) (summary timing.Summary) {
	s.Helper()
	out, _ := s.tq(end, append([]string{"summarize", "--json"}, args...)...)
	if err := json.Unmarshal([]byte(out), &summary); err != nil {
		s.Fatal(err)
	}
	return summary
}

func (s *scene) write(name, text string) {
	if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o666); err != nil {
		s.Fatal(err)
	}
}

func (s *scene) expectNoRecords() {
	s.Helper()
	if files, _ := filepath.Glob(filepath.Join(s.dir, "records", "*")); files != nil {
		s.Errorf("wrote %q", files)
	}
}

const passed = "exit status 0"

func TestRunChangesNothing(t *testing.T) {
	for _, on := range []string{"", "1"} {
		t.Run("TQ_TIMINGS="+on, func(t *testing.T) {
			s := setUp(t, on)
			out, errs := s.tq("exit status 7", "run", "--phase", "p", "--", "sh", "-c", `cat; printf '[%s]' "$@"; printf oops >&2; exit 7`, "sh", "a b", "", "--phase")
			if errs, _, replayed := strings.Cut(errs, "\n"+timing.Marker); out != "input\n[a b][][--phase]" || errs != "oops" || replayed != (on == "1") {
				t.Errorf("printed %q and %q", out, errs)
			}
			if out, _ := s.tq(passed, "run", "--phase", "p", "env"); out != strings.Join(s.env, "\n")+"\n" {
				t.Errorf("the environment is %q", out)
			}
			s.tq("signal: terminated", "run", "--phase", "p", "--", "sh", "-c", "kill -TERM $$")
			s.tq("signal: user defined signal 1", "run", "--phase", "p", "--", "sh", "-c", "kill -USR1 $$")
			s.tq("exit status 127", "run", "--phase", "p", "--", "no-such-program")
			s.write("plain", "")
			s.tq("exit status 126", "run", "--phase", "p", "--", "./plain")
			s.tq("exit status 2", "run", "--phase", "two words", "--", "true")
			if on == "" {
				s.expectNoRecords()
			} else if got := s.summary(passed, "--jsonl", "records", "--require-phase", "p"); len(got.Partitions[0].Wall) != 4 {
				t.Errorf("got %+v, want the 4 commands that started", got)
			}
		})
	}
}

func TestRunWithNowhereToWrite(t *testing.T) {
	s := setUp(t, "1")
	s.write("records", "a file")
	if out, errs := s.tq(passed, "run", "--phase", "p", "--", "echo", "ran"); out != "ran\n" || !strings.Contains(errs, "not fully recorded") {
		t.Errorf("printed %q and %q", out, errs)
	}
}

func (s *scene) listen() (*exec.Cmd, func(want string)) {
	cmd := s.command("run", "--phase", "p", "--", s.command().Path, "listen")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() {
		if cmd.ProcessState == nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			_ = cmd.Wait()
		}
	})
	lines := bufio.NewReader(stdout)
	expect := func(want string) {
		s.Helper()
		if line, err := lines.ReadString('\n'); strings.TrimSpace(line) != want || err != nil && !errors.Is(err, io.EOF) {
			s.Fatalf("the command says %q (%v), want %q", line, err, want)
		}
	}
	expect("ready")
	return cmd, expect
}

func TestEachSignalArrivesOnce(t *testing.T) {
	if signal.Ignored(syscall.SIGINT) || signal.Ignored(syscall.SIGHUP) {
		t.Skip("this process ignores SIGINT or SIGHUP, and so would the wrapper")
	}
	s := setUp(t, "1")
	cmd, expect := s.listen()
	for _, send := range []struct {
		pid    int
		signal syscall.Signal
	}{{-cmd.Process.Pid, syscall.SIGINT}, {cmd.Process.Pid, syscall.SIGHUP}, {cmd.Process.Pid, syscall.SIGINT}, {cmd.Process.Pid, syscall.SIGTERM}} {
		if err := syscall.Kill(send.pid, send.signal); err != nil {
			t.Fatal(err)
		}
		expect(send.signal.String())
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 9 {
		t.Error(err)
	}
	s.summary(passed, "--jsonl", "records", "--require-phase", "p")
}

func TestKilledWrapperLeavesAnOpenPhase(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux ends a child with its parent")
	}
	s := setUp(t, "1")
	cmd, expect := s.listen()
	if err := cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	expect("") // the command's output ends
	if got := s.summary("exit status 1", "--jsonl", "records", "--require-phase", "p"); !strings.Contains(got.Problems[0], "phase p is open") {
		t.Error(got.Problems)
	}
}

func example(t *testing.T, language string) string {
	page, err := os.ReadFile("../../../../docs/timings.md")
	_, code, found := strings.Cut(string(page), "```"+language+"\n")
	if !found {
		t.Fatalf("the manual has no %s example (%v)", language, err)
	}
	code, _, _ = strings.Cut(code, "```")
	return code
}

func TestRecipesInTheManual(t *testing.T) {
	for language, recipe := range map[string]struct{ tool, file string }{"go": {"go", "main.go"}, "python": {"python3", "main.py"}, "js": {"node", "main.mjs"}} {
		t.Run(language, func(t *testing.T) {
			if _, err := exec.LookPath(recipe.tool); err != nil {
				t.Skip(err)
			}
			s := setUp(t, "1")
			s.env = append(os.Environ(), s.env...) // version managers need theirs
			s.write(recipe.file, example(t, language))
			run := []string{"run", "--phase", "all", "--", recipe.tool, recipe.file}
			if language == "go" {
				run = []string{"run", "--phase", "all", "--", "go", "run", recipe.file}
			}
			s.tq(passed, run...)
			out, log := s.tq(passed, run...)
			s.write("log", log)
			got := s.summary(passed, "--log", "log", "--require-phase", "all,setup,migrate")
			if out != "migrating\n" || len(got.Partitions) != 1 {
				t.Fatalf("printed %q, and sums to %+v", out, got)
			}
			p := got.Partitions[0]
			migrate, setup := p.Phases[1], p.Phases[2]
			if p.RunID != "r1" || p.Attempt != 2 || p.Commit != "abc" || len(p.Wall) != 1 || setup.Count != 1 || *setup.Exclusive != *setup.Inclusive-*migrate.Inclusive {
				t.Errorf("the second run's log sums to %+v", p)
			}
			files := s.summary(passed, "--jsonl", "records", "--require-phase", "setup")
			if both := s.summary(passed, "--jsonl", "records", "--log", "log", "--require-phase", "setup"); !reflect.DeepEqual(both, files) || files.Partitions[0].Phases[2].Count != 2 {
				t.Errorf("the files sum to %+v, and with the log to %+v", files, both)
			}

			if err := errors.Join(os.RemoveAll(filepath.Join(s.dir, "records")), os.Mkdir(filepath.Join(s.dir, "records"), 0o777)); err != nil {
				t.Fatal(err)
			}
			s.env = append(s.env, "TQ_TIMINGS=")
			s.tq(passed, run...)
			s.expectNoRecords()
		})
	}
}

func TestSummarizeFiles(t *testing.T) {
	s := setUp(t, "")
	s.write("t.jsonl", example(t, "jsonl"))
	s.write("a.xml", `<testsuite><testcase name="a" time="1"/></testsuite>`)
	s.write("b.xml", `<testsuite><testcase name="b" time="3"/></testsuite>`)
	if out, _ := s.tq(passed, "summarize", "--junit", "a.xml", "b.xml", "./a.xml", "--markdown", "out.md", "--jsonl=t.jsonl", "--json", "out.json", "--require-phase", "migrate"); out != "" {
		t.Errorf("printed %q", out)
	}
	for name, want := range map[string]string{"out.md": "| **all** | 2 | 0 | 0 | 2s | 1s | 3s | 3s |", "out.json": `"phase":"query","count":40,"inclusive_ns":5000,"exclusive_ns":null`} {
		if text, err := os.ReadFile(filepath.Join(s.dir, name)); !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %s (%v):\n%s", name, want, err, text)
		}
	}
	for args, want := range map[string]string{
		"--jsonl t.jsonl": "1 **Partial.**",
		"--jsonl t.jsonl gone.jsonl --require-phase migrate --json=o": "1 gone.jsonl",
		"--log - --require-phase migrate":                             "1 no records",
		"":                                                            "2 nothing to read",
		"t.jsonl":                                                     "2 before t.jsonl",
		"--junit a.xml --json a.xml":                                  "2 write over",
		"--junit a.xml --json t.jsonl":                                "2 use --jsonl",
		"--junit a.xml --json --markdown":                             "2 one place",
		"--junit a.xml --json no/such/folder":                         "2 --json: open",
	} {
		out, errs := s.tq("exit status "+want[:1], strings.Fields("summarize "+args)...)
		if !strings.Contains(out+errs, want[2:]) {
			t.Errorf("%s: printed %s%s", args, out, errs)
		}
	}
}
