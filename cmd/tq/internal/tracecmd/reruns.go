package tracecmd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor/traces"
)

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

type checker func(*traces.Tracer, context.Context, []*spec.Step, traces.Sample) (*traces.Check, error)

func (r *request) rerunCommand(size int, run checker, cmd *cobra.Command) *cobra.Command {
	var sample traces.Sample
	cmd.Flags().IntVar(&sample.Size, "sample", size, "run `N` of the tests with complete traces; 0 is all")
	cmd.Flags().Uint64Var(&sample.Seed, "seed", 1, "choose the sample by this `NUMBER`")
	cmd.RunE = r.action(true, func(ctx context.Context, names []string) error {
		if sample.Size < 0 {
			return errors.New("--sample must be at least 1, or 0 for all")
		}
		return r.withNeedsMade(ctx, names, func(t *traces.Tracer, steps []*spec.Step) error {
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
