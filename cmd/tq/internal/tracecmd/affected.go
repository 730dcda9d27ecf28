package tracecmd

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor"
	choose "github.com/tq/tq/executor/selection"
	"github.com/tq/tq/executor/traces"
)

func (r *request) affectedCommand() *cobra.Command {
	var names []string
	cmd := &cobra.Command{
		Use:   "affected [REF]",
		Short: "List the tests that a change reaches",
		Long: `List the tests whose functions or files differ from their traces, and every test with
no complete trace. With REF, add those that the changes since the merge base reach.

It runs no test; 'tq run --affected' does. Where only function bodies changed, it
compiles them, since code that does not compile breaks them all.`,
		Example: `  tq trace affected
  tq trace affected origin/master --step unit --json`,
		Args: cobra.MaximumNArgs(1),
		RunE: r.action(true, func(ctx context.Context, args []string) error {
			return r.withTracer(ctx, names, func(t *traces.Tracer, steps []*spec.Step) error {
				ref := append(args, "")[0]
				base, err := t.Since(ctx, ref)
				if err != nil {
					return err
				}
				stale, err := r.staleNeeds(ctx, steps, ref)
				if err != nil {
					return err
				}
				selection, err := t.Affected(ctx, steps, base, stale)
				if err != nil {
					return err
				}
				return r.print(selection, func() { r.printSelection(selection) })
			})
		}),
	}
	cmd.Flags().StringArrayVar(&names, "step", nil, "only the tests of this `STEP` or glob")
	return cmd
}

func (r *request) printSelection(selection *traces.Selection) {
	tests := 0
	for _, affected := range selection.Affected {
		if line(r.out, "%s  (%s)", testName(affected.TestID), affected.Why); affected.Test != "" {
			tests++
		}
	}
	whole := ""
	if n := len(selection.Affected) - tests; n > 0 {
		whole = fmt.Sprintf(", and all the tests of each line with a * (%d)", n)
	}
	line(r.err, "%s affected%s; %d left out", report.Count(tests, "test"), whole, selection.LeftOut)
}

// staleNeeds returns a function that names a need of a step, direct or not, which has no result or which the changes since ref reach.
func (r *request) staleNeeds(ctx context.Context, steps []*spec.Step, ref string) (func(*spec.Step) string, error) {
	stale, needed := map[string]string{}, choose.Selection{Names: needsOf(steps)}
	staleNeed := func(step *spec.Step) (name string) {
		for _, need := range step.Needs {
			name = cmp.Or(name, stale[need.Name])
		}
		return name
	}
	if len(needed.Names) == 0 {
		return staleNeed, nil
	}
	if ref != "" {
		reached, err := choose.Select(ctx, r.session, choose.Selection{Names: needed.Names, Changed: true, ChangedRef: ref})
		if err != nil {
			return nil, err
		}
		for _, step := range reached {
			stale[step.Name] = step.Name
		}
	}
	forecasts, _, err := executor.Preview(ctx, r.session, needed, false)
	for _, f := range forecasts {
		if !f.Cached || len(f.After) > 0 {
			stale[f.Step] = f.Step
		}
	}
	return staleNeed, err
}
