//go:build unix && !linux

package timingscmd

import "syscall"

func endWithParent() *syscall.SysProcAttr { return nil }
