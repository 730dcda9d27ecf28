package executor

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/internal/job"
	"github.com/tq/tq/executor/journal"
)

// Outputs says which hits have their outputs delivered, besides those that a step which may run needs.
type Outputs int

// The values of --outputs.
const (
	AllOutputs Outputs = iota
	NamedOutputs
	NoOutputs
)

var outputsWords = []string{"all", "named", "none"}

func (o Outputs) String() string { return outputsWords[o] }

// Type makes Outputs the value of a flag.
func (Outputs) Type() string { return "WHICH" }

// Set reads the form that String writes.
func (o *Outputs) Set(word string) error {
	i := slices.Index(outputsWords, word)
	if i < 0 {
		return fmt.Errorf("%q is not all, named or none", word)
	}
	*o = Outputs(i)
	return nil
}

// wanted reports whether the user asked for a step's outputs.
func (r *stepper) wanted(step *spec.Step) bool {
	return r.options.Outputs == NamedOutputs && len(r.options.Selection.Names) > 0 && r.choice.Chosen[step]
}

// settleHits ends the steps that are certain to be hits, and that no other step needs the files of.
// It returns their records, and the steps that are left to schedule.
//
// Their lookups see each other's outputs without having them. That happens in a second picture of the
// checkout, so that no step which runs is judged by files that are not there.
func (r *stepper) settleHits(ctx context.Context) (settled []*journal.Step, left []*spec.Step) {
	all := r.choice.Steps
	// A service runs on the checkout's files, and a fixer changes what any step reads.
	if r.options.Outputs == AllOutputs || len(r.choice.Services) > 0 || slices.ContainsFunc(all, func(step *spec.Step) bool { return step.Edits }) {
		return nil, all
	}
	preview := r.session.NewPreviewCache()
	defer preview.Close()
	forecasts, err := forecast(ctx, preview, r.choice, r.options.Rerun, actions.ToKnow)
	if err != nil {
		return nil, all // the run meets the same error, and says which step has it
	}
	scheduled, needed := map[*spec.Step]bool{}, map[*spec.Step]bool{}
	schedule := func(unsettled func(i int) bool) {
		for i, step := range slices.Backward(all) {
			if scheduled[step] = scheduled[step] || needed[step] || unsettled(i); scheduled[step] {
				for _, need := range step.Needs {
					needed[need] = true
				}
			}
		}
	}
	withOutputs := make([]bool, len(all))
	for i, step := range all {
		hit := forecasts[i].hit
		withOutputs[i] = hit != nil && (r.wanted(step) || !actions.CanLeaveOut(actions.Plan(r.cache, step), hit.Result))
	}
	schedule(func(i int) bool { return forecasts[i].hit == nil })
	var downloads errgroup.Group
	downloads.SetLimit(lookupsWithRemote)
	for i, step := range all {
		if withOutputs[i] && !scheduled[step] {
			downloads.Go(forecasts[i].hit.Download)
		}
	}
	_ = downloads.Wait() // Accept meets the same error
	records := make([]journal.Step, len(all))
	schedule(func(i int) bool {
		records[i] = newRecord(all[i])
		return !job.Accept(ctx, r.env, actions.Plan(r.cache, all[i]), &records[i], forecasts[i].hit, withOutputs[i])
	})
	r.unwanted = map[*spec.Step]bool{}
	for i, step := range all {
		if scheduled[step] {
			left, r.unwanted[step] = append(left, step), !needed[step] && !r.wanted(step)
		} else {
			settled = append(settled, &records[i])
		}
	}
	return settled, left
}
