package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

func TestCoreStopLeavesNoProcess(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		var runs []*coreRun
		var pipes []int
		for _, signal := range []os.Signal{syscall.SIGINT, syscall.SIGTERM} {
			p := way.project(t, fmt.Sprintf(`step("s", cmd = %q, %s)`, `( (trap "" INT TERM HUP; exec 3>"$GATE/held"; `+corePause+`; sleep 999) & wait) & wait`, coreGated))
			gate := p.gate("s")
			// The grandchild holds a pipe open for as long as it lives.
			coreOK(t, syscall.Mkfifo(p.Env["GATE"]+"/held", 0o666))
			held, err := syscall.Open(p.Env["GATE"]+"/held", syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
			coreOK(t, err)
			t.Cleanup(func() { syscall.Close(held) })
			run := p.start("run")
			if !gate.during(run, func() { coreOK(t, run.Process.Signal(signal)) }) {
				t.Fatal(run.printed())
			}
			runs, pipes = append(runs, run), append(pipes, held)
		}
		for i, run := range runs {
			run.end(130)
			if _, err := syscall.Read(pipes[i], []byte{0}); err != nil {
				t.Errorf("a process of the step is left: %v", err)
			}
		}
	}, coreAllWays...)
}

func TestCoreInterruptedPassIsNotStored(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, fmt.Sprintf(`step("s", cmd = %q, %s)`, `trap "exit 0" TERM; `+corePause, coreGated))
		gate, run := p.gate("s"), p.start("run")
		gate.during(run, func() {
			coreOK(t, run.Process.Signal(syscall.SIGINT))
			run.end(130)
		})
		delete(p.Env, "PAUSE")
		p.Run("s=PASS")
	})
}

func TestCoreTerminalAndPipeShareResults(t *testing.T) {
	t.Parallel()
	for _, first := range []bool{true, false} {
		p := coreBare.project(t, `step("s", cmd = "echo the text of the step")`)
		p.Env["TERM"] = "xterm"
		tq := func(onTerminal bool, args ...string) string {
			if !onTerminal {
				return p.TQ(0, args...).Stdout
			}
			cmd := p.Command(tqtest.Binary(t), args...)
			terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 120})
			if err != nil {
				t.Skip("no terminal here:", err)
			}
			defer terminal.Close()
			text, _ := io.ReadAll(terminal) // it ends with an error on Linux
			coreOK(t, cmd.Wait())
			return string(text)
		}
		tq(first, "run")
		if text := tq(!first, "run", "-v"); p.Statuses()["s"] != "CACHED" || strings.Contains(text, "\x1b[") == first {
			t.Errorf("on a terminal: %v; got %q", !first, text)
		}
		if text := tq(!first, "log", "s"); !strings.Contains(text, "the text of the step") {
			t.Errorf("the log is %q", text)
		}
	}
}

func TestCoreWithoutUserNamespaces(t *testing.T) {
	t.Parallel()
	p := coreIsolated.project(t, coreCopy+"\n"+`step("other", cmd = ":")`, "in.txt", "A")
	delete(p.Env, "TQ_SANDBOX")
	// The limit is that of a namespace of the test's own.
	args := []string{"-Ur", "sh", "-ec", `echo 0 >/proc/sys/user/max_user_namespaces; "$@"`, "sh"}
	if out, err := exec.Command("unshare", append(args, "true")...).CombinedOutput(); err != nil {
		t.Skipf("unshare cannot set the scene: %v %s", err, out)
	}
	out := p.Must("unshare", append(args, tqtest.Binary(t), "run")...)
	if strings.Count(out, "sysctl user.max_user_namespaces") != 1 || !strings.Contains(out, "no more user namespaces") || !strings.Contains(out, "in place") {
		t.Fatal(out)
	}
	p.holds("out.txt", "A")
}

func TestCoreSelection(t *testing.T) {
	t.Parallel()
	p := coreIsolated.project(t, `
step("make", cmd = "cp in made", outputs = ["made"])
step("unit/a", cmd = "cat made", needs = ["make"], tags = ["fast"])
step("unit/b", cmd = "grep -q ok b")
step("slow", cmd = "ls docs", tags = ["slow"])
mode("quick", skip = ["slow"])
mode("loud", only = ["slow"], env = {"LOUD": "1"})
mode("cold", only = ["slow"], cache = False)`, "in", "1", "b", "no", "docs/x", "", ".gitignore", "made\n")
	p.Commit()
	p.says(p.TQ(0, "run", "--dry-run", "unit"), "3 would run", "1 left out")
	p.lacks("made")
	p.says(p.Run("make=PASS unit/a=PASS", "--tag", "fast"), "2 left out")
	p.Run("make=CACHED unit/a=CACHED unit/b=FAIL", "--mode", "quick")
	p.Run("slow=PASS", "s*")
	p.Run("slow=PASS", "--mode", "loud")
	p.Run("slow=PASS", "--mode", "cold")
	p.Write("b", "ok")
	p.Run("unit/b=PASS", "--failed")
	p.Run("", "--failed")
	p.Commit()
	p.sh("git checkout -qb topic; echo edited >docs/x")
	p.Run("", "--changed")
	p.Write("in", "2")
	p.Commit()
	p.Run("make=PASS unit/a=PASS", "--changed")
	p.Write("docs/new", "")
	p.Run("slow=PASS", "--changed=HEAD")
	p.sh("rm made")
	p.says(p.TQ(0, "run", "--dry-run"), "0 would run", "4 CACHED")
	p.lacks("made")
}

