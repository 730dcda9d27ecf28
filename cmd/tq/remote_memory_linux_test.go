package main

import (
	"os/exec"
	"syscall"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

func TestFaultRemoteHugeOutput(t *testing.T) {
	if !tqtest.Full() {
		t.Skip("it needs 6 GiB of disk; make test-faults runs it")
	}
	// The peak is that of the largest among a process and those that it waited for.
	wantSmall := func(who string, cmd *exec.Cmd) {
		mebibytes := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10
		t.Logf("%s: %d MiB", who, mebibytes)
		if mebibytes >= 200 {
			t.Errorf("%s took %d MiB, want under 200", who, mebibytes)
		}
	}
	address, server := startServer(t)
	files := map[string]string{"WORKSPACE": `step("huge", cmd = "head -c 2147483648 /dev/urandom > huge", outputs = ["huge"])`}
	var sums []string
	for _, run := range []struct{ who, ci, status string }{{"the upload", "master", "PASS"}, {"the download", "", "CACHED"}} {
		p := remoteMachine(t, address, run.ci, files)
		cmd := p.Command(tqtest.Binary(t), "run")
		if out, err := cmd.CombinedOutput(); err != nil || p.Statuses()["huge"] != run.status {
			t.Fatalf("%s: want %s: %v\n%s", run.who, run.status, err, out)
		} else {
			t.Logf("%s", out)
		}
		wantSmall(run.who, cmd)
		sums = append(sums, p.Must("cksum", "huge"))
		p.Must("rm", "-r", "huge", p.Env["TQ_CACHE_DIR"])
	}
	tqtest.Contains(t, sums[0], " 2147483648 ")
	if sums[0] != sums[1] {
		t.Errorf("the output changed on its way: %q", sums)
	}
	_ = server.Process.Signal(syscall.SIGTERM)
	if err := server.Wait(); err != nil {
		t.Fatal(err)
	}
	wantSmall("the server", server)
}
