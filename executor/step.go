package executor

import (
	"context"
	"fmt"
	"maps"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/internal/host"
	"github.com/tq/tq/executor/internal/job"
	"github.com/tq/tq/executor/internal/runner"
	"github.com/tq/tq/executor/internal/suites"
	"github.com/tq/tq/executor/internal/verdict"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/selection"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/executor/traces"
	"github.com/tq/tq/internal/hostpath"
)

// A task is one step's way through a run.
type task struct {
	index    int
	step     *spec.Step
	action   *actions.Action
	record   journal.Step
	usable   bool  // what needs it may go on
	fatal    error // keeps every step from running
	requeued bool  // no worker could run it
}

// A stepper does the work of single steps, whenever the scheduler says so.
type stepper struct {
	session      *session.Session
	options      RunOptions
	choice       *selection.Choice
	cache        *actions.Cache
	env          *job.Env
	writer       *journal.Writer
	findings     suites.Findings
	tracer       *traces.Tracer
	sandboxReady func() error
	unwanted     map[*spec.Step]bool // the steps whose hits need not be delivered
}

func newRecord(step *spec.Step) journal.Step {
	record := journal.Step{Name: step.Name, Invocation: step.Invocation.Words()}
	for _, need := range step.Needs {
		record.Needs = append(record.Needs, need.Name)
	}
	return record
}

func newStepper(ctx context.Context, s *session.Session, cache *actions.Cache, choice *selection.Choice, options RunOptions) *stepper {
	return &stepper{
		session: s, options: options, choice: choice, cache: cache, env: job.NewEnv(ctx, s, cache), tracer: traces.New(s, cache, 1),
		sandboxReady: sync.OnceValue(func() error {
			pool, err := s.Machine.Sandbox()
			if err != nil {
				return err
			}
			go host.Calibrate(s.Options.Getenv)
			go pool.Abilities()
			cache.Warm() // while the helper starts
			return s.Machine.Ready(s.Events.Warn)
		}),
	}
}

func (r *stepper) mustRerun(t *task) bool {
	return r.options.Rerun && r.choice.Chosen[t.step] || r.mustTrace(t)
}

// fastLookup ends a task whose result is known without reading a file.
func (r *stepper) fastLookup(ctx context.Context, t *task) bool {
	result := actions.FastLookup(t.action)
	if result != nil {
		job.MarkCached(&t.record, result)
		r.took(ctx, t)
	}
	return result != nil
}

// lookup ends a task that has a result, and else gives it a cause.
func (r *stepper) lookup(ctx context.Context, t *task) {
	if actions.SourcesChanged(t.action) {
		r.session.Machine.Warm() // it will most likely run
	}
	switch {
	case r.mustRerun(t):
	case r.unwanted[t.step]:
		t.usable = job.TakeWithoutOutputs(ctx, r.env, t.action, &t.record)
	case job.Take(ctx, r.env, t.action, &t.record, nil):
		r.took(ctx, t)
	}
}

func (r *stepper) took(ctx context.Context, t *task) {
	t.usable = true
	if listener := r.session.Options.Listener; listener != nil {
		listener.Took(ctx, t.action, r.cache.Rewritten())
	}
}

