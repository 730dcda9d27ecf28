package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/cmd/tq/internal/exit"
	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/selection"
	"github.com/tq/tq/executor/session"
)

func whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why STEP...",
		Short: "Say why a step would run, or ran",
		Long: `Compare a step with the nearest result, here or in CI, and name each file,
variable and tool that differs. Nothing runs, and nothing is recorded.`,
		Example: "  tq why unit/parser\n  tq why test --from pr/12 --json",
	}
	options := cacheFlags(cmd)
	remoteExecFlag(cmd, options)
	cmd.Flags().StringVar(&options.Mode, "mode", "", "with the variables of a `MODE`")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("name a step, as in 'tq why test'; 'tq run --dry-run' speaks of them all")
		}
		ctx, stop := exit.Interruptible(cmd.Context())
		defer stop()
		w, forecasts, _, err := preview(ctx, *options, selection.Selection{Names: args}, false)
		if err != nil {
			return err
		}
		forecasts = slices.DeleteFunc(forecasts, func(f *executor.Forecast) bool { return !f.Chosen })
		if *asJSON {
			return report.JSON(os.Stdout, forecasts)
		}
		last, _ := journal.Read(w.Project.Root, "") // there may be none
		var lines []string
		for _, f := range forecasts {
			lines = append(lines, explanation(f, last)...)
		}
		return report.Lines(os.Stdout, os.Getenv, lines)
	}
	return cmd
}

func preview(ctx context.Context, options session.Options, s selection.Selection, rerun bool) (*session.Session, []*executor.Forecast, int, error) {
	options.Emit = report.Warnings(os.Stderr, os.Getenv)
	w, err := session.Open(options)
	if err != nil {
		return nil, nil, 0, err
	}
	defer w.Close()
	forecasts, leftOut, err := executor.Preview(ctx, w, s, rerun)
	return w, forecasts, leftOut, exit.OrInterrupted(ctx, err)
}

func explanation(f *executor.Forecast, last *journal.Run) []string {
	name := report.Label(f.Step)
	lines := []string{name + " would run"}
	if f.Cached {
		lines[0] = name + " is CACHED: " + describeOrigin(f.Nearest)
	} else if f.Why != "" {
		lines[0] += ": " + report.Label(f.Why)
	}
	if len(f.Differences) > 0 {
		heading := "  it differs from the nearest result"
		if f.Nearest != nil {
			heading += " (" + describeOrigin(f.Nearest) + ")"
		}
		lines = append(lines, heading+":")
	}
	for _, d := range f.Differences {
		line := fmt.Sprintf("    %-8s %s %s", d.Change, d.What, report.Label(d.Name))
		if d.Change == "changed" || d.What == "variable" {
			line += report.Label(fmt.Sprintf(": was %.200s, is %.200s", d.Was, d.Now))
		}
		lines = append(lines, line)
	}
	if len(f.After) > 0 {
		lines = append(lines, "  "+report.Label(strings.Join(f.After, ", "))+" would run first, and new outputs there would run this too")
	}
	lines = append(lines, affectedOf(f.Affected)...)
	if f.Cached && last != nil {
		for _, step := range last.Steps {
			if step.Name == f.Step && report.Ran(step) {
				lines = append(lines, "  it ran in the last run: "+report.Label(step.Cause))
				lines = append(lines, reuseOf(step.Reuse)...)
			}
		}
	}
	return lines
}

func affectedOf(a *journal.Affected) []string {
	if a == nil {
		return nil
	}
	lines := []string{"  with --affected: " + report.Label(report.Affected(a))}
	for _, chosen := range a.Chosen {
		lines = append(lines, "    "+report.Label(chosen.Test+": "+chosen.Why))
	}
	return lines
}

func reuseOf(r *journal.Reuse) (lines []string) {
	if r == nil {
		return nil
	}
	lines = []string{fmt.Sprintf("  it reused %d of %s", r.Reused, report.Count(r.Total, "compilation"))}
	for _, miss := range r.Misses {
		lines = append(lines, "    "+report.Label(miss))
	}
	if more := r.Total - r.Reused - len(r.Misses); more > 0 {
		lines = append(lines, fmt.Sprintf("    and %d more", more))
	}
	return lines
}

func describeOrigin(o *actions.Origin) string {
	text := fmt.Sprintf("key %.12s, made %s ago in %s", o.Key.Hex(), report.Duration(max(time.Since(o.Made), 0)), o.Scope)
	if o.Commit != "" {
		text += fmt.Sprintf(" at commit %.12s", o.Commit)
	}
	return report.Label(text)
}
