package tracecmd

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cmd/tq/internal/exit"
	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/cmd/tq/internal/tracecmd/traces"
)

func (r *request) recordCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "record [STEP or GLOB...]",
		Short: "Run each test alone, and store what it touches",
		Long: `Run each test of the steps in a process of its own, and store its trace. What the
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
	keys, failed := map[string]string{}, false
	for name, record := range made {
		keys[name], failed = record.Key, failed || record.Status.Failed()
	}
	var counts []traces.StepCensus
	keep := func(recording *traces.Recording) error {
		if counts = append(counts, recording.Census()); !r.json {
			r.printStep(counts[len(counts)-1])
		}
		return r.store.Save(recording)
	}
	var refused []*traces.Recording
	var toRun []string
	err = r.withTracer(ctx, names, func(t *traces.Tracer, steps []*spec.Step) error {
		for _, step := range steps {
			if i := slices.IndexFunc(step.Needs, func(need *spec.Step) bool { return unmade(made[need.Name]) }); i >= 0 {
				refused = append(refused, traces.Refuse(step, fmt.Sprintf("it needs %s, which did not pass", step.Needs[i].Name)))
				continue
			}
			recording, err := t.Record(ctx, step, keys)
			if err != nil {
				return err
			}
			if recording.Refused != "" {
				if refused = append(refused, recording); made[step.Name] == nil {
					toRun = append(toRun, step.Name)
				}
			} else if err := keep(recording); err != nil {
				return err
			} else if !step.Flaky && recording.Census().Failed > 0 {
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
	for _, recording := range refused {
		// A run that failed may have stopped before most of its tests.
		if record := made[recording.Step]; recording.Untraced == nil && !unmade(record) && record.Tests != nil {
			recording.Untraced = new(record.Tests.Total())
		}
		if err := keep(recording); err != nil {
			return err
		}
	}
	if err := r.print(map[string]any{"steps": counts}, func() {}); err != nil || !failed {
		return err
	}
	return exit.Failed
}

func (r *request) printStep(c traces.StepCensus) {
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
