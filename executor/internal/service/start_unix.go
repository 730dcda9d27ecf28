//go:build unix

package service

import (
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/term"
)

// startApart starts a service. kill does nothing once that has ended.
func startApart(cmd *exec.Cmd) (kill func(syscall.Signal), _ error) {
	// A group of its own keeps Ctrl-C from it. Only on Linux does the sandbox find such a group when it has to kill all.
	ownGroup := runtime.GOOS == "linux" || term.IsTerminal(syscall.Stdin)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: ownGroup}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	target := cmd.Process.Pid
	if ownGroup {
		target = -target
	}
	return func(sig syscall.Signal) { _ = syscall.Kill(target, sig) }, nil
}
