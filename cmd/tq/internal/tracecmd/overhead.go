package tracecmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/traces"
)

// overhead is the steps' costs, and their ratios in sum: nil unless every step was measured.
type overhead struct {
	Met    bool                  `json:"met"`
	CPU    *float64              `json:"cpu_ratio"`
	Memory *float64              `json:"memory_ratio"`
	Steps  []traces.StepOverhead `json:"steps"`
}

func (r *request) overheadCommand() *cobra.Command {
	var rounds int
	var maxCPU, maxMemory float64
	cmd := &cobra.Command{
		Use:     "overhead [STEP or GLOB...]",
		Short:   "Measure the processor time and memory of tracing, against a plain run",
		Example: "  tq trace overhead unit --rounds 5 --max-cpu 2",
		RunE: r.action(false, func(ctx context.Context, names []string) error {
			if rounds < 1 || !(maxCPU > 0 && maxMemory > 0) {
				return errors.New("--rounds, --max-cpu and --max-memory must be above 0")
			}
			return r.withNeedsMade(ctx, names, func(t *traces.Tracer, steps []*spec.Step) error {
				costs, err := t.Overhead(ctx, steps, rounds)
				if err != nil {
					return err
				}
				o := sumOverhead(costs)
				measured := o.CPU != nil
				o.Met = measured && *o.CPU <= maxCPU && *o.Memory <= maxMemory
				return r.conclude(o, o.Met, measured, func() { r.printOverhead(o, maxCPU, maxMemory) })
			})
		}),
	}
	cmd.Flags().IntVar(&rounds, "rounds", 3, "take the median of `N` runs of each kind, after one that warms the caches")
	cmd.Flags().Float64Var(&maxCPU, "max-cpu", 3, "the highest `RATIO` of processor time, traced to plain")
	cmd.Flags().Float64Var(&maxMemory, "max-memory", 2, "the highest `RATIO` of peak memory")
	return cmd
}

func sumOverhead(steps []traces.StepOverhead) *overhead {
	o, measured := &overhead{Steps: steps}, true
	var plain, traced traces.Cost
	for i, step := range steps {
		if step.Unavailable == "" && (step.Plain.Peak == 0 || step.Traced.Peak == 0) {
			steps[i] = traces.StepOverhead{Step: step.Step, Unavailable: "the memory of its processes could not be read"}
		}
		if steps[i].Unavailable != "" {
			measured = false
			continue
		}
		plain = traces.Cost{CPU: plain.CPU + step.Plain.CPU, Peak: max(plain.Peak, step.Plain.Peak)}
		traced = traces.Cost{CPU: traced.CPU + step.Traced.CPU, Peak: max(traced.Peak, step.Traced.Peak)}
	}
	if measured {
		o.CPU, o.Memory = new(float64(traced.CPU)/float64(plain.CPU)), new(float64(traced.Peak)/float64(plain.Peak))
	}
	return o
}

func (r *request) printOverhead(o *overhead, maxCPU, maxMemory float64) {
	words := func(c *traces.Cost) string {
		return fmt.Sprintf("%.2f s CPU, %s", c.CPU.Seconds(), humanize.IBytes(uint64(c.Peak)))
	}
	for _, step := range o.Steps {
		if step.Unavailable != "" {
			line(r.out, "%s: unavailable: %s", step.Step, step.Unavailable)
		} else {
			line(r.out, "%s: plain %s; traced %s", step.Step, words(step.Plain), words(step.Traced))
		}
	}
	if o.CPU == nil {
		line(r.out, "overhead: %s", verdict(false, false))
		return
	}
	line(r.out, "overhead: %.2f times the CPU (at most %g), %.2f times the memory (at most %g): %s", *o.CPU, maxCPU, *o.Memory, maxMemory, verdict(o.Met, true))
}