// execute runs a step until it has a verdict.
func (r *stepper) execute(ctx context.Context, t *task) {
	s, step := &t.record, t.step
	s.Remote = t.action.OnWorker
	if s.Remote {
		if r.options.Profile || r.options.Timings {
			r.session.Events.Warn("steps on workers give no profile and no timings; add --remote-exec=off to have them")
		}
		t.requeued = !r.env.Worker.Available(ctx)
	} else {
		if why := step.NeedsThisMachine(); why != "" && r.env.Worker != nil {
			s.Notes = append(s.Notes, "ran here, for its "+why)
		}
		t.fatal = r.sandboxReady()
	}
	if t.requeued || t.fatal != nil {
		return
	}
	j, err := r.newJob(t)
	if err != nil {
		s.Status, s.Failure = journal.Fail, fmt.Sprintf("its log cannot be written: %v", err)
		return
	}
	defer j.Log.Stdout.Close()
	policy := verdict.Policy{Rules: verdict.Rules{Step: step, TimeScale: r.options.TimeoutScale}, Limit: verdict.Scaled(step.Timeout, r.options.TimeoutScale)}
	if r.options.runChosen != nil && r.choice.Chosen[step] {
		r.options.runChosen(ctx, j, policy)
		return
	}
	var state verdict.State
	if policy = r.withMoreAttempts(policy); r.usesTraces(t) {
		state = r.runTests(ctx, t, j, policy)
	} else {
		state = j.Run(ctx, policy)
	}
	t.usable, t.requeued = state.Verdict.Usable, state.Requeue
	if t.requeued {
		return
	}
	for _, found := range state.Findings {
		r.findings.Add(found.File, step, found.Ended)
	}
	if step.Chunk != nil && step.Chunk.Seed != "" {
		suggestBisect(s, step.Chunk, state.Verdict.Failures())
	}
	if s.Status != journal.NotRun && (s.Status != journal.Pass || s.Key == "") {
		r.setHistory(t, state.Verdict)
	}
}

// A chunk's first limit is a multiple of its last time, but never very short.
const (
	historyFactor = 4
	shortestLimit = 2 * time.Second
)

// withMoreAttempts adds to a policy what the run's flags and mode ask for.
func (r *stepper) withMoreAttempts(p verdict.Policy) verdict.Policy {
	step := p.Rules.Step
	switch chunk := step.Chunk; {
	case r.options.Repeat > 1 && r.choice.Chosen[step]:
		p.Repeat = r.options.Repeat
	case chunk != nil && chunk.Expectations != "" && r.session.Options.UpdateExpectations:
		p.Rules.Updating = true
	case chunk != nil && chunk.Seed == "" && r.session.Mode.HistoryLimits:
		p.SecondChances = true
		if last := r.session.Checkout.History(step.Name); last.Duration > 0 && !last.Failed && !r.choice.Named[step] && !chunk.ExpectsTimeout {
			p.ShortLimit = min(p.Limit, verdict.Scaled(max(historyFactor*last.Duration, shortestLimit), r.options.TimeoutScale))
		}
	}
	return p
}

func (r *stepper) newJob(t *task) (*job.Job, error) {
	logPath, shown := r.writer.LogPath(t.step.Name)
	log, err := os.OpenFile(logPath, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	t.record.Log = shown
	j := &job.Job{Env: r.env, Action: t.action, Record: &t.record, Log: runner.Log{Stdout: log, Stderr: log}}
	j.Kept, j.KeptShown = r.writer.KeptPath(t.step.Name)
	if r.options.Timings {
		if j.Extras, err = timingsExtras(r.writer.ID(), logPath, &t.record); err != nil {
			t.record.Notes = append(t.record.Notes, "no timings: "+err.Error())
		}
	}
	j.Extras.Profile = r.options.Profile
	j.OnStart = func(attempt int) {
		r.session.Events.Emit(journal.StepStarted{Name: t.step.Name, Cause: t.record.Cause, Log: logPath, Attempt: attempt})
	}
	return j, nil
}

// timingsExtras gives a step a place for its phase timings.
func timingsExtras(runID, logPath string, record *journal.Step) (runner.Extras, error) {
	folder := hostpath.Join(hostpath.Dir(hostpath.Dir(logPath)), "timings")
	file := hostpath.Join(folder, strings.TrimSuffix(hostpath.Base(logPath), hostpath.Ext(logPath)))
	set := func(env map[string]string) {
		maps.Copy(env, map[string]string{"TQ_TIMINGS": "1", "TQ_TIMINGS_RUN_ID": runID, "TQ_TIMINGS_FILE": file, "TQ_TIMINGS_ATTEMPT": strconv.Itoa(record.Attempts)})
	}
	return runner.Extras{Env: []func(map[string]string){set}, Writable: []string{folder}}, os.MkdirAll(folder, 0o777)
}
