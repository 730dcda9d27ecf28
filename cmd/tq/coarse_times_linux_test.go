package main

import (
	"os/exec"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

// With times in whole seconds, the last run's output may seem to have been written during this run.
func TestAnOldOutputIsReplacedWhereTimesAreWholeSeconds(t *testing.T) {
	t.Parallel()
	p := tqtest.New(t, map[string]string{"WORKSPACE": `step("copy", cmd = "cp in out", outputs = ["out"])`, "disk/.keep": ""})
	const mount = `PATH=$PATH:/usr/sbin:/usr/bin:/bin; mke2fs -qF -t ext4 -I 128 image 16M >/dev/null 2>&1; mount -o loop image disk; `
	trial := exec.Command("unshare", "--mount", "sh", "-ec", mount)
	trial.Dir = p.Path(".")
	if out, err := trial.CombinedOutput(); err != nil {
		t.Skipf("cannot mount an ext4 with small inodes: %v: %s", err, out)
	}
	runs := `cp WORKSPACE disk; cd disk; for n in 1 2 3; do echo $n >in; "$0" run >&2; cat out; done`
	if out := p.Exec(trial.Path, "--mount", "sh", "-ec", mount+runs, tqtest.Binary(t)); out.Stdout != "1\n2\n3\n" {
		t.Errorf("the outputs are not those of their runs: %s", out)
	}
}
