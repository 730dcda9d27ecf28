package reportcmd

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/outcomes"
)

// A flake is a step that was FLAKY, or that failed under a key with which it also passed.
type flake struct {
	Step    string         `json:"step"`
	Flakes  int            `json:"flakes"`
	Ran     int            `json:"ran"`
	LastRun string         `json:"last_run"`        // in which it flaked
	Tests   map[string]int `json:"tests,omitempty"` // how often each failed then
}

type ranking struct {
	Runs   int     `json:"runs"`
	Flakes []flake `json:"flakes"`
}

type stepKey struct{ step, key string }

// A failure counts as a flake if the step was FLAKY, or if it also passed with the same key.
type failure struct {
	stepKey
	run   string
	flaky bool
	tests []string
}

type flakeTally struct {
	runs     int
	ran      map[string]int
	passed   map[stepKey]bool
	failures []failure
}

func newFlakeTally() *flakeTally {
	return &flakeTally{ran: map[string]int{}, passed: map[stepKey]bool{}}
}

// add must be given the runs newest first.
func (t *flakeTally) add(run *journal.Run) {
	t.runs++
	for _, step := range run.Steps {
		key := stepKey{step.Name, step.Key}
		if report.Ran(step) {
			t.ran[step.Name]++
		}
		if passed(step) {
			t.passed[key] = step.Key != ""
		} else if report.Ran(step) {
			s := failure{stepKey: key, run: run.ID, flaky: step.Status == journal.Flaky}
			for _, test := range report.FailedTests(step) {
				s.tests = append(s.tests, outcomes.FullName(test))
			}
			t.failures = append(t.failures, s)
		}
	}
}

// rank puts the most frequent flakes first, and among equals those that ran least.
func (t *flakeTally) rank() ranking {
	flakes := map[string]flake{}
	for _, s := range t.failures {
		if !s.flaky && !t.passed[s.stepKey] {
			continue
		}
		f, seen := flakes[s.step]
		if !seen {
			f = flake{Step: s.step, Ran: t.ran[s.step], LastRun: s.run, Tests: map[string]int{}}
		}
		f.Flakes++
		for _, test := range s.tests {
			f.Tests[test]++
		}
		flakes[s.step] = f
	}
	ranked := slices.AppendSeq([]flake{}, maps.Values(flakes))
	slices.SortFunc(ranked, func(a, b flake) int { return cmp.Or(b.Flakes-a.Flakes, a.Ran-b.Ran, cmp.Compare(a.Step, b.Step)) })
	return ranking{t.runs, ranked}
}

func (r ranking) lines() []string {
	if len(r.Flakes) == 0 {
		return []string{"no flakes in " + report.Count(r.Runs, "run")}
	}
	lines := []string{"flakes in " + report.Count(r.Runs, "run") + ":"}
	for _, f := range r.Flakes {
		lines = append(lines, fmt.Sprintf("  %2d of %-2d %s (last in run %s)", f.Flakes, f.Ran, f.Step, f.LastRun))
		tests := slices.SortedFunc(maps.Keys(f.Tests), func(a, b string) int { return cmp.Or(f.Tests[b]-f.Tests[a], cmp.Compare(a, b)) })
		for _, test := range tests[:min(len(tests), 5)] {
			lines = append(lines, fmt.Sprintf("           %s failed %s", test, report.Count(f.Tests[test], "time")))
		}
	}
	return lines
}
