package main

import (
	"os"
	"strings"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

// useWine lets a project's commands find the Wine that make test-windows has set up, and returns tq.exe.
func useWine(t *testing.T, p *tqtest.Project) string {
	t.Helper()
	p.Needs("wine")
	for _, name := range []string{"WINEPREFIX", "WINEDEBUG"} {
		p.Env[name] = os.Getenv(name)
	}
	return os.Getenv("TQ_TEST_EXE")
}

func needWine(t *testing.T) {
	t.Helper()
	if os.Getenv("TQ_TEST_EXE") == "" {
		t.Skip("make test-windows runs this")
	}
}

// Wine turns SIGINT into Ctrl-C.
func TestWineStopsAtCtrlC(t *testing.T) {
	needWine(t)
	p := tqtest.New(t, map[string]string{"out": "mine", "WORKSPACE": `step("a", cmd = "echo new >out; echo $((6 * 7)); while :; do :; done", outputs = ["out"])`})
	tq := p.Start("wine", useWine(t, p), "run", "-v")
	tq.Await("[a] 42")
	tq.Signal(os.Interrupt)
	if out := tq.Wait(); out.Code != 130 || p.Read("out") != "mine" {
		t.Errorf("out holds %q after %s", p.Read("out"), out)
	}
}

// TestWineTakesTheResultsOfLinux has steps that could not run there, as Wine has no cat and no chmod.
func TestWineTakesTheResultsOfLinux(t *testing.T) {
	needWine(t)
	tqtest.Isolated.Require(t)
	files := map[string]string{"src/in.txt": "first\n", "WORKSPACE": `
step("tool", cmd = "mkdir -p out/bin; cat src/*.txt >out/bin/tool; chmod 755 out/bin/tool", outputs = ["out"], portable = True)
step("user", cmd = "cat out/bin/tool >user.txt", needs = ["tool"], outputs = ["user.txt"], portable = True)
step("linux", cmd = "cat src/in.txt")
step("case", cmd = "mkdir case; cat src/in.txt >case/a; cat src/in.txt >case/A", outputs = ["case"], portable = True)
step("name", cmd = "mkdir name; cat src/in.txt >'name/..\\up'", outputs = ["name"], portable = True)
step("link", cmd = "mkdir link; ln -s ../src link/src", outputs = ["link"], portable = True)
`}
	address, _ := startServer(t)
	remoteMachine(t, address, "master", files).TQ(0, "run")

	laptop := remoteMachine(t, address, "", files)
	exe := useWine(t, laptop)
	run := func(code int, steps string, texts ...string) {
		t.Helper()
		out := laptop.Exec("wine", append([]string{exe, "run"}, strings.Fields(steps)...)...)
		if out.Code != code {
			t.Fatalf("%s: %s", steps, out)
		}
		out.Says(t, texts...)
	}
	run(0, "user", "in place and unobserved", "2 CACHED (2 from CI")
	if got := laptop.Read("user.txt"); got != "first\n" {
		t.Errorf("user.txt holds %q", got)
	}
	// The tool's mode is still in its user's key when tq has to look again.
	laptop.Write("user.txt", "edited")
	run(0, "user", "2 CACHED")
	run(1, "linux", "cat: not found")
	run(1, "case", "differ only in case")
	run(1, "name", "Windows forbids the name")
	run(1, "link", "Developer Mode")
	laptop.Write("src/in.txt", "second\n")
	run(1, "user", "mkdir: not found")
}
