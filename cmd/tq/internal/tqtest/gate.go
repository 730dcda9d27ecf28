package tqtest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// A Gate stops a step in the middle, so that a test can do something at that moment.
//
// The step has Pause in its command, and Dir among its writable paths. Nothing there enters
// a key, so the step has the same key whether it is held or not.
type Gate struct {
	Dir string

	t       testing.TB
	resume  *os.File // a named pipe, from which a held step reads one line at each pause
	resumed int
}

// NewGate makes a gate in a folder that exists. The folder's path needs no quoting.
func NewGate(t testing.TB, dir string) *Gate {
	t.Helper()
	g := &Gate{Dir: dir, t: t}
	// It starts no process, so it adds nothing to what the step reads.
	script := fmt.Sprintf(`if read -r held <'%[1]s/gate.held' && [ "$held" = "$TQ_STEP" ]; then
	echo >>'%[1]s/gate.reached'; read -r held <'%[1]s/gate.resume'
fi
`, dir)
	g.write("pause", script)
	g.write("held", "")
	t.Cleanup(func() { g.resume.Close() })
	return g
}

func (g *Gate) path(name string) string { return filepath.Join(g.Dir, "gate."+name) }

func (g *Gate) write(name, text string) {
	g.t.Helper()
	Check(g.t, os.WriteFile(g.path(name), []byte(text), 0o666))
}

// Pause returns the shell command at which a held step waits.
func (g *Gate) Pause() string { return ". " + g.path("pause") }

// Hold makes a step wait at each pause, until Release. No run may be under way.
func (g *Gate) Hold(step string) {
	g.t.Helper()
	g.resume.Close()
	Check(g.t, os.RemoveAll(g.path("resume")))
	Check(g.t, syscall.Mkfifo(g.path("resume"), 0o666))
	pipe, err := os.OpenFile(g.path("resume"), os.O_RDWR, 0)
	Check(g.t, err)
	g.resume, g.resumed = pipe, 0
	g.write("reached", "")
	g.write("held", step+"\n")
}

// Reached waits until the step is at its next pause. It is false if the run ends first.
func (g *Gate) Reached(run *Background) (reached bool) {
	g.t.Helper()
	Eventually(g.t, "the step pauses", func() bool {
		pauses, _ := os.ReadFile(g.path("reached"))
		reached = len(pauses) > g.resumed
		return reached || run.Ended()
	})
	return reached
}

// Resume lets the step go on to its next pause.
func (g *Gate) Resume() {
	g.t.Helper()
	g.resumed++
	_, err := g.resume.WriteString("\n")
	Check(g.t, err)
}

// Release lets the step go on, and pause no more.
func (g *Gate) Release() {
	g.t.Helper()
	g.write("held", "")
	if g.resume != nil {
		// More than one, for processes that have seen that they are held and do not wait yet.
		_, err := g.resume.WriteString(strings.Repeat("\n", 64))
		Check(g.t, err)
	}
}
