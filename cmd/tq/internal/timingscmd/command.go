// Package timingscmd is tq timings, which measures the phases inside a command.
// It needs no WORKSPACE, and never changes the verdict of what it times.
package timingscmd

import "github.com/spf13/cobra"

// Command returns tq timings.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "timings",
		Short: "Time the phases inside a command, and sum them up",
		Example: `  export TQ_TIMINGS=1 TQ_TIMINGS_FILE=/tmp/timings/t TQ_TIMINGS_RUN_ID=first
  tq timings run --phase suite -- make test
  tq timings summarize --jsonl /tmp/timings --require-phase suite`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(runCommand(), summarizeCommand())
	return cmd
}
