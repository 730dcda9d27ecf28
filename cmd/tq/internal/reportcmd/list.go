package reportcmd

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor/journal"
)

type runSummary struct {
	ID          string                 `json:"id"`
	Started     time.Time              `json:"started"`
	Wall        time.Duration          `json:"wall_ns"`
	Steps       map[journal.Status]int `json:"steps"`
	Interrupted bool                   `json:"interrupted,omitempty"`
	counts      string
}

func summarize(run *journal.Run) runSummary {
	l := runSummary{run.ID, run.Started, run.Wall, map[journal.Status]int{}, run.Interrupted, report.Counts(run)}
	for _, step := range run.Steps {
		l.Steps[step.Status]++
	}
	if run.Interrupted {
		l.counts += "; interrupted"
	}
	return l
}

type runList []runSummary

func (list runList) lines() []string {
	if len(list) == 0 {
		return []string{journal.ErrNoRuns.Error()}
	}
	var lines []string
	for _, run := range list {
		lines = append(lines, fmt.Sprintf("%*s %7s  %s", len(list[0].ID), run.ID, report.Duration(run.Wall), run.counts))
	}
	return lines
}

func selection(run *journal.Run) string {
	return cmp.Or(shellescape.QuoteCommand(run.Selection), "all steps")
}

// describe says what a run was asked to do.
func describe(run *journal.Run) string {
	parts := []string{selection(run)}
	if run.Mode != "" {
		parts = append(parts, "mode "+run.Mode)
	}
	if run.Shard != "" {
		parts = append(parts, "shard "+run.Shard)
	}
	return strings.Join(append(parts, report.Count(run.Jobs, "job")), ", ")
}
