package executor

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/selection"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/executor/traces"
	"github.com/tq/tq/internal/cause"
)

// A Forecast is what a run would do with one step.
type Forecast struct {
	Step   string `json:"step"`
	Chosen bool   `json:"chosen"` // else it comes along as a need
	// After is the needs that would run first. Their new outputs may change the rest.
	After []string `json:"after,omitempty"`
	// Why is the sentence for the explanation's cause.
	Why string `json:"cause,omitempty"`
	actions.Explanation
	// Affected is what a run of only the affected tests would choose, if the step has traces.
	Affected *journal.Affected `json:"affected,omitempty"`

	hit *actions.Hit
}

// Preview says what a run of the selection would do, each step after its needs, and how many steps
// it would leave out. It runs no step, delivers nothing and records nothing.
func Preview(ctx context.Context, s *session.Session, what selection.Selection, rerun bool) (forecasts []*Forecast, leftOut int, err error) {
	cache := s.NewCache()
	defer cache.Close()
	c, err := selection.Choose(ctx, s, func() *actions.Cache { return cache }, what)
	if err != nil {
		return nil, 0, err
	}
	if forecasts, err = forecast(ctx, cache, c, rerun, actions.ToExplain); err != nil {
		return nil, 0, err
	}
	tracer := traces.New(s, cache, 1)
	for i, f := range forecasts {
		if f.Chosen && !f.Cached && !rerun && traces.Knows(c.Steps[i]) {
			f.Affected = tracer.Forecast(ctx, c.Steps[i])
		}
		if f.Cause.Kind == cause.TakesNothing {
			f.Cause.Subject = s.Policy.Row
		}
		f.Why = s.Options.Words.Miss(actions.Explanation{Cause: f.Cause, NotStored: f.NotStored})
	}
	return forecasts, len(s.Project.Steps) - len(c.Steps), nil
}

// forecast looks up each step as if the hits before it had been delivered. The cache's checkout must not be saved afterwards.
func forecast(ctx context.Context, cache *actions.Cache, c *selection.Choice, rerun bool, purpose actions.Purpose) (forecasts []*Forecast, _ error) {
	byStep, depths := map[*spec.Step]*Forecast{}, map[*spec.Step]int{}
	var levels [][]*spec.Step
	for _, step := range c.Steps {
		if err := actions.Plan(cache, step).CheckInputs(); err != nil {
			return nil, err
		}
		byStep[step] = &Forecast{Step: step.Name, Chosen: c.Chosen[step]}
		forecasts = append(forecasts, byStep[step])
		for _, need := range step.Needs {
			depths[step] = max(depths[step], depths[need]+1)
		}
		if depths[step] == len(levels) {
			levels = append(levels, nil)
		}
		levels[depths[step]] = append(levels[depths[step]], step)
	}
	for _, level := range levels {
		var group errgroup.Group
		group.SetLimit(lookupsWithRemote)
		var assuming sync.Mutex
		var assume []func() error
		for _, step := range level {
			f, action := byStep[step], actions.Plan(cache, step)
			for _, need := range step.Needs {
				if before := byStep[need]; !before.Cached || len(before.After) > 0 {
					f.After = append(f.After, need.Name)
				}
			}
			if rerun && f.Chosen {
				f.Cause = cause.Rerun.Of()
				continue
			}
			if len(f.After) > 0 && purpose != actions.ToExplain {
				continue
			}
			group.Go(func() error {
				hit, explanation, err := actions.Lookup(ctx, action, purpose)
				if err != nil {
					return err
				}
				f.Explanation, f.hit = explanation, hit
				if hit != nil {
					assuming.Lock()
					defer assuming.Unlock()
					assume = append(assume, func() error { return actions.Assume(ctx, action, hit.Result) })
				}
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		for _, deliver := range assume {
			if err := deliver(); err != nil {
				return nil, err
			}
		}
	}
	return forecasts, nil
}
