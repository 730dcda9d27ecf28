package main

import (
	"errors"
	"fmt"
	"os"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/tq/tq/cmd/tq/internal/exit"
	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/session"
)

func bisectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bisect --seed SEED FILE",
		Short: "Find the test files that make another fail in a shuffled run",
		Long: `FILE fails under 'tq run --shuffle=SEED' and passes alone. Run it beside fewer and
fewer of the other files, in that order, until only those that pollute it are left.

Exit status: 0 they were found, 2 they were not, 130 interrupted.`,
		Example: `  tq run unit --shuffle
  tq bisect --seed 48213 test/cart.test.js`,
		Args: cobra.ExactArgs(1),
	}
	options, flags := cacheFlags(cmd), cmd.Flags()
	var search executor.BisectOptions
	flags.StringVar(&options.Shuffle, "seed", "", "the `SEED` that the shuffled run printed")
	flags.StringVar(&search.Suite, "suite", "", "the `SUITE`, if several hold the file")
	flags.StringVar(&options.Mode, "mode", "", "the `MODE` of the shuffled run")
	asJSON := flags.Bool("json", false, "print the finding as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !isSeed(options.Shuffle) {
			return errors.New("--seed must be the number that 'tq run --shuffle' printed")
		}
		ctx, stop := exit.Interruptible(cmd.Context())
		defer stop()
		options.Emit = report.Warnings(os.Stderr, os.Getenv)
		w, err := session.OpenForRun(ctx, *options)
		if err != nil {
			return exit.OrInterrupted(ctx, err)
		}
		defer w.Close()
		search.Victim = args[0]
		search.Report = func(run *journal.Run) []byte { return report.Text(run, w.Project.Root) }
		search.Tried = func(others int, failed bool) {
			fmt.Fprintf(os.Stderr, "beside %s: %s\n", report.Count(others, "other file"), map[bool]string{true: "fails", false: "passes"}[failed])
		}
		found, err := executor.Bisect(ctx, w, search)
		if err = exit.OrInterrupted(ctx, err); err != nil {
			return err
		}
		if *asJSON {
			return report.JSON(os.Stdout, found)
		}
		return report.Lines(os.Stdout, os.Getenv, pollutionLines(found))
	}
	return cmd
}

func pollutionLines(found *executor.Pollution) []string {
	lines := []string{fmt.Sprintf("%s is polluted by %s, found in %s:", found.Victim, report.Count(len(found.Polluters), "file"), report.Count(found.Runs, "run"))}
	for _, file := range found.Polluters {
		lines = append(lines, "  "+file)
	}
	command := shellescape.QuoteCommand(found.Command)
	if found.Dir != "." {
		command = "cd " + shellescape.Quote(found.Dir) + " && " + command
	}
	return append(lines, "again: "+command)
}
