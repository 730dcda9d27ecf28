package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/tq/tq/cmd/tq/internal/cascmd"
	"github.com/tq/tq/cmd/tq/internal/initcmd"
	"github.com/tq/tq/cmd/tq/internal/mancmd"
	"github.com/tq/tq/cmd/tq/internal/reportcmd"
	"github.com/tq/tq/cmd/tq/internal/servecmd"
	"github.com/tq/tq/cmd/tq/internal/timingscmd"
	"github.com/tq/tq/cmd/tq/internal/tracecmd"
)

func rootCommand() *cobra.Command {
	var dir string
	root := &cobra.Command{
		Use:           "tq",
		Short:         "Run a project's build and test steps, and skip the ones already done",
		Example:       "  tq init        # write a first WORKSPACE\n  tq run         # run what is not done yet\n  tq why test    # say why a step would run",
		Version:       ownVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(*cobra.Command, []string) error {
			if dir == "" {
				return nil
			}
			if err := os.Chdir(dir); err != nil {
				return fmt.Errorf("-C: %w", err)
			}
			return nil
		},
	}
	root.PersistentFlags().StringVarP(&dir, "directory", "C", "", "start in `DIR`")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	root.AddCommand(completeFromProject(runCommand()), completeFromProject(whyCommand()), completeFromProject(listCommand()))
	root.AddCommand(completeFromProject(shellCommand()), execCommand(), doctorCommand(), versionCommand())
	root.AddCommand(cascmd.Command(), cascmd.LogCommand())
	root.AddCommand(bisectCommand(), sharedCommand())
	root.AddCommand(initcmd.Command(ownVersion))
	root.AddCommand(mancmd.Command())
	root.AddCommand(reportcmd.Command())
	root.AddCommand(servecmd.Command())
	root.AddCommand(timingscmd.Command())
	root.AddCommand(tracecmd.Command())
	return root
}
