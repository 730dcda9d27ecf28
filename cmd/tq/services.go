package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/term"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cmd/tq/internal/exit"
	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor/foreground"
	"github.com/tq/tq/internal/command"
)

// thenServe calls run, which may be a watch. The services that were named start after its first good run, and their end is its end.
func (r *runRequest) thenServe(ctx context.Context, run func(context.Context) error) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	var once sync.Once
	var served chan error
	r.serve = func(root string, services []*spec.NamedService) {
		once.Do(func() {
			served = make(chan error, 1)
			go func() {
				defer stop()
				served <- foreground.Run(ctx, r.foreground(root), services)
			}()
		})
	}
	err := run(running)
	if served == nil {
		return err
	}
	if err = <-served; errors.As(err, new(foreground.Failure)) {
		fmt.Fprintln(os.Stderr, "tq:", report.Label(err.Error()))
		err = exit.Failed
	}
	return exit.OrInterrupted(ctx, err)
}

func (r *runRequest) foreground(root string) foreground.Options {
	out := os.Stdout
	if r.asJSON {
		out = os.Stderr
	}
	o := foreground.Options{Root: root, Environ: command.Environ(), Out: out, Prefix: func(name string) string { return "[" + report.Label(name) + "] " }}
	// They print to a pipe, and would take that for a file.
	if _, set := os.LookupEnv("FORCE_COLOR"); !set && os.Getenv("NO_COLOR") == "" && term.IsTerminal(int(out.Fd())) {
		o.Environ = append(o.Environ, "FORCE_COLOR=1")
	}
	return o
}
