package traces

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/traces/internal/reach"
	"github.com/tq/tq/executor/traces/internal/subject"
	"github.com/tq/tq/executor/traces/recording"
)

// A choice is which of a step's tests must run.
type choice struct {
	picks     []*subject.Pick
	newGroups []string
	newTests  bool // the runner may find some
}

// A care says how far a choice goes to find sources that no longer load.
type care int

const (
	runNothing care = iota
	forARun         // a chosen test shows it for the sources that it loads
	forAList
)

// A question says how to choose. Only also must be set.
type question struct {
	care care
	base *reach.Baseline
	also func(g *recording.Group, test string) string // any other reason to run a test
}

func (t *target) choose(ctx context.Context, r *recording.Recording, q question) (_ *choice, err error) {
	c := &choice{}
	for _, g := range r.Groups {
		comparison := reach.Compare(t.Files, t.runner, g, q.base)
		also := func(test string) string { return q.also(g, test) }
		pick, edited := comparison.Pick(also), comparison.Edited
		if q.care == forARun {
			edited = comparison.Unloaded(pick)
		}
		if q.care != runNothing && len(edited) > 0 && len(pick.Leave) > 0 {
			whys, err := t.runner.Broken(ctx, g, edited)
			if err != nil {
				return nil, err
			}
			comparison.Break(whys)
			pick = comparison.Pick(also)
		}
		c.picks, c.newTests = append(c.picks, pick), c.newTests || comparison.NewTests
	}
	if q.care != runNothing {
		c.newGroups, err = t.runner.NewGroups(ctx, r)
	}
	return c, err
}

func noOtherReason(*recording.Group, string) string { return "" }

// runsNothing reports whether the command need not start.
func (c *choice) runsNothing() bool {
	return !c.newTests && len(c.newGroups) == 0 && !slices.ContainsFunc(c.picks, func(p *subject.Pick) bool { return len(p.Run) > 0 })
}

// cases returns how many passes in a report the tests that are left out stand for, and how many all the traced ones do.
func (c *choice) cases() (left, all int) {
	for _, p := range c.picks {
		cases := map[string]int{}
		for _, t := range p.Group.Tests {
			all, cases[t.Name] = all+t.Cases, t.Cases
		}
		for _, test := range p.Leave {
			left += cases[test]
		}
	}
	return left, all
}

// nameOf tells a test from those of the step's other packages.
func (c *choice) nameOf(g *recording.Group, test string) string {
	if len(c.picks) > 1 {
		return g.Package + " " + test
	}
	return test
}

func (c *choice) report(unit string) *journal.Affected {
	a := &journal.Affected{Unit: unit}
	for _, p := range c.picks {
		for _, test := range slices.Sorted(maps.Keys(p.Run)) {
			a.Chosen = append(a.Chosen, journal.Chosen{Test: c.nameOf(p.Group, test), Why: p.Run[test]})
		}
		for _, test := range p.Leave {
			a.NotReached = append(a.NotReached, c.nameOf(p.Group, test))
		}
	}
	a.Run = len(a.Chosen)
	return a
}

// nearest returns the recording from which the checkout differs least, or else why none can serve. It
// goes back in time in each scope for as long as that brings it nearer.
func (t *target) nearest(ctx context.Context, stored []actions.Recording) (best *recording.Recording, whyNone string) {
	least, last, passed := 0, map[scope.Scope]int{}, map[scope.Scope]bool{}
	for _, candidate := range stored {
		if best != nil && least == 0 || passed[candidate.Scope] {
			continue
		}
		data, err := candidate.Load()
		var r *recording.Recording
		if err == nil {
			r, err = recording.Decode(data)
		}
		if err != nil {
			whyNone = cmp.Or(whyNone, "its traces cannot be read: "+err.Error())
			continue
		}
		if why := reach.Outside(ctx, t.Files, r); why != "" || len(r.Groups) == 0 {
			whyNone = cmp.Or(whyNone, why)
			continue
		}
		distance := reach.Distance(t.Files, r)
		if before, known := last[candidate.Scope]; known && distance > before {
			passed[candidate.Scope] = true
		}
		if last[candidate.Scope] = distance; best == nil || distance < least {
			best, least = r, distance
		}
	}
	return best, cmp.Or(whyNone, "there are no traces of this command with these variables")
}
