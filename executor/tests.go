package executor

import (
	"context"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/executor/internal/job"
	"github.com/tq/tq/executor/internal/redact"
	"github.com/tq/tq/executor/internal/runner"
	"github.com/tq/tq/executor/internal/verdict"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/traces"
	"github.com/tq/tq/executor/traces/recording"
	"github.com/tq/tq/internal/cause"
)

// usesTraces reports whether a step runs its tests in the plain way that traces describe.
func (r *stepper) usesTraces(t *task) bool {
	step := t.step
	special := r.options.runChosen != nil || r.options.Repeat > 1 || r.session.Options.UpdateExpectations || step.Chunk != nil && step.Chunk.Seed != ""
	return !special && step.Invocation.Words() == nil && traces.Knows(step)
}

// mustTrace reports whether a step runs for its traces, even if it has a result.
func (r *stepper) mustTrace(t *task) bool { return r.options.Trace && r.usesTraces(t) }

// mayRunPart is false for a watch, which must learn all that a step reads, and for a run that takes nothing, as on master.
func (r *stepper) mayRunPart(t *task) bool {
	s := r.session
	return (r.options.Affected || s.Mode.Affected) && len(s.Policy.Take) > 0 && s.Options.Listener == nil && !r.mustRerun(t)
}

// runTests runs the job of a step that usesTraces: traced, in part or as usual.
func (r *stepper) runTests(ctx context.Context, t *task, j *job.Job, policy verdict.Policy) verdict.State {
	switch {
	case r.options.Trace:
		return r.runTraced(ctx, t, j, policy)
	case r.mayRunPart(t):
		return r.runPart(ctx, t, j, policy)
	}
	state := j.Run(ctx, policy)
	r.afterFailure(ctx, t, state.Verdict, nil)
	return state
}

func (r *stepper) runPart(ctx context.Context, t *task, j *job.Job, policy verdict.Policy) verdict.State {
	done := r.env.TakeTurn(t.action)
	part := r.tracer.Part(ctx, t.step)
	done()
	t.record.Affected = part.Report
	var among []string
	switch {
	case part.IsWhole():
	case part.Extras == nil:
		t.record.Status = journal.Pass
		t.action.SetNotStored(cause.SomeTestsRan.Of())
		return verdict.State{Verdict: verdict.Verdict{Status: journal.Pass, Usable: true}}
	default:
		j.Extras = j.Extras.With(*part.Extras)
		policy = verdict.Policy{Rules: policy.Rules, Limit: policy.Limit, NotStored: cause.SomeTestsRan.Of()}
		policy.Rules.LeftOut = part.LeftOut
		defer part.Ran()
		for _, chosen := range part.Report.Chosen {
			among = append(among, chosen.Test)
		}
	}
	state := j.Run(ctx, policy)
	if state.Verdict.Status.Failed() {
		r.tracer.NoteFailure(t.step, state.Verdict.Failures(), among)
	}
	return state
}

func (r *stepper) runTraced(ctx context.Context, t *task, j *job.Job, policy verdict.Policy) verdict.State {
	tracing, err := r.tracer.Begin(ctx, t.step)
	if err == nil {
		j.Extras = j.Extras.With(tracing.Extras)
		j.OnVerdict = func(a *runner.Attempt, v verdict.Verdict) { tracing.Ended(ctx, a, v) }
	}
	state := j.Run(ctx, policy)
	if ctx.Err() != nil || state.Requeue {
		return state
	}
	var made *recording.Recording
	if err == nil {
		done := r.env.TakeTurn(t.action)
		made, err = tracing.Record(ctx, t.record.Attempts)
		done()
		t.record.CPU += tracing.Cost().CPU
	}
	r.afterFailure(ctx, t, state.Verdict, made.Failed())
	if err == nil {
		err = tracing.Keep(ctx, made)
	}
	if err == nil {
		census := made.Census()
		t.record.Traced = &journal.Traced{Tests: census.Traced, Complete: census.Complete}
	} else if ctx.Err() == nil {
		t.record.Notes = append(t.record.Notes, "not traced: "+redact.Replacer(t.action.Secrets()).Replace(err.Error()))
	}
	return state
}

// afterFailure remembers which tests of a whole run failed. On master it also holds that against the last traces.
func (r *stepper) afterFailure(ctx context.Context, t *task, v verdict.Verdict, traced []string) {
	if !v.Status.Failed() {
		return
	}
	r.tracer.NoteFailure(t.step, v.Failures(), traced)
	if r.session.Policy.Write != scope.Trusted || v.Status != journal.Fail || v.Killed || v.OverBudget || ctx.Err() != nil {
		return
	}
	defer r.env.TakeTurn(t.action)()
	if missed := r.tracer.CheckFailure(ctx, t.step, v.Failures(), traced); missed != "" {
		t.record.Notes = append(t.record.Notes, "--affected would have left out "+missed+", so the last traces are withdrawn: a test is flaky, or depends on something that its trace lacks")
	}
}

// setHistory notes how a step that left no result went. A part says nothing of how long the whole takes.
func (r *stepper) setHistory(t *task, v verdict.Verdict) {
	history := actions.History{Duration: v.Wall, Failed: t.record.Status.Failed()}
	if a := t.record.Affected; a != nil && len(a.NotReached) > 0 {
		history.Duration = r.session.Checkout.History(t.step.Title()).Duration
	}
	r.session.Checkout.SetHistory(t.step.Title(), history)
}
