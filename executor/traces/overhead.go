package traces

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/traces/internal/subject"
	"github.com/tq/tq/internal/command"
)

// A StepOverhead compares a step's own command with its tracing, each the median of some rounds.
type StepOverhead struct {
	Step        string `json:"step"`
	Plain       *Cost  `json:"plain"`
	Traced      *Cost  `json:"traced"`
	Unavailable string `json:"unavailable,omitempty"`
}

// Overhead measures the steps that are known to run tests, and stores nothing.
// A first round warms the caches, and does not count.
func (t *Tracer) Overhead(ctx context.Context, steps []*spec.Step, rounds int) (all []StepOverhead, err error) {
	for _, step := range steps {
		if !HoldsTests(step) {
			continue
		}
		o, err := t.overhead(ctx, step, rounds)
		if subject.IsRefusal(err) {
			o = StepOverhead{Step: step.Name, Unavailable: err.Error()}
		} else if err != nil {
			return nil, err
		}
		all = append(all, o)
	}
	if all == nil {
		return nil, errors.New("none of these steps is known to run tests")
	}
	return all, nil
}

func (t *Tracer) overhead(ctx context.Context, step *spec.Step, rounds int) (StepOverhead, error) {
	if _, err := t.target(ctx, step); err != nil {
		return StepOverhead{}, err
	}
	var costs [2][]Cost
	for round := range rounds + 1 {
		for side, run := range []func(context.Context, *spec.Step) (Cost, error){t.plainCost, t.tracedCost} {
			before := command.OwnCPU()
			cost, err := run(ctx, step)
			if err != nil {
				return StepOverhead{}, err
			}
			if cost.CPU += command.OwnCPU() - before; round > 0 {
				costs[side] = append(costs[side], cost)
			}
		}
	}
	return StepOverhead{Step: step.Name, Plain: median(costs[0]), Traced: median(costs[1])}, nil
}

func (t *Tracer) plainCost(ctx context.Context, step *spec.Step) (Cost, error) {
	s, err := t.target(ctx, step)
	if err != nil {
		return Cost{}, err
	}
	a, err := s.MustPass(ctx, "its own command", &subject.Command{Args: step.Cmd})
	if err == nil {
		a.Discard()
	}
	return s.Cost(), err
}

func (t *Tracer) tracedCost(ctx context.Context, step *spec.Step) (Cost, error) {
	s, err := t.target(ctx, step)
	if err != nil {
		return Cost{}, err
	}
	r, err := s.runAndRecord(ctx)
	cost := s.Cost()
	if err != nil {
		return cost, err
	}
	if n := r.Census().Failed; n > 0 {
		return cost, subject.Refuse("%d of its tests failed when traced, so the two runs did different work", n)
	}
	return cost, nil
}

func median(costs []Cost) *Cost {
	var times, peaks []int64
	for _, c := range costs {
		times, peaks = append(times, int64(c.CPU)), append(peaks, c.Peak)
	}
	middle := func(values []int64) int64 {
		slices.Sort(values)
		return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
	}
	if slices.Contains(peaks, 0) {
		peaks = []int64{0}
	}
	return &Cost{CPU: time.Duration(middle(times)), Peak: middle(peaks)}
}