func TestCorePoolsAndLightSteps(t *testing.T) {
	t.Parallel()
	p := coreBare.project(t, `
workspace(pools = {"one": 1}, defaults = {"writable": ["~/shared"], "pass_env": ["SHARED"], "timeout": "1m"})
for i in range(3):
    step("pooled/%d" % i, cmd = 'mkdir "$SHARED/lock"; sleep 0.05; rm -r "$SHARED/lock"', pool = "one")
    step("meet/%d" % i, cmd = 'cd "$SHARED"; : >%d; until [ -e 0 -a -e 1 -a -e 2 ]; do sleep 0.02; done' % i, light = i > 0)`)
	p.Env["SHARED"] = p.Env["HOME"] + "/shared"
	p.Run("pooled/0=PASS pooled/1=PASS pooled/2=PASS", "-j3", "pooled")
	p.Run("meet/0=PASS meet/1=PASS meet/2=PASS", "-j1", "meet")
}

func TestCoreTimeout(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, `
step("s", cmd = 'sleep $NAP; :', unkeyed_env = ["NAP"], timeout = "1h")
step("after", cmd = ":", needs = ["s"])`)
		p.Env["NAP"] = "0"
		p.Run("s=PASS after=PASS")
		p.Env["NAP"] = "987"
		for scale := 0.0001; !strings.Contains(p.Read(p.last("s").Log), "sleep 987"); scale *= 2 { // a busy machine may not get that far
			if p.says(p.Run("s=STUCK after=NOT_RUN", "--rerun", fmt.Sprint("--timeout-scale=", scale)), "timed out"); scale > 0.003 {
				t.Fatalf("the log names no process:\n%s", p.Read(p.last("s").Log))
			}
		}
		p.Run("s=CACHED after=CACHED")
	})
}

func TestCoreFailureStopsOnlyWhatNeedsIt(t *testing.T) {
	t.Parallel()
	p := coreBare.project(t, `
step("bad", cmd = "exit 3")
step("after", cmd = ":", needs = ["bad"])
step("other", cmd = "sleep $NAP", unkeyed_env = ["NAP"])`)
	p.Env["NAP"] = "999"
	p.Run("bad=FAIL after=NOT_RUN other=NOT_RUN", "--fail-fast", "-j2")
	p.Env["NAP"] = "0"
	p.says(p.Run("bad=FAIL after=NOT_RUN other=PASS"), "FAIL bad (exit 3)", "tq run bad")
}

func TestCoreSecondRunWaits(t *testing.T) {
	t.Parallel()
	p := coreBare.project(t, fmt.Sprintf(`step("s", cmd = %q, %s)`, corePause, coreGated))
	var second *coreRun
	p.disturbed("s", func() {
		second = p.start("run")
		tqtest.Eventually(t, "the second run says that it waits", func() bool { return strings.Contains(second.printed(), "another tq run") })
	})
	p.says(second.end(0), "1 CACHED")
}

func TestCoreHints(t *testing.T) {
	t.Parallel()
	p := coreIsolated.project(t, "", ".gitignore", ".env\n", ".env", "")
	host := p.outside()
	p.Env["API_URL"] = "set"
	p.Write("WORKSPACE", `
step("make", cmd = ": >made", outputs = ["made"])
step("needs", cmd = "cat made")
step("hidden", cmd = "cat .env")
step("write", cmd = "echo >`+host+`/f")
step("variable", cmd = "echo ${API_URL?}")
step("folder", cmd = "echo >out/f", outputs = ["out/f"])
step("own", cmd = "cat nowhere")`)
	out := p.TQ(1, "run")
	for step, want := range map[string]string{"needs": `needs = ["make"]`, "hidden": `visible = [".env"]`, "write": "writable = [", "variable": `pass_env = ["API_URL"]`, "folder": "mkdir -p"} {
		if hints := p.last(step).Hints; len(hints) != 1 || !strings.Contains(hints[0], want) {
			t.Errorf("%s: want the hint %s, got %q", step, want, hints)
		}
		p.says(out, want)
	}
	if hints := p.last("own").Hints; len(hints) > 0 {
		t.Errorf("a step that was kept from nothing has the hints %q", hints)
	}
}

