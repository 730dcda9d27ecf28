package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tq/tq/cmd/tq/internal/exit"
	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/session"
)

func sharedCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "shared SUITE",
		Short: "Propose the files of a suite that can share a process",
		Long: `Leave out the files whose text has a sign of shared state, run the rest together under
the suite's shared_cmd in several orders, and drop those that pollute others. The list
goes to standard output, and what it would save to standard error.

With --check nothing runs. Exit status: 0 all well, 1 a listed file has a sign, 2 trouble.`,
		Example: `  tq shared unit > test/shared.txt
  tq shared unit --check`,
		Args: cobra.ExactArgs(1),
	}
	options, flags := cacheFlags(cmd), cmd.Flags()
	var search executor.ShareOptions
	flags.IntVar(&search.Orders, "orders", 5, "try `N` orders")
	flags.Uint64Var(&search.Seed, "seed", 1, "the `SEED` of the first order")
	flags.StringVar(&options.Mode, "mode", "", "with the variables of a `MODE`")
	check := flags.Bool("check", false, "fail if a file in the suite's shared list has a sign")
	asJSON := flags.Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options.Emit, search.Suite = report.Warnings(os.Stderr, os.Getenv), args[0]
		if *check {
			return checkShared(*options, search.Suite, *asJSON)
		}
		if search.Orders < 1 {
			return errors.New("--orders must be at least 1")
		}
		ctx, stop := exit.Interruptible(cmd.Context())
		defer stop()
		return exit.OrInterrupted(ctx, proposeShared(ctx, *options, search, *asJSON))
	}
	return cmd
}

func checkShared(options session.Options, suite string, asJSON bool) error {
	w, err := session.Open(options)
	if err != nil {
		return err
	}
	defer w.Close()
	found, err := executor.CheckShared(w, suite)
	if err != nil {
		return err
	}
	lines := []string{fmt.Sprintf("%s in the shared list with a sign", report.Count(len(found), "file"))}
	for _, x := range found {
		lines = append(lines, report.Label("  "+x.File+": "+x.Why+"; take it out of the list"))
	}
	if asJSON {
		err = report.JSON(os.Stdout, map[string]any{"suite": suite, "excluded": append([]executor.Exclusion{}, found...)})
	} else {
		err = report.Lines(os.Stdout, os.Getenv, lines)
	}
	if err == nil && len(found) > 0 {
		return exit.Failed
	}
	return err
}

func proposeShared(ctx context.Context, options session.Options, search executor.ShareOptions, asJSON bool) error {
	w, err := session.OpenForRun(ctx, options)
	if err != nil {
		return err
	}
	defer w.Close()
	search.Report = func(run *journal.Run) []byte { return report.Text(run, w.Project.Root) }
	search.Tried = func(files int, failed bool) {
		fmt.Fprintf(os.Stderr, "%s: %s\n", report.Count(files, "file"), map[bool]string{true: "failed", false: "passed"}[failed])
	}
	p, err := executor.ProposeShared(ctx, w, search)
	if err != nil {
		return err
	}
	if asJSON {
		return report.JSON(os.Stdout, p)
	}
	var list strings.Builder
	for _, x := range p.Excluded {
		fmt.Fprintln(&list, "# not", report.Label(x.File+": "+x.Why))
	}
	for _, file := range p.Shared {
		if strings.HasPrefix(file, "#") {
			file = "./" + file
		}
		fmt.Fprintln(&list, file)
	}
	_, err = os.Stdout.WriteString(list.String())
	fmt.Fprintf(os.Stderr, "%d of %s can share a process. They take %s of CPU together and %s apart, so the list would save %s\n",
		len(p.Shared), report.Count(len(p.Shared)+len(p.Excluded), "file"), report.Duration(p.Together), report.Duration(p.Apart), report.Duration(max(p.Apart-p.Together, 0)))
	return err
}
