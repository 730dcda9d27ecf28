package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cmd/tq/internal/exit"
	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/internal/command"
)

func shellCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "shell STEP [-- CMD...]",
		Short: "Open a shell in a step's sandbox",
		Long: `Get a step's needs done, and open a shell with the step's files, variables, network
and services. Nothing is stored. With a command after --, run that in its place.`,
		Example: "  tq shell test/api\n  tq shell test/api -- psql -c 'select 1'",
	}
	r := &runRequest{options: cacheFlags(cmd)}
	cmd.Flags().StringVar(&r.options.Mode, "mode", "", "with the variables of a `MODE`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var own []string
		if r.Selection.Names, own = splitAtDash(cmd, args); len(r.Selection.Names) != 1 {
			return errors.New("name one step, as in: tq shell test")
		}
		ctx, stop := exit.Interruptible(cmd.Context())
		defer stop()
		return r.interact(ctx, func(step *spec.Step) ([]string, map[string]string) {
			env := terminalEnv()
			if len(own) > 0 {
				return own, env
			}
			fmt.Fprintf(os.Stderr, "tq: this is the sandbox of %s, whose command is: %s\n", report.Label(step.Name), report.Label(shownCommand(step.Cmd)))
			env["PS1"] = "tq:$TQ_STEP$ "
			// The user's own shell would find none of its settings in the step's empty HOME.
			if command.Find("bash") == nil {
				return []string{"bash", "--norc"}, env
			}
			return []string{"sh"}, env
		})
	}
	return cmd
}

func shownCommand(cmd []string) string {
	if len(cmd) == 3 && cmd[0] == "sh" && cmd[1] == "-ec" {
		return cmd[2]
	}
	return shellescape.QuoteCommand(cmd)
}

func terminalEnv() map[string]string {
	env := map[string]string{}
	for _, name := range []string{"TERM", "COLORTERM", "NO_COLOR"} {
		if value, set := os.LookupEnv(name); set {
			env[name] = value
		}
	}
	return env
}

// interact gets the needs of the one selected step done, and then gives the terminal to a command in its sandbox.
func (r *runRequest) interact(ctx context.Context, command func(*spec.Step) ([]string, map[string]string)) error {
	needs := *r
	needs.Selection.OnlyNeeds = true
	if err := needs.once(ctx); err != nil {
		return err
	}
	options := *r.options
	options.Emit = report.Warnings(os.Stderr, os.Getenv)
	w, err := session.OpenForRun(ctx, options)
	if err != nil {
		return exit.OrInterrupted(ctx, err)
	}
	record, code, err := executor.Interact(ctx, w, r.Selection, command)
	if err = errors.Join(err, w.Close()); err != nil {
		return exit.OrInterrupted(ctx, err)
	}
	for _, line := range report.Remarks(record) {
		fmt.Fprintln(os.Stderr, "tq:", line)
	}
	if code != 0 {
		return exit.Status(code)
	}
	return nil
}
