package main

import (
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/internal/testenv"
)

func TestTerminalAndPipeShareResults(t *testing.T) {
	t.Parallel()
	for _, first := range []bool{true, false} {
		p := tqtest.New(t, map[string]string{"WORKSPACE": `step("s", cmd = "echo the text of the step")`}).Use(tqtest.Bare)
		p.Env["TERM"] = "xterm"
		tq := func(onTerminal bool, args ...string) string {
			if !onTerminal {
				return p.TQ(0, args...).Stdout
			}
			cmd := p.Command(tqtest.Binary(t), args...)
			terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 120})
			if err != nil {
				testenv.Skip(t, "no terminal here: %v", err)
			}
			defer terminal.Close()
			text, _ := io.ReadAll(terminal) // it ends with an error on Linux
			tqtest.Check(t, cmd.Wait())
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

func TestAStepGetsTheTerminal(t *testing.T) {
	t.Parallel()
	tqtest.EachWay(t, []tqtest.Way{tqtest.Isolated, tqtest.Bare}, func(t *testing.T, way tqtest.Way) {
		p := tqtest.New(t, map[string]string{"WORKSPACE": `
step("need", cmd = "echo built >built", outputs = ["built"])
service("db", cmd = "echo up; while :; do sleep 1; done", ready = "up")
step("s", cmd = ["sh", "ask"], needs = ["need", "db"], outputs = ["out"])`,
			"ask": `trap 'echo caught' INT; test -t 0 && printf 'name? '; until read -r name; do :; done; echo "hello $name" | tee out >/dev/tty`,
		}).Use(way)
		// talk waits for each text, and then types the next.
		talk := func(args []string, code int, dialogue ...string) {
			cmd := p.Command(tqtest.Binary(t), args...)
			terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 120})
			if err != nil {
				testenv.Skip(t, "no terminal here: %v", err)
			}
			defer terminal.Close()
			defer time.AfterFunc(2*time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
			for ; len(dialogue) > 0; dialogue = dialogue[2:] {
				for seen, one := "", make([]byte, 1); !strings.HasSuffix(seen, dialogue[0]); seen += string(one) {
					if _, err := terminal.Read(one); err != nil {
						t.Fatalf("no %q in %q", dialogue[0], seen)
					}
				}
				_, _ = io.WriteString(terminal, dialogue[1])
			}
			rest, _ := io.ReadAll(terminal)
			if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != code {
				t.Errorf("%v, after %q", cmd.ProcessState, rest)
			}
		}
		talk([]string{"run", "s", "--interactive"}, 0, "name? ", "\x03", "caught", "you\r", "hello you", "")
		talk([]string{"shell", "s"}, 3, "tq:s$ ", "cat built $TMPDIR/db.log; exit 3\r", "built\r\nup\r\n", "")
		if _, err := os.Stat(p.Path("out")); err == nil {
			t.Error("an output was delivered")
		}
		p.TQ(0, "why", "s").Says(t, "never run")
	})
}