func TestCoreStepThatCannotBeObserved(t *testing.T) {
	for name, command := range map[string]func(*coreProject) string{
		"strace": func(p *coreProject) string { return coreStrace(p.T) + " -o /dev/null cat in" },
		"LeakSanitizer": func(p *coreProject) string {
			program := p.compile("int main(void) { return 0; }", "-fsanitize=leak")
			if err := exec.Command(program).Run(); err != nil {
				p.T.Skip("LeakSanitizer does not work here:", err)
			}
			return program + "; cat in"
		},
		"tq": func(p *coreProject) string {
			p.Env["PATH"] += ":" + filepath.Dir(tqtest.Binary(t))
			p.Write("inner/WORKSPACE", `step("inner", cmd = "cat in")`)
			return `cp in inner/WORKSPACE "$TMPDIR"; TQ_HOST_SLOTS=off GORACE=atexit_sleep_ms=0 tq -C "$TMPDIR" run >&2; cat in`
		},
	} {
		t.Run(name, func(t *testing.T) {
			coreEach(t, func(t *testing.T, way coreWay) {
				p := way.project(t, "", "in", "A")
				p.Write("WORKSPACE", fmt.Sprintf(`step("s", cmd = %q, outputs = ["out"])`, "{ "+command(p)+"; } >>out"))
				if out := p.Run("s=PASS"); name != "tq" {
					p.says(out, "unobserved")
				}
				p.holds("out", "A")
				p.Run("s=CACHED")
				p.Write("in", "B")
				p.Run("s=PASS")
				p.holds("out", "B")
			})
		})
	}
}

// coreStrace returns a strace that works, or skips the test.
func coreStrace(t testing.TB) string {
	path, err := exec.LookPath("strace")
	if err == nil {
		err = exec.Command(path, "-o", os.DevNull, "true").Run()
	}
	if err != nil {
		t.Skip("strace does not work here:", err)
	}
	return path
}

func TestCoreNothingToDoReadsAndStartsNothing(t *testing.T) {
	t.Parallel()
	strace := coreStrace(t)
	steps := coreSize(50, 500)
	p := coreInPlace.project(t, fmt.Sprint("STEPS = ", steps)+`
for i in range(STEPS):
    step("s%d" % i, cmd = 'read -r x <%d.src; echo $x >made' % i, inputs = ["*.src"], dir = "d%d" % i, outputs = ["made"])`, ".gitignore", "made\n")
	for i := range 20 * steps {
		p.Write(fmt.Sprintf("d%d/%d.src", i%steps, i), "text\n")
	}
	p.sh("git init -q")
	p.says(p.TQ(0, "run"), fmt.Sprint(steps, " PASS"))
	trace := filepath.Join(p.outside(), "trace")
	count := func() (reads, starts int) {
		if out := p.Must(strace, "-f", "--seccomp-bpf", "-o", trace, "-e", "trace=/^(open|execve)", tqtest.Binary(t), "run"); !strings.Contains(out, fmt.Sprint(steps, " CACHED")) {
			t.Fatal(out)
		}
		calls, err := os.ReadFile(trace)
		coreOK(t, err)
		return strings.Count(string(calls), `.src"`), strings.Count(string(calls), "execve(") - 1
	}
	if reads, starts := count(); reads != 0 || starts != 0 {
		t.Errorf("%d source files were opened, and %d programs started", reads, starts)
	}
	p.Write("d7/7.src", "text\n")
	if reads, _ := count(); reads != 1 {
		t.Errorf("with one file saved again, %d were opened", reads)
	}
}

func TestCoreLongWorkspaceIsCompiledOnce(t *testing.T) {
	t.Parallel()
	source := strings.Repeat("# a line of comment\n", 1000) + `step("s", cmd = "echo A >out", outputs = ["out"], inputs = ["in"])`
	p := coreInPlace.project(t, source, "in", "")
	p.Run("s=PASS")
	const inode = "ls -i .tq/compiled; cat .tq/compiled; ln -f .tq/compiled ../held"
	first := p.sh(inode)
	p.Run("s=CACHED")
	if p.sh(inode) != first {
		t.Error("it was compiled again")
	}
	p.sh("mv in ../in")
	p.says(p.TQ(2, "run"), "WORKSPACE:1001")
	p.sh("mv ../in in")
	p.Write("WORKSPACE", strings.Replace(source, "echo A", "echo B", 1))
	p.Run("s=PASS")
	p.holds("out", "B\n")
	p.Write(".tq/compiled", first[:len(first)/2])
	p.Run("s=CACHED")
}
