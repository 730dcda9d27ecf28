package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tq/tq/cmd/tq/internal/exit"
	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/command"
	"github.com/tq/tq/internal/hostpath"
)

func execCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec [flags] -- CMD [ARG...]",
		Short: "Cache one command, with no WORKSPACE",
		Long: `Run a command in the sandbox, or replay it if it has passed on the same inputs.
What it reads is observed, and what it changes in the git work tree (else in this
folder) is its output. Its standard output, standard error and exit status are passed on.

A tree that is as it left it counts as done, so it must be one that a second run would not change.
Its environment is fixed, and its standard input is empty. Inside a step, which is
observed already, the command just runs.`,
		Example: `  tq exec -- npm test
  tq exec --pass-env 'CFLAGS' -- cc -c main.c
  tq exec --network --ttl 1h -- go mod download`,
	}
	options := cacheFlags(cmd)
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	verbose := flags.BoolP("verbose", "v", false, "say on standard error whether it ran, and why")
	arguments := stepFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("name a command, as in 'tq exec -- make test'")
		}
		if os.Getenv("TQ_STEP") != "" {
			return command.Become(args)
		}
		if inputWaits() {
			return errors.New("tq exec gives its command no standard input; name a file, as in: tq exec -- sh -c 'CMD < FILE'")
		}
		root, dir, err := executor.ExecRoot(".")
		if err != nil {
			return err
		}
		step := executor.ExecStep(dir, args)
		if err := arguments(step); err != nil {
			return err
		}
		ctx, stop := exit.Interruptible(cmd.Context())
		defer stop()
		options.Dir, options.Emit = root, report.Warnings(os.Stderr, os.Getenv)
		record, code, err := executor.Exec(ctx, *options, step, os.Stdout, os.Stderr)
		if record != nil {
			tellOfExec(record, root, code, *verbose)
		}
		if err == nil && record.Status.Failed() {
			err = exit.Status(cmp.Or(code, int(exit.Failed)))
		}
		return exit.OrInterrupted(ctx, err)
	}
	return cmd
}

// inputWaits reports whether someone has sent bytes that the command would silently not get.
func inputWaits() bool {
	info, err := os.Stdin.Stat()
	if err != nil || info.Mode()&os.ModeNamedPipe == 0 {
		return err == nil && info.Mode().IsRegular() && info.Size() > 0
	}
	return command.PipeHoldsData(os.Stdin)
}

func tellOfExec(record *journal.Step, root string, code int, verbose bool) {
	var lines []string
	if verbose || record.Status.Failed() && (code == 0 || record.Status == journal.Stuck) {
		lines = append(lines, strings.TrimSpace(string(record.Status)+" "+cmp.Or(record.Failure, record.Cause)))
	}
	for _, hint := range record.Hints {
		lines = append(lines, "hint: "+hint+" (see tq exec --help for the flag)")
	}
	lines = append(lines, record.Notes...)
	if record.Kept != "" {
		lines = append(lines, "what it wrote is kept in "+hostpath.Join(root, record.Kept))
	}
	if n := len(record.Displaced); n > 0 {
		lines = append(lines, fmt.Sprintf("kept the old bytes of %s that it replaced or removed, as in %s", report.Count(n, "file"), hostpath.Join(root, record.Displaced[0])))
	}
	for _, line := range lines {
		fmt.Fprintln(os.Stderr, "tq:", report.Label(line))
	}
}
