package executor

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tq/tq/actions"
)

// A Forecast is what a run would do with one step.
type Forecast struct {
	Step   string `json:"step"`
	Chosen bool   `json:"chosen"` // else it comes along as a maker
	// After is the needs that would run first. Their new outputs may change the rest.
	After []string `json:"after,omitempty"`
	actions.Explanation
}

// Preview says what a run of the selection would do, makers first, and how many steps
// it would leave out. It runs no step, delivers nothing and records nothing.
func (w *Workspace) Preview(ctx context.Context, selection Selection, rerun bool) (forecasts []*Forecast, leftOut int, err error) {
	cache := w.newCache()
	defer cache.Close()
	c, err := w.choose(ctx, func() *actions.Cache { return cache }, selection)
	if err != nil {
		return nil, 0, err
	}
	byStep, depths := map[*actions.Step]*Forecast{}, map[*actions.Step]int{}
	var levels [][]*actions.Step
	for _, step := range c.steps {
		if err := cache.Action(step).CheckInputs(); err != nil {
			return nil, 0, err
		}
		byStep[step] = &Forecast{Step: step.Name, Chosen: c.chosen[step]}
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
			f, action := byStep[step], cache.Action(step)
			for _, need := range step.Needs {
				if before := byStep[need]; !before.Cached || len(before.After) > 0 {
					f.After = append(f.After, need.Name)
				}
			}
			if rerun && f.Chosen {
				f.Cause = "--rerun"
				continue
			}
			group.Go(func() error {
				explanation, result, err := action.Explain(ctx)
				if err != nil {
					return err
				}
				if f.Explanation = *explanation; result != nil {
					assuming.Lock()
					defer assuming.Unlock()
					assume = append(assume, func() error { return action.Assume(result) })
				}
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return nil, 0, err
		}
		for _, deliver := range assume {
			if err := deliver(); err != nil {
				return nil, 0, err
			}
		}
	}
	return forecasts, len(w.Project.Steps) - len(c.steps), nil
}
