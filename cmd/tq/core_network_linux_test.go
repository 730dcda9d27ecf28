package main

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

// tq itself runs in a network namespace of the test's, so nothing could leave even if the guard failed.
func TestCoreRefusedAddressIsHinted(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, `step("s", cmd = ["/bin/bash", "-c", "echo >/dev/tcp/192.0.2.1/7000"])`)
		cmd := p.Command(tqtest.Binary(t), "run")
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		}
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState == nil {
			t.Skip("the test cannot make a network namespace:", err)
		}
		if want := "it tried to reach 192.0.2.1:7000: add network = True"; !strings.Contains(string(out), want) {
			t.Errorf("no %q in %s", want, out)
		}
	})
}
