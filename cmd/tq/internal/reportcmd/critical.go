package reportcmd

import (
	"fmt"
	"slices"
	"time"

	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor/journal"
)

// A chain is steps of which each needs the one before.
type chain []*journal.Step

func byName(run *journal.Run) map[string]*journal.Step {
	steps := make(map[string]*journal.Step, len(run.Steps))
	for _, step := range run.Steps {
		steps[step.Name] = step
	}
	return steps
}

// criticalPath gives the chain whose times have the greatest sum: no number of
// slots would have made the run shorter than that.
func criticalPath(run *journal.Run) chain {
	type link struct {
		step   *journal.Step
		before *link
		length time.Duration
	}
	steps, links := byName(run), map[*journal.Step]*link{}
	longer := func(a, b *link) *link {
		if a == nil || b != nil && b.length > a.length {
			return b
		}
		return a
	}
	var longestTo func(step *journal.Step) *link
	longestTo = func(step *journal.Step) *link {
		if l, seen := links[step]; seen || step == nil || step.Status == journal.NotRun {
			return l
		}
		links[step] = nil // so that a cycle in a damaged record ends
		l := &link{step: step, length: report.Took(step)}
		for _, need := range step.Needs {
			l.before = longer(l.before, longestTo(steps[need]))
		}
		if l.before != nil {
			l.length += l.before.length
		}
		links[step] = l
		return l
	}
	var last *link
	for _, step := range run.Steps {
		last = longer(last, longestTo(step))
	}
	var path chain
	for ; last != nil; last = last.before {
		path = append(path, last.step)
	}
	slices.Reverse(path)
	return path
}

func (c chain) names() []string {
	names := []string{}
	for _, step := range c {
		names = append(names, step.Name)
	}
	return names
}

func (c chain) length() (sum time.Duration) {
	for _, step := range c {
		sum += report.Took(step)
	}
	return sum
}

func (c chain) lines(run *journal.Run) []string {
	if !slices.ContainsFunc(run.Steps, report.Ran) {
		return []string{"critical path: none, as no step ran"}
	}
	lines := []string{fmt.Sprintf("critical path: %s of the run's %s", report.Duration(c.length()), report.Duration(run.Wall))}
	for _, step := range c {
		line := fmt.Sprintf("  %7s  %s", report.Duration(report.Took(step)), step.Name)
		if step.Status == journal.Cached {
			line += " (CACHED)"
		} else if waited := step.Start - step.Ready; waited >= 100*time.Millisecond {
			line += " (waited " + report.Duration(waited) + " to start)"
		}
		lines = append(lines, line)
	}
	return lines
}
