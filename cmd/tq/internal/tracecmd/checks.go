package tracecmd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/tq/tq/actions"
	"github.com/tq/tq/cmd/tq/internal/exit"
	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/cmd/tq/internal/tracecmd/traces"
	"github.com/spf13/cobra"
)

// conclude prints a check, and gives its exit status.
func (r *request) conclude(value any, met, measured bool, text func()) error {
	switch err := r.print(value, text); {
	case err != nil:
		return err
	case !measured:
		return exit.Trouble
	case !met:
		return exit.Failed
	}
	return nil
}

func verdict(met, measured bool) string {
	if !measured {
		return "not measured in full"
	}
	return map[bool]string{true: "met", false: "not met"}[met]
}

func (r *request) censusCommand() *cobra.Command {
	var percent float64
	cmd := &cobra.Command{
		Use:     "census [STEP or GLOB...]",
		Short:   "Count the tests that have complete traces, and say why the rest do not",
		Example: "  tq trace census unit --min 99",
		RunE: r.action(true, func(ctx context.Context, names []string) error {
			if !(percent >= 0 && percent <= 100) {
				return errors.New("--min must be from 0 to 100")
			}
			steps, err := r.lookAt(ctx, names)
			if err != nil {
				return err
			}
			census, err := r.store.Census(steps, percent)
			if err != nil {
				return err
			}
			return r.conclude(census, census.Met, true, func() { r.printCensus(census, percent) })
		}),
	}
	cmd.Flags().Float64Var(&percent, "min", 95, "the `PERCENT` of tests that must be complete")
	return cmd
}

func (r *request) printCensus(census *traces.Census, percent float64) {
	for _, step := range census.Steps {
		r.printStep(step)
	}
	share := "no test was counted"
	if census.Tests > 0 {
		// Rounded down, so that a miss never reads as the bar.
		share = fmt.Sprintf("%d of %s complete (%.1f%%)", census.Complete, report.Count(census.Tests, "test"), float64(1000*census.Complete/census.Tests)/10)
	}
	if census.Partial {
		share += "; partial, for some steps have tests that were not counted"
	}
	line(r.out, "census: %s; at least %g%%: %s", share, percent, verdict(census.Met, true))
}

// withNeedsMade is withTracer for a check that runs tests.
func (r *request) withNeedsMade(ctx context.Context, names []string, use func(*traces.Tracer, []*actions.Step) error) error {
	made, err := r.makeNeeds(ctx, names)
	if err != nil {
		return err
	}
	for name, record := range made {
		if record.Status.Failed() {
			return fmt.Errorf("the tests need %s, which did not pass", name)
		}
	}
	return r.withTracer(ctx, names, use)
}

func (r *request) auditCommand() *cobra.Command {
	return r.rerunCommand(20, (*traces.Tracer).Audit, &cobra.Command{
		Use:     "audit [STEP or GLOB...]",
		Short:   "Trace a sample of tests again, and compare with what is stored",
		Example: "  tq trace audit --sample 50 --seed 7",
	})
}

func (r *request) fileCensusCommand() *cobra.Command {
	return r.rerunCommand(0, (*traces.Tracer).FileCensus, &cobra.Command{
		Use:     "file-census [STEP or GLOB...]",
		Short:   "Run each test with only its recorded files in sight",
		Example: "  tq trace file-census unit",
	})
}

type checker func(*traces.Tracer, context.Context, []*actions.Step, traces.Sample) (*traces.Check, error)

func (r *request) rerunCommand(size int, run checker, cmd *cobra.Command) *cobra.Command {
	var sample traces.Sample
	cmd.Flags().IntVar(&sample.Size, "sample", size, "run `N` of the tests with complete traces; 0 is all")
	cmd.Flags().Uint64Var(&sample.Seed, "seed", 1, "choose the sample by this `NUMBER`")
	cmd.RunE = r.action(true, func(ctx context.Context, names []string) error {
		if sample.Size < 0 {
			return errors.New("--sample must be at least 1, or 0 for all")
		}
		return r.withNeedsMade(ctx, names, func(t *traces.Tracer, steps []*actions.Step) error {
			check, err := run(t, ctx, steps, sample)
			if err != nil {
				return err
			}
			return r.concludeReruns(cmd.Name(), check)
		})
	})
	return cmd
}

// onceShown bounds the once-per-process functions that the text names for one package.
const onceShown = 10

func (r *request) concludeReruns(name string, check *traces.Check) error {
	var differ, unmeasured int
	for _, test := range check.Tests {
		if test.Error != "" {
			unmeasured++
		} else if len(test.Differences) > 0 {
			differ++
		}
	}
	return r.conclude(check, check.Met, unmeasured == 0, func() {
		for _, once := range check.Once {
			names := once.Functions
			if len(names) > onceShown {
				names = append(names[:onceShown:onceShown], fmt.Sprintf("and %d more (--json has all)", len(names)-onceShown))
			}
			line(r.out, "once per process in %s: %s", strings.TrimSuffix(testName(once.TestID), " *"), strings.Join(names, ", "))
		}
		for _, test := range check.Tests {
			if test.Error != "" {
				line(r.out, "ERROR %s: %s", testName(test.TestID), test.Error)
			}
			for _, difference := range test.Differences {
				line(r.out, "FAIL %s: %s", testName(test.TestID), difference)
			}
		}
		line(r.out, "%s: ran %d of %s; %d as traced, %d not, %d in error: %s", name, len(check.Tests), report.Count(check.Complete, "test"),
			len(check.Tests)-differ-unmeasured, differ, unmeasured, verdict(check.Met, unmeasured == 0))
	})
}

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
			return r.withNeedsMade(ctx, names, func(t *traces.Tracer, steps []*actions.Step) error {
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
