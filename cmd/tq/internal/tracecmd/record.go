package tracecmd

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cmd/tq/internal/exit"
	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor/traces"
	"github.com/tq/tq/executor/traces/recording"
)

func (r *request) recordCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "record [STEP or GLOB...]",
		Short: "Store what each test touches",
		Long: `Trace each test of the steps, and store the traces but no result. What the
steps need is made first. A step that cannot be traced is recorded as refused, and runs as usual.

Exit status: 0 all well, 1 a test or a step failed, 2 tq could not do what was asked.`,
		Example: `  tq trace record
  tq trace record 'unit/*' -j 4`,
		RunE: r.action(false, r.record),
	}
}

func (r *request) record(ctx context.Context, names []string) error {
	made, err := r.makeNeeds(ctx, names)
	if err != nil {
		return err
	}
	failed := false
	for _, record := range made {
		failed = failed || record.Status.Failed()
	}
	var counts []recording.StepCensus
	count := func(traced *recording.Recording) {
		if counts = append(counts, traced.Census()); !r.json {
			r.printStep(counts[len(counts)-1])
		}
	}
	var refused []*recording.Recording
	var toRun []string
	err = r.withTracer(ctx, names, func(t *traces.Tracer, steps []*spec.Step) error {
		for _, step := range steps {
			if i := slices.IndexFunc(step.Needs, func(need *spec.Step) bool { return unmade(made[need.Name]) }); i >= 0 {
				refused = append(refused, traces.Refuse(step, fmt.Sprintf("it needs %s, which did not pass", step.Needs[i].Name)))
				continue
			}
			traced, err := t.Record(ctx, step)
			if err != nil {
				return err
			}
			if traced.Refused != "" {
				if refused = append(refused, traced); made[step.Name] == nil {
					toRun = append(toRun, step.Name)
				}
			} else if count(traced); !step.Flaky && traced.Census().Failed > 0 {
				failed = true
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	ran, err := r.runAsUsual(ctx, toRun)
	if err != nil {
		return err
	}
	for name, record := range ran {
		made[name], failed = record, failed || record.Status.Failed()
	}
	for _, traced := range refused {
		// A run that failed may have stopped before most of its tests.
		if record := made[traced.Step]; traced.Untraced == nil && !unmade(record) && record.Tests != nil {
			traced.Untraced = new(record.Tests.Total())
		}
		count(traced)
		if err := r.store.Save(traced); err != nil {
			return err
		}
	}
	if err := r.print(map[string]any{"steps": counts}, func() {}); err != nil || !failed {
		return err
	}
	return exit.Failed
}

func (r *request) printStep(c recording.StepCensus) {
	switch {
	case c.Tests == nil:
		line(r.out, "%s: %s", c.Step, c.Untraced)
	case c.Untraced != "":
		line(r.out, "%s: 0 of %s traced; %s", c.Step, report.Count(*c.Tests, "test"), c.Untraced)
	case c.Skipped > 0:
		line(r.out, "%s: %d of %s complete, %d skipped", c.Step, c.Complete, report.Count(*c.Tests, "trace"), c.Skipped)
	default:
		line(r.out, "%s: %d of %s complete", c.Step, c.Complete, report.Count(*c.Tests, "trace"))
	}
	for _, test := range c.Incomplete {
		for _, reason := range test.Reasons {
			line(r.out, "  %s: %s", testName(test.TestID), reason)
		}
	}
}
