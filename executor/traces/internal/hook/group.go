package hook

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"

	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/traces/internal/outline"
	"github.com/tq/tq/executor/traces/internal/subject"
	"github.com/tq/tq/executor/traces/recording"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/paths"
)

// An assembly joins the logs of one run with what the observer saw.
type assembly struct {
	s      *subject.Subject
	parts  []Part
	places map[string]int // of the parts, by label
	found  []recording.Observation
	setup  recording.Observation
}

// Group returns the traces of a hooked command's run.
func Group(s *subject.Subject, run *subject.Run, logs []Log) *recording.Group {
	a, whole := &assembly{s: s, places: map[string]int{}}, map[string]bool{}
	for _, log := range logs {
		a.parts = append(a.parts, log.Parts...)
		for _, path := range log.Whole {
			whole[path] = true
		}
	}
	a.found = make([]recording.Observation, len(a.parts))
	for i, part := range a.parts {
		a.places[part.Label] = i
	}
	a.addFiles(run, whole)
	s.Doubt(&a.setup, run)
	g := &recording.Group{Dir: s.Step.Dir}
	b := recording.NewBuilder(g)
	for i, part := range a.parts {
		if a.addFacts(i); part.Shared || part.Search || part.Index {
			a.setup.Parts = append(a.setup.Parts, i)
		}
	}
	g.Setup = b.Trace("", &a.setup)
	for i := range a.found {
		g.Parts = append(g.Parts, b.Trace("", &a.found[i]))
	}
	a.addTests(g, run)
	return g
}

// addFiles lays each use of a path to the part in which its process ran, or was started.
func (a *assembly) addFiles(run *subject.Run, whole map[string]bool) {
	calls := run.Trace.Calls
	within, hooked := make([]int, len(calls)), map[int]bool{}
	for i, call := range calls {
		place, labelled := a.places[call.Label]
		switch labelled = labelled && call.Label != ""; {
		case labelled:
			within[i], hooked[call.Parent] = place, true
		case call.Parent >= 0:
			within[i] = within[call.Parent]
		default:
			within[i] = -1
		}
	}
	for _, all := range a.s.Uses(run) {
		if whole[all.Path] {
			all.AddTo(&a.setup)
		}
		for _, by := range all.Uses {
			use, into, part := all, &a.setup, Part{}
			if by.Ops&access.List == 0 {
				use.Listing = recording.File{}
			}
			if by.Call >= 0 && within[by.Call] >= 0 {
				into, part = &a.found[within[by.Call]], a.parts[within[by.Call]]
			}
			switch {
			case by.Ops&access.Depends == 0:
				continue
			case part.Search || part.Index:
				use = use.AsSearch(by.Ops&access.Open != 0 && !part.Index)
			case hooked[by.Call]: // the interpreter's start, in which it seeks the runner
				use.Listing.Aspect = recording.Search
			case by.Call >= 0 && calls[by.Call].Label != "" && slices.Contains(part.Loads, use.Path):
				use.File = a.s.Files.Narrow(use.File, recording.Declarations)
			}
			use.AddTo(into)
		}
	}
}

// addFacts adds what only the hook knows of a part.
func (a *assembly) addFacts(place int) {
	part, o := a.parts[place], &a.found[place]
	if part.Doubt != "" {
		o.Doubt(recording.Unfollowed, "%s", part.Doubt)
	}
	for _, label := range part.Uses {
		if used, known := a.places[label]; known {
			o.Parts = append(o.Parts, used)
		}
	}
	add := func(path string, ran func(outline.Function) bool) {
		name, inside := paths.Rel(a.s.Files.Root, path)
		if !inside {
			return
		}
		// A source that has no outline counts whole for the part that loaded it.
		if parts, err := a.s.Files.Outline(name); err == nil {
			for _, f := range parts.Functions {
				if ran(f) {
					o.Functions = append(o.Functions, recording.Function{File: name, Name: f.Name, Hash: f.Hash})
				}
			}
		}
	}
	for path, lines := range part.Ran {
		slices.Sort(lines)
		add(path, func(f outline.Function) bool {
			i, _ := slices.BinarySearch(lines, f.First)
			return i < len(lines) && lines[i] <= f.Last
		})
	}
	for path, idle := range part.Idle {
		add(path, func(f outline.Function) bool {
			return !slices.ContainsFunc(idle, func(lines [2]int) bool { return lines[0] <= f.First && f.Last <= lines[1] })
		})
	}
}

// addTests gives each test the parts that bear its name.
func (a *assembly) addTests(g *recording.Group, run *subject.Run) {
	tests := map[string]*recording.Trace{}
	rank := []string{"", recording.Skipped, recording.Passed, recording.Failed}
	for i, part := range a.parts {
		if part.Test == "" {
			continue
		}
		t := cmp.Or(tests[part.Test], &recording.Trace{Name: part.Test})
		tests[t.Name], t.Parts = t, append(t.Parts, i)
		if slices.Index(rank, part.Outcome) > slices.Index(rank, t.Outcome) {
			t.Outcome = part.Outcome
		}
	}
	doubt := g.Spread(func(t recording.Trace) string {
		if len(t.Reasons) == 0 {
			return ""
		}
		return t.Reasons[0].Detail
	})
	if why := doubt(recording.Trace{Parts: g.Setup.Parts}); why != "" {
		g.Setup.Reasons = append(g.Setup.Reasons, recording.Reason{Kind: recording.Unfollowed, Detail: why})
	}
	explained := false
	for _, name := range slices.Sorted(maps.Keys(tests)) {
		t := tests[name]
		if why := doubt(*t); why != "" {
			t.Reasons = append(t.Reasons, recording.Reason{Kind: recording.Unfollowed, Detail: why})
		}
		switch t.Outcome {
		case recording.Passed:
			t.Cases = 1
		case recording.Failed, "":
			explained = explained || t.Outcome != ""
			t.Reasons = append(t.Reasons, recording.Reason{Kind: recording.DidNotPass, Detail: "it " + cmp.Or(t.Outcome, "did not run")})
		}
		g.Tests = append(g.Tests, *t)
	}
	if run.Status != journal.Pass && (run.Killed || !explained) {
		g.Setup.Reasons = append(g.Setup.Reasons, recording.Reason{Kind: recording.DidNotPass, Detail: "the command ended with " + run.Failure})
	}
}

// Alone runs a hooked command that has been told to run one test, and returns all that this test touched.
func (h Hook) Alone(ctx context.Context, s *subject.Subject, c *subject.Command, test string) (*recording.Observation, error) {
	run, err := s.Try(ctx, c)
	if err != nil {
		return nil, err
	}
	defer run.Discard()
	logs, err := h.Logs()
	if err != nil {
		return nil, err
	}
	g, o := Group(s, run, logs), &recording.Observation{}
	s.Judge(o, run)
	own := recording.Trace{Outcome: o.Outcome}
	if i := slices.Index(g.Names(), test); i >= 0 && g.Tests[i].Outcome != "" {
		own = g.Tests[i]
	} else if len(logs) == 0 {
		o.Doubt(recording.NotIsolated, "its runner did not report")
	}
	o.Outcome = own.Outcome
	o.Files, o.Functions = g.Touched(own, g.Setup)
	return o, os.RemoveAll(h.Dir)
}
