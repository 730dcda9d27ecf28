package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/executor/journal"
)

func TestProfileTimingsAndReportOfARun(t *testing.T) {
	t.Parallel()
	p := tqtest.New(t, map[string]string{
		"WORKSPACE": `
step("make", cmd = "sort in > out", outputs = ["out"])
step("use", cmd = ["tq", "timings", "run", "--phase", "scenario", "--", "cat", "out"], needs = ["make"])`,
		"in": "b\na\n",
	})
	p.Env["PATH"] += ":" + filepath.Dir(tqtest.Binary(t))
	var run journal.Run
	if err := json.Unmarshal([]byte(p.Run("make=PASS use=PASS", "--profile", "--timings", "--json").Stdout), &run); err != nil {
		t.Fatal(err)
	}
	says := func(text string, wanted ...string) {
		t.Helper()
		for _, want := range wanted {
			if !strings.Contains(text, want) {
				t.Errorf("want %q in:\n%s", want, text)
			}
		}
	}
	said := p.TQ(0, "report").Stdout
	says(said, "critical path", "make", "use", "2 PASS")
	if strings.HasSuffix(run.Sandbox, " observed") {
		says(said, "sort", "cat")
		if !slices.ContainsFunc(run.Steps[0].Profile, func(p journal.Process) bool {
			return slices.Equal(p.Args, []string{"sort", "in"}) && p.CPU > 0 && p.Peak > 0 && p.End > p.Start
		}) {
			t.Errorf("the profile lacks sort, or its costs: %+v", run.Steps[0].Profile)
		}
	}
	says(p.TQ(0, "timings", "summarize", "--jsonl", ".tq/last/timings", "--require-phase", "scenario").Stdout, "scenario")

	// Neither flag is in a key, and without them nothing is recorded.
	p.Run("make=CACHED use=CACHED")
	says(p.TQ(0, "report", run.ID, "last").Stdout, "not alike")
	p.Run("make=CACHED use=PASS", "--rerun", "use")
	if _, err := os.Stat(p.Path(".tq/last/timings")); err == nil {
		t.Error("a run without --timings has timings")
	}
}
