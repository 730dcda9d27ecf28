package timingscmd

import "syscall"

// endWithParent passes on SIGKILL, which the wrapper cannot catch.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
