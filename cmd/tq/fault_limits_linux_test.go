package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

// capped runs tq with so much memory and processor time for each process, and
// fails the test unless it exits with code and says text.
func (f *faultProject) capped(mebibytes, seconds, code int, text string, args ...string) {
	f.t.Helper()
	limits := fmt.Sprintf("ulimit -d %d; ulimit -t %d", mebibytes<<10, seconds)
	if tqtest.DetectsRaces(f.t) {
		limits = fmt.Sprint("ulimit -t ", 20*seconds) // the detector maps memory of its own
	}
	started := time.Now()
	out := f.limited(limits, args...)
	f.t.Logf("tq %s took %v", args, time.Since(started).Round(time.Millisecond))
	if out.Code != code || !strings.Contains(strings.ReplaceAll(out.Stdout, ",", ""), text) {
		f.t.Fatalf("want exit %d and %q, got %.3000s", code, text, out)
	}
	f.wantTidy(f.store("tmp"))
}

func skipUnlessFull(t *testing.T) {
	if !tqtest.Full() {
		t.Skip("slow; make test-faults runs it")
	}
}

func TestFaultPastALimit(t *testing.T) {
	t.Parallel()
	deep := strings.Repeat("d/", 257)
	for _, c := range []struct {
		name, workspace string
		slow            bool
		code            int
		says            string
	}{
		{"steps", `[step("s%d" % i, cmd = "true") for i in range(100001)]`, true, 2, "100000"},
		{"operations", "for i in range(100000001):\n  pass", true, 2, "10^8 operations"},
		{"depth of inputs", `step("s", cmd = "true", inputs = ["d"])`, false, 1, "256"},
		{"depth of a glob", `glob(["**"])`, false, 2, "256"},
		{"depth of outputs", `step("s", cmd = "mkdir -p e/` + deep + `", outputs = ["e"])`, true, 1, "256"},
		{"test report", `step("s", cmd = "truncate -s 268435457 r.xml", test_report = "junit:r.xml", min_tests = 1)`, false, 1, "256 MiB"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			if c.slow {
				skipUnlessFull(t)
			}
			f := newFaultProject(t, t.TempDir())
			f.Write("WORKSPACE", c.workspace+"\n")
			if strings.HasPrefix(c.name, "depth of") {
				f.Write(deep+"file", "")
			}
			f.capped(512, 20, c.code, c.says, "run")
		})
	}
}

func TestFaultTooManyFiles(t *testing.T) {
	t.Parallel()
	skipUnlessFull(t)
	if !inOwnMounts(t) {
		return
	}
	f := newFaultProject(t, mountTmpfs(t, "nr_inodes=0"))
	f.Write("WORKSPACE", `step("s", cmd = "true", inputs = ["many"])`)
	for i := range 2_000_001 {
		dir := fmt.Sprintf("%s/many/%d/", f.Dir, i/1000)
		if i%1000 == 0 {
			f.must(os.MkdirAll(dir, 0o777))
		}
		f.must(os.Link(f.Path("src/version"), fmt.Sprint(dir, i%1000)))
	}
	f.capped(2048, 60, 1, "2000000", "run")
}

func TestFaultHugeLog(t *testing.T) {
	t.Parallel()
	skipUnlessFull(t)
	const size = 5 << 30
	f := newFaultProject(t, t.TempDir())
	f.Write("WORKSPACE", fmt.Sprintf(`step("loud", cmd = "yes a line of the log | head -c %d")`, size))
	f.capped(256, 120, 0, "1 PASS", "run")
	if info, err := os.Stat(f.Path(".tq/last/logs/loud.log")); err != nil || info.Size() != size {
		t.Errorf("the log: %v, %v", info, err)
	}
	f.capped(256, 120, 0, "1 CACHED", "run")
}

func TestFaultManyOutputs(t *testing.T) {
	t.Parallel()
	skipUnlessFull(t)
	if !inOwnMounts(t) {
		return
	}
	const count = 200_000
	f := newFaultProject(t, mountTmpfs(t, "nr_inodes=0"))
	f.Write("WORKSPACE", fmt.Sprintf(`step("many", outputs = ["out"],
		cmd = "mkdir out; i=0; while [ $i -lt %d ]; do echo $((i %% 1000)) > out/$i; i=$((i+1)); done")`, count))
	for _, status := range []string{"1 PASS", "1 CACHED"} {
		f.remove(f.Path("out"))
		f.capped(1024, 120, 0, status, "run")
		if made := len(f.files(f.Path("out"))); made != count || f.Read("out/199999") != "999\n" {
			t.Fatalf("after %s there are %d files", status, made)
		}
	}
}
