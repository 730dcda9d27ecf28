package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/tq/tq/cmd/tq/internal/report"
)

// dryRun is tq run --dry-run.
func dryRun(ctx context.Context, r *runRequest) error {
	w, forecasts, leftOut, err := preview(ctx, *r.options, r.Selection, r.Rerun)
	if err != nil {
		return err
	}
	if r.asJSON {
		return report.JSON(os.Stdout, map[string]any{"policy": w.Policy.Row, "steps": forecasts, "left_out": leftOut})
	}
	lines := []string{"tq: " + report.Label(w.Policy.Row) + "; dry run"}
	var would, may, cached int
	for _, f := range forecasts {
		switch name := report.Label(f.Step); {
		case !f.Cached:
			would++
			lines = append(lines, fmt.Sprintf("would run %s (%s)", name, report.Label(w.Options.Words.Miss(f.Explanation))))
		case len(f.After) > 0:
			may++
			lines = append(lines, fmt.Sprintf("may run %s (if the outputs of %s change)", name, report.Label(strings.Join(f.After, ", "))))
		default:
			if cached++; r.verbose {
				lines = append(lines, "CACHED "+name)
			}
		}
	}
	lines = append(lines, fmt.Sprintf("steps: %d would run, %d may run, %d CACHED; %d left out", would, may, cached, leftOut))
	return report.Lines(os.Stdout, os.Getenv, lines)
}
