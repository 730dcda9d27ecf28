package main

import (
	"io"
	"strings"
	"testing"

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
