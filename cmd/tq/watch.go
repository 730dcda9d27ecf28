package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/tq/tq/cmd/tq/internal/exit"
	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor/selection"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/executor/watch"
)

// keepWatching is tq run --watch. Only a signal ends it.
func (r *runRequest) keepWatching(ctx context.Context) error {
	if r.dryRun || r.options.UpdateExpectations {
		return errors.New("--watch cannot go with --dry-run or --update-expectations; take one out")
	}
	var out io.Writer = os.Stdout
	if r.asJSON {
		out = os.Stderr
	}
	options := *r.options
	options.Emit = report.Warnings(os.Stderr, os.Getenv)
	err := watch.Watch(ctx, watch.Options{
		Session: options, Selection: r.Selection,
		Say: func(text string) { fmt.Fprintln(out, "watch:", report.Label(text)) },
		Run: func(ctx context.Context, options session.Options, selected selection.Selection) {
			one := *r
			one.options, one.Selection = &options, selected
			err := one.once(ctx)
			if _, said := errors.AsType[exit.Status](err); err != nil && !said {
				fmt.Fprintln(os.Stderr, "tq:", err)
			}
		},
	})
	return exit.OrInterrupted(ctx, err)
}
