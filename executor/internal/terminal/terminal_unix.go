//go:build unix

// Package terminal lends the user's terminal to a command in another session.
package terminal

import (
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/term"
)

// Lend calls run with the standard files for such a command. A terminal can control only one session,
// so the command gets a new one, to which all keys are passed on, Ctrl-C too.
func Lend(run func(in, out, err *os.File) error) error {
	if !term.IsTerminal(syscall.Stdin) {
		return run(os.Stdin, os.Stdout, os.Stderr)
	}
	ours, theirs, err := pty.Open()
	if err != nil {
		return err
	}
	defer ours.Close()
	defer theirs.Close()
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer func() {
		signal.Stop(resized)
		close(resized)
	}()
	_ = pty.InheritSize(os.Stdin, ours) // a terminal need not have a size
	go func() {
		for range resized {
			_ = pty.InheritSize(os.Stdin, ours)
		}
	}()
	state, err := term.MakeRaw(syscall.Stdin)
	if err != nil {
		return err
	}
	defer term.Restore(syscall.Stdin, state) //nolint:errcheck // it fails only if the terminal has gone
	go io.Copy(ours, os.Stdin)               //nolint:errcheck // it waits for a key until tq ends
	shown := make(chan struct{})
	go func() {
		defer close(shown)
		_, _ = io.Copy(os.Stdout, ours) // it ends with an error once nothing has the other side open
	}()
	err = run(theirs, theirs, theirs)
	theirs.Close()
	<-shown
	return err
}
