package tqtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A Background is a command under way. It is killed when its test ends.
type Background struct {
	t      testing.TB
	cmd    *exec.Cmd
	done   chan struct{}
	output string // a file, since a pipe would stay open in whatever the command leaves running
	taken  int    // how much of the output Await has returned
}

// Start starts a program, with both its streams joined.
func (p *Project) Start(program string, args ...string) *Background {
	p.T.Helper()
	b := &Background{t: p.T, cmd: p.Command(program, args...), done: make(chan struct{}), output: filepath.Join(p.T.TempDir(), "output")}
	file, err := os.Create(b.output)
	Check(p.T, err)
	defer file.Close()
	b.cmd.Stdout, b.cmd.Stderr = file, file
	Check(p.T, b.cmd.Start())
	go func() {
		_ = b.cmd.Wait() // Wait gives the exit status
		close(b.done)
	}()
	p.T.Cleanup(func() {
		_ = b.cmd.Process.Kill()
		<-b.done
	})
	return b
}

// Printed returns all that it has printed so far.
func (b *Background) Printed() string {
	data, _ := os.ReadFile(b.output)
	return string(data)
}

// Ended reports whether it has ended.
func (b *Background) Ended() bool {
	select {
	case <-b.done:
		return true
	default:
		return false
	}
}

// Await waits until it prints text, and returns what it printed between the last Await and that.
func (b *Background) Await(text string) (before string) {
	b.t.Helper()
	found := false
	Eventually(b.t, "it prints "+text, func() bool {
		ended := b.Ended()
		before, _, found = strings.Cut(b.Printed()[b.taken:], text)
		return found || ended
	})
	if !found {
		b.t.Fatalf("it did not print %q: %s", text, b.Wait())
	}
	b.taken += len(before) + len(text)
	return before
}

// Signal sends it a signal.
func (b *Background) Signal(signal os.Signal) {
	b.t.Helper()
	Check(b.t, b.cmd.Process.Signal(signal))
}

// Wait waits for its end. All that it printed is in Stdout.
func (b *Background) Wait() Output {
	b.t.Helper()
	Eventually(b.t, "it ends", b.Ended)
	return Output{Code: b.cmd.ProcessState.ExitCode(), Stdout: b.Printed()}
}
