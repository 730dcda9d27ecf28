package tracecmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor/traces"
	"github.com/tq/tq/executor/traces/recording"
)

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
			census, err := r.store.Census(steps, traces.HoldsTests, percent)
			if err != nil {
				return err
			}
			return r.conclude(census, census.Met, true, func() { r.printCensus(census, percent) })
		}),
	}
	cmd.Flags().Float64Var(&percent, "min", 95, "the `PERCENT` of tests that must be complete")
	return cmd
}

func (r *request) printCensus(census *recording.Census, percent float64) {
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
