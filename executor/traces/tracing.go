package traces

import (
	"context"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/internal/runner"
	"github.com/tq/tq/executor/internal/verdict"
	"github.com/tq/tq/executor/traces/internal/subject"
	"github.com/tq/tq/executor/traces/recording"
)

// A Tracing goes with one run of a step's own job.
type Tracing struct {
	// Extras make the step's command trace itself, where it can.
	Extras runner.Extras

	tracer *Tracer
	target *target
	hooked bool
	own    *subject.Run
}

// Begin readies the tracing of a step that is about to run. Its error says why there can be none.
func (t *Tracer) Begin(ctx context.Context, step *spec.Step) (*Tracing, error) {
	target, err := t.target(ctx, step)
	if err != nil {
		return nil, err
	}
	tracing := &Tracing{tracer: t, target: target}
	command, err := target.runner.Tracing()
	if tracing.hooked = command != nil; tracing.hooked && err == nil {
		tracing.Extras, err = t.commands.Extras(command.Args, command.Env)
	}
	return tracing, err
}

// Ended takes what an attempt has read.
func (t *Tracing) Ended(ctx context.Context, attempt *runner.Attempt, v verdict.Verdict) {
	if t.hooked {
		t.own = &subject.Run{Result: t.tracer.commands.ResultOf(ctx, attempt, v)}
	}
}

// Record traces whatever the step's own run has not. After several attempts, the hook's logs are
// of several runs, so the command runs once more.
func (t *Tracing) Record(ctx context.Context, attempts int) (*recording.Recording, error) {
	if t.hooked && (t.own == nil || attempts != 1) {
		return t.target.runAndRecord(ctx)
	}
	return t.target.record(ctx, t.own)
}

// Keep stores a recording from Record.
func (t *Tracing) Keep(ctx context.Context, r *recording.Recording) error {
	return t.tracer.keep(ctx, t.target, r)
}

// Cost returns that of the commands that Record ran.
func (t *Tracing) Cost() Cost { return t.target.Cost() }
