package service

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

// startApart starts a service in a group of its own, which keeps Ctrl-C from it. Ctrl-Break stands for SIGTERM.
// The step's job object ends its children.
func startApart(cmd *exec.Cmd) (kill func(syscall.Signal), _ error) {
	cmd.SysProcAttr.CreationFlags = windows.CREATE_NEW_PROCESS_GROUP
	return func(sig syscall.Signal) {
		if sig == syscall.SIGKILL || windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(cmd.Process.Pid)) != nil {
			_ = cmd.Process.Kill()
		}
	}, cmd.Start()
}
