package reportcmd

import (
	"encoding/json"
	"fmt"
	"io"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor/journal"
)

// A traceEvent is one of Chrome's Trace Event Format, whose times are microseconds.
type traceEvent struct {
	Name     string         `json:"name"`
	Category string         `json:"cat,omitempty"`
	Phase    string         `json:"ph"` // X is a slice, C a counter, M a name
	Time     int64          `json:"ts"`
	Duration int64          `json:"dur"`
	Process  int            `json:"pid"`
	Thread   int            `json:"tid"`
	Args     map[string]any `json:"args"`
}

// A trace shows groups of rows, which the format calls processes and threads.
type trace struct {
	Events     []traceEvent `json:"traceEvents"`
	group, row int
}

func (t *trace) add(e traceEvent) {
	e.Process, e.Thread = t.group, t.row
	t.Events = append(t.Events, e)
}

func (t *trace) beginGroup(name string) {
	// No two rows share a number, even in different groups, as with real threads.
	t.row++
	t.group = t.row
	t.add(traceEvent{Name: "process_name", Phase: "M", Args: map[string]any{"name": name}})
}

func (t *trace) beginRow(name string) {
	t.row++
	t.add(traceEvent{Name: "thread_name", Phase: "M", Args: map[string]any{"name": name}})
}

func (t *trace) slice(name, category string, start, end time.Duration, args map[string]any) {
	from := start.Microseconds()
	t.add(traceEvent{Name: name, Category: category, Phase: "X", Time: from, Duration: max(end.Microseconds()-from, 0), Args: args})
}

func writeTrace(w io.Writer, run *journal.Run, _ string) error {
	critical := map[*journal.Step]bool{}
	for _, step := range criticalPath(run) {
		critical[step] = true
	}
	var t trace
	t.beginGroup("tq run " + run.ID)
	for second, load := range run.Load {
		t.add(traceEvent{Name: "processors", Phase: "C", Time: int64(second) * 1e6, Args: map[string]any{"run": load.Run, "other": load.Other}})
	}
	lanes, hits := lanesOf(run)
	for _, lane := range append(lanes, packLanes("cached", hits)...) {
		t.beginRow(lane.name)
		for _, step := range lane.steps {
			args := map[string]any{"status": step.Status, "cause": step.Cause, "critical": critical[step]}
			if verdict := report.Verdict(step); verdict != "" {
				args["verdict"] = verdict
			}
			t.slice(step.Name, "step", step.Start, step.End, args)
		}
	}
	for _, step := range run.Steps {
		if len(step.Profile) > 0 {
			t.profile(step)
		}
	}
	return json.NewEncoder(w).Encode(t)
}

func (t *trace) profile(step *journal.Step) {
	t.beginGroup(step.Name)
	for i, row := range pack(step.Profile, func(p journal.Process) (time.Duration, time.Duration) { return p.Start, p.End }) {
		t.beginRow(fmt.Sprint("processes ", i+1))
		for _, p := range row {
			args := map[string]any{"command": shellescape.QuoteCommand(p.Args), "pid": p.PID, "parent": p.Parent, "cpu_seconds": p.CPU.Seconds()}
			if p.Peak > 0 {
				args["peak_bytes"] = p.Peak
			}
			t.slice(p.Program, "process", p.Start, p.End, args)
		}
	}
}
