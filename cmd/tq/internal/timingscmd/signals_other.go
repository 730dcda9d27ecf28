//go:build !linux

package timingscmd

import "syscall"

func endWithParent() *syscall.SysProcAttr { return nil }
