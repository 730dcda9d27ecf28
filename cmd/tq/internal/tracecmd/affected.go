package tracecmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/cmd/tq/internal/tracecmd/traces"
)

func (r *request) affectedCommand() *cobra.Command {
	var names []string
	cmd := &cobra.Command{
		Use:   "affected [REF]",
		Short: "List the tests that a change reaches",
		Long: `List the tests whose functions or files differ from their traces, and every test with
no complete trace. With REF, add those that the changes since the merge base reach.

It runs no test, and tq run does not select by it. Where only function bodies changed, it
builds the tests, since code that does not compile breaks them all.`,
		Example: `  tq trace affected
  tq trace affected origin/master --step unit --json`,
		Args: cobra.MaximumNArgs(1),
		RunE: r.action(true, func(ctx context.Context, args []string) error {
			return r.withTracer(ctx, names, func(t *traces.Tracer, steps []*spec.Step) error {
				selection, err := t.Affected(ctx, steps, append(args, "")[0])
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
