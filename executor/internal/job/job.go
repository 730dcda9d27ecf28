package job

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tq/tq/executor/internal/redact"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/executor/internal/host"
	"github.com/tq/tq/executor/internal/runner"
	"github.com/tq/tq/executor/internal/verdict"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/cause"
)

// A Job is a step that must run its command.
type Job struct {
	Env    *Env
	Action *actions.Action
	Record *journal.Step
	Log    runner.Log
	Extras runner.Extras
	// Kept is the folder for what it writes that does not reach the checkout, and KeptShown its name in the record.
	Kept, KeptShown string
	// OnStart, if set, is called before each attempt that counts, with its number.
	OnStart func(attempt int)
	// OnVerdict, if set, is called for each attempt that is judged, before its outputs are delivered.
	OnVerdict func(*runner.Attempt, verdict.Verdict)
}

// Run runs the command as often as a policy says, and puts the verdict in the record.
func (j *Job) Run(ctx context.Context, policy verdict.Policy) verdict.State {
	s, words := j.Record, j.Env.session.Options.Words
	state, started := verdict.Start(policy), 0
	for !state.Done {
		if started != state.Try.Number {
			started, s.Attempts = state.Try.Number, s.Attempts+1
			if j.OnStart != nil {
				j.OnStart(s.Attempts)
			}
		}
		state = verdict.Next(state, j.attempt(ctx, state.Try))
		for _, why := range state.Log {
			j.Say(words.Cause(why))
		}
		for _, why := range state.Notes {
			j.note("%s", words.Cause(why))
		}
	}
	v := state.Verdict
	s.Status, s.Failure, s.Tests, s.Again = v.Status, v.Failure, v.Tests, v.Again
	s.Hints, s.Notes, s.Labels = distinct(v.Hints), distinct(s.Notes), distinct(append(s.Labels, state.Labels...))
	if v.Status == journal.NotRun {
		s.Cause = words.Cause(cause.Stopped.Of())
	}
	if slices.ContainsFunc(j.Action.Secrets(), func(secret string) bool { return strings.Contains(strings.Join(j.Action.Step.Cmd, " "), secret) }) {
		s.Again = nil
	}
	return state
}

// Say adds a line of tq's own to the step's log.
func (j *Job) Say(text string) { fmt.Fprintln(j.Log.Stderr, "tq:", text) }

func (j *Job) note(format string, args ...any) {
	j.Record.Notes = append(j.Record.Notes, fmt.Sprintf(format, args...))
}

func distinct(texts []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(texts, func(text string) bool {
		defer func() { seen[text] = true }()
		return seen[text]
	})
}

// contendedRatio is how much slower than usual a machine must be to take the blame for a timeout.
const contendedRatio = 2.5

// attempt runs the command once, and notes the circumstances that decide whether it runs again.
func (j *Job) attempt(ctx context.Context, try verdict.Try) verdict.Outcome {
	s := j.Env.session
	usedStore := s.UsesStoreCaches()
	ended := func(*actions.Launch, *access.Trace, bool) {}
	if s.Options.Listener != nil {
		ended = s.Options.Listener.Starting(ctx, j.Action)
	}
	defer j.Env.TakeTurn(j.Action)()
	var o verdict.Outcome
	r, err := j.runCommand(ctx, try)
	switch {
	case err == nil && r.attempt.LogErr != nil:
		defer r.attempt.Result.Release()
		r.launch.Release()
		r.reject()
		o.Verdict.Fail(r.attempt.LogErr.Error())
	case err == nil:
		defer r.attempt.Result.Release()
		o = r.conclude(try)
	case ctx.Err() != nil:
		o.Verdict.Status = journal.NotRun
	case cause.From(err).Kind == cause.NoWorker:
		o.Void = cause.From(err)
	default:
		o.Verdict.Fail(err.Error())
	}
	if o.Verdict.Judged {
		ended(r.launch, r.trace, o.Verdict.Status == journal.Pass && j.Record.Key != "")
	} else {
		ended(nil, nil, false)
	}
	o.HadEffects = err == nil && r.hadEffects()
	o.Stopped = ctx.Err() != nil
	o.CachesFailed = o.Verdict.Status == journal.Fail && !o.Stopped && usedStore && s.DropFailingCaches(j.Env.cache)
	if o.Verdict.Status == journal.Stuck && !j.Action.OnWorker {
		ratio, known := host.Slowdown(s.Options.Getenv)
		o.Contended = known && ratio >= contendedRatio
	}
	return o
}

func (j *Job) runCommand(ctx context.Context, try verdict.Try) (*finished, error) {
	env := j.Env
	if try.Here {
		j.Action, j.Record.Remote = j.Action.Here(), false
		if err := env.session.Machine.Ready(env.session.Events.Warn); err != nil {
			return nil, err
		}
		env.slotless.Lock()
		defer env.slotless.Unlock()
	}
	var place runner.Runner = env.local
	if j.Action.OnWorker {
		place = env.Worker
	}
	launch, err := actions.Prepare(ctx, j.Action)
	if err != nil {
		return nil, err
	}
	written, err := env.checkout.Prepare(launch)
	if err != nil {
		launch.Release()
		return nil, err
	}
	args := try.Rules.Args()
	if j.Extras.Args != nil {
		args = j.Extras.Args
	}
	attempt, err := place.Run(ctx, runner.Command{Launch: launch, Args: runner.Fit(args), Dir: j.Action.Step.Dir, Timeout: try.Limit, Log: j.Log, Extras: j.Extras})
	if err != nil {
		launch.Release()
		launch.Abandon(env.whole)
		_, _ = written.Reject(&access.Trace{}, j.Kept) // else the old outputs go back when the run ends
		return nil, err
	}
	launch.Ran(env.whole, &attempt.Result.Trace)
	if r := launch.Reused; r.Total > 0 {
		mask := redact.Replacer(j.Action.Secrets())
		j.Record.Reuse = &journal.Reuse{Reused: r.Reused, Total: r.Total}
		for _, miss := range r.Misses {
			j.Record.Reuse.Misses = append(j.Record.Reuse.Misses, mask.Replace(miss))
		}
	}
	return &finished{j, launch, attempt, &attempt.Result.Trace, written}, nil
}
