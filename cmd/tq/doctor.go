package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/tq/tq/cmd/tq/internal/exit"
	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say what this machine can isolate, observe and reach",
		Long: `Try the sandbox, the store, the remote and the tools, and give the remedy for
what does not work. tq runs with any of them missing, so the exit status is 0.
It writes a few bytes to the remote, where the credentials allow that.`,
		Example: "  tq doctor\n  tq doctor --remote grpcs://cache.example.com --json",
		Args:    cobra.NoArgs,
	}
	options := cacheFlags(cmd)
	remoteExecFlag(cmd, options)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := exit.Interruptible(cmd.Context())
		defer stop()
		findings, err := executor.Examine(ctx, *options)
		if err = exit.OrInterrupted(ctx, err); err != nil {
			return err
		}
		if *asJSON {
			return report.JSON(os.Stdout, findings)
		}
		var lines []string
		for _, f := range findings {
			verdict := map[bool]string{true: "ok", false: "NO"}[f.OK]
			lines = append(lines, fmt.Sprintf("%s  %-13s %s", verdict, report.Label(f.Name), report.Label(f.Detail)))
			if f.Remedy != "" {
				lines = append(lines, fmt.Sprintf("    %-13s %s", "remedy", report.Label(f.Remedy)))
			}
		}
		return report.Lines(os.Stdout, os.Getenv, lines)
	}
	return cmd
}
