// Package adhoc runs other commands in the sandboxes of steps, to learn what they do.
// It looks up no result, stores none and delivers nothing.
package adhoc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/internal/reports"
	"github.com/tq/tq/executor/internal/runner"
	"github.com/tq/tq/executor/internal/verdict"
	"github.com/tq/tq/executor/internal/writes"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/cause"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// A Runner is safe for concurrent use.
type Runner struct {
	session  *session.Session
	cache    *actions.Cache
	local    *runner.Local
	checkout *writes.Checkout
	folder   func() (string, error)
}

// A Command is run as if it were a step's. The outputs of the step's needs must be in place already.
type Command struct {
	Step       *spec.Step
	Cmd        []string
	Dir        string                  // from the root
	Env        func(map[string]string) // changes the step's, unless nil
	TestReport string                  // in place of the step's
	// Logs is an existing folder, which gets the files stdout and stderr.
	Logs string
	// Hide, unless nil, is all that is hidden of the workspace, in place of the usual.
	Hide []string
}

// A Result is what a command did.
type Result struct {
	// Step has the verdict, the tests, the CPU time and every process.
	journal.Step
	Killed bool // by a signal, or for its time limit
	Trace  *access.Trace
	Reads  actions.Reads
	Doubt  cause.Cause // why Reads may lack something
}

// New returns a runner for a session from OpenForRun. It starts nothing yet.
func New(s *session.Session, cache *actions.Cache) *Runner {
	return &Runner{
		session: s, cache: cache,
		local:    &runner.Local{Machine: s.Machine, Getenv: s.Options.Getenv},
		checkout: &writes.Checkout{Root: s.Project.Root, Store: s.Store, Scratch: s.Scratch},
		folder: sync.OnceValues(func() (string, error) {
			// Not in the workspace, where a step sees nothing of tq's.
			folder, err := os.MkdirTemp("", "tq-trace-")
			s.Scratch.AtClose(func() { _ = fsutil.RemoveAll(folder) })
			return fsutil.RealPath(folder), err
		}),
	}
}

// NewFolder returns a host folder that every command may write. It goes when the session is closed.
func (r *Runner) NewFolder() (string, error) {
	folder, err := r.folder()
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(folder, "")
}

// Extras returns what a run of the step's own job needs to be like a Command.
func (r *Runner) Extras(args []string, env func(map[string]string)) (runner.Extras, error) {
	folder, err := r.folder()
	extras := runner.Extras{Args: args, Writable: []string{folder}}
	if env != nil {
		extras.Env = append(extras.Env, env)
	}
	return extras, err
}

// InPlace reports whether the step writes straight into the checkout, with nothing hidden.
func (r *Runner) InPlace(step *spec.Step) bool { return actions.Plan(r.cache, step).InPlace() }

// Admits returns why no command can run as the step's here, or nil.
func (r *Runner) Admits(step *spec.Step) error {
	action := actions.Plan(r.cache, step)
	if why := action.Unobserved(); !why.None() {
		return fmt.Errorf("it runs unobserved: %s", r.session.Options.Words.Cause(why))
	}
	if action.InPlace() && step.HasOutputs() {
		return errors.New("it runs in place, where it would overwrite its outputs")
	}
	return nil
}

// Run runs a command. An error means that it has no verdict.
func (r *Runner) Run(ctx context.Context, c Command) (*Result, error) {
	if err := r.Admits(c.Step); err != nil {
		return nil, err
	}
	extras, err := r.Extras(c.Cmd, c.Env)
	if err = cmp.Or(err, r.session.Machine.Ready(r.session.Events.Warn)); err != nil {
		return nil, err
	}
	extras.Profile = true
	launch, err := actions.Prepare(ctx, actions.Plan(r.cache, c.Step))
	if err != nil {
		return nil, err
	}
	defer launch.Release()
	switch {
	case launch.InPlace && c.Hide != nil:
		err = errors.New("it runs in place, where nothing can be hidden")
	case !launch.InPlace: // in place it has no outputs to move aside
		_, err = r.checkout.Prepare(launch)
	}
	if err != nil {
		return nil, err
	}
	if c.Hide != nil {
		launch.Hiding = actions.Hiding{Hide: c.Hide}
	}
	command := runner.Command{Launch: launch, Args: runner.Fit(c.Cmd), Dir: c.Dir, Timeout: c.Step.Timeout, Extras: extras}
	for name, into := range map[string]**os.File{"stdout": &command.Log.Stdout, "stderr": &command.Log.Stderr} {
		file, err := os.OpenFile(hostpath.Join(c.Logs, name), os.O_RDWR|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o666)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		*into = file
	}
	attempt, err := r.local.Run(ctx, command)
	if err != nil {
		return nil, err
	}
	ran := attempt.Result
	defer ran.Release()
	if ran.Cancelled {
		return nil, context.Canceled
	}
	launch.Ran(ctx, &ran.Trace)
	if attempt.LogErr != nil {
		return nil, attempt.LogErr
	}
	v := verdict.Judge(verdict.Rules{Step: &spec.Step{Cmd: c.Cmd, Dir: c.Dir}}, attempt.Exit(), reports.Read(c.TestReport, attempt))
	return r.ResultOf(ctx, attempt, v), nil
}

// ResultOf describes an attempt that has just ended.
func (r *Runner) ResultOf(ctx context.Context, attempt *runner.Attempt, v verdict.Verdict) *Result {
	ran := attempt.Result
	result := &Result{Step: journal.Step{Status: v.Status, Failure: v.Failure, Tests: v.Tests}, Killed: ran.TimedOut || ran.Signal != 0, Trace: &ran.Trace}
	attempt.AddCost(&result.Step, r.session.Opened)
	if result.Reads, result.Doubt = actions.ReadsOf(ctx, attempt.Command.Launch, &ran.Trace); ran.Conflict != "" {
		result.Doubt = cause.TraceIncomplete.Of(ran.Conflict)
	}
	return result
}
