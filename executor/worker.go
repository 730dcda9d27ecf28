package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas/remote"
	"github.com/tq/tq/executor/internal/engine"
	"github.com/tq/tq/executor/internal/sandbox"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/access"
)

// defaultRemoteJobs is how many steps wait for workers at once.
const defaultRemoteJobs = 32

// errNoWorker ends an attempt that the engine could not carry out. It is no verdict.
var errNoWorker = errors.New("the engine could not run it")

// connectEngine readies the service that runs steps, if there is one. It dials nothing.
func (w *Workspace) connectEngine() error {
	if w.options.RemoteExec == "" {
		return nil
	}
	instance := cmp.Or(w.Policy.Write, scope.Local).Instance(w.Project.Instance)
	client, err := remote.New(remote.Options{Address: w.options.RemoteExec, Instance: instance, Getenv: w.options.Getenv})
	if err != nil {
		return fmt.Errorf("remote execution: %w", err)
	}
	w.engine = &engine.Engine{Client: client, Instance: instance, Platform: w.Project.Platform, Root: w.Project.Root}
	return nil
}

// place settles where a task that is about to start runs. It reports false for one that must be taken back.
func (r *run) place(ctx context.Context, t *task) bool {
	if r.engine == nil {
		return true
	}
	if t.record.Remote = t.action.OnWorker(); !t.record.Remote {
		if why := t.step.NeedsThisMachine(); why != "" {
			t.note("ran here, for its %s", why)
		}
		return true
	}
	if r.Profile || r.Timings {
		r.warn("steps on workers give no profile and no timings; add --remote-exec=off to have them")
	}
	if err := r.engine.Client.CanExecute(ctx, r.engine.Instance); err != nil && ctx.Err() == nil {
		r.loseEngine(err)
	}
	t.sentBack = r.engineLost.Load()
	return !t.sentBack
}

func (w *Workspace) loseEngine(err error) {
	if !w.engineLost.Swap(true) {
		w.warn(fmt.Sprintf("remote execution: %v; the steps run here", err))
	}
}

// onWorker is command, on a worker.
func (j *job) onWorker(ctx context.Context) (*outcome, error) {
	shipment, err := j.action.Ship(ctx)
	if err != nil {
		return nil, err
	}
	o := &outcome{launch: shipment.Launch, Result: &sandbox.Result{Trace: access.Trace{Isolated: true}, Started: time.Now()}}
	if o.Writes, err = j.scratch.newFolder(); err != nil {
		return nil, err
	}
	o.logStart, _ = j.stderr.Seek(0, io.SeekEnd)
	result, err := j.engine.Run(ctx, &engine.Command{
		Args: j.args(), Dir: j.step.Dir, Env: o.launch.Env, Timeout: j.timeout,
		Files: shipment.Files, Wanted: shipment.Wanted, Log: j.stdout, Writes: o.Writes,
	})
	if err != nil {
		_ = j.stderr.Truncate(o.logStart)
		switch {
		case ctx.Err() != nil:
			return nil, err
		case engine.Lost(err):
			j.loseEngine(err)
		default:
			j.note("%v: %v", errNoWorker, err)
		}
		return j.withoutWorker(ctx)
	}
	o.ExitCode, o.TimedOut, o.Wall = result.ExitCode, result.TimedOut, result.Wall
	for _, path := range result.Changes {
		o.Changes = append(o.Changes, access.Change{Path: path})
	}
	o.trace = traceOf(o.Result)
	return o, nil
}

// withoutWorker is for an attempt that the engine could not carry out. The first goes
// back to the scheduler. A later one must count with those before it, so it runs here
// and now, but one at a time, as it holds no job slot.
func (j *job) withoutWorker(ctx context.Context) (*outcome, error) {
	if j.sentBack = j.record.Attempts == 1; j.sentBack {
		return nil, errNoWorker
	}
	j.action, j.record.Remote = j.action.Here(), false
	if err := j.machine.ready(); err != nil {
		return nil, err
	}
	j.slotless.Lock()
	defer j.slotless.Unlock()
	return j.command(ctx)
}

// takeBack gives a task that no worker could run its turn here, where it has another key.
func (r *run) takeBack(ctx context.Context, t *task) {
	r.plan.TakeBack(t.index)
	t.action, t.sentBack = t.action.Here(), false
	s := &t.record
	*s = journal.Step{Name: s.Name, Needs: s.Needs, Cause: s.Cause, Notes: s.Notes, Ready: s.Ready, Start: s.Start}
	if r.Rerun && r.choice.chosen[t.step] {
		r.spawn(t, func() {})
	} else {
		r.queueLookup(ctx, t)
	}
}
