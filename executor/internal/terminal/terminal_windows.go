// Package terminal lends the user's console to a command.
package terminal

import (
	"os"

	"golang.org/x/sys/windows"
)

// Lend calls run with the standard files for such a command. Meanwhile Ctrl-C is the command's alone.
func Lend(run func(in, out, err *os.File) error) error {
	setHandler := windows.NewLazySystemDLL("kernel32.dll").NewProc("SetConsoleCtrlHandler")
	handler := windows.NewCallback(func(event uintptr) (handled uintptr) {
		if uint32(event) == windows.CTRL_C_EVENT {
			return 1
		}
		return 0
	})
	_, _, _ = setHandler.Call(handler, 1) // if it fails, Ctrl-C ends the command
	defer setHandler.Call(handler, 0)     //nolint:errcheck // likewise
	return run(os.Stdin, os.Stdout, os.Stderr)
}
