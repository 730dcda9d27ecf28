package timingscmd

import "syscall"

// endWithParent has the kernel kill the command if the wrapper dies, since SIGKILL cannot be forwarded.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
