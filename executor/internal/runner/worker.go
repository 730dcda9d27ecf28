package runner

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tq/tq/executor/internal/engine"
	"github.com/tq/tq/executor/internal/sandbox"
	"github.com/tq/tq/executor/internal/scratch"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/cause"
)

// A Worker runs commands on the workers of a remote engine.
type Worker struct {
	Engine  *engine.Engine
	Scratch *scratch.Dir
	Warn    func(string)

	lost atomic.Bool
}

// Available reports whether the engine is worth trying.
func (r *Worker) Available(ctx context.Context) bool {
	if err := r.Engine.Client.CanExecute(ctx, r.Engine.Instance); err != nil && ctx.Err() == nil {
		r.giveUp(err)
	}
	return !r.lost.Load()
}

func (r *Worker) giveUp(err error) {
	if !r.lost.Swap(true) {
		r.Warn(fmt.Sprintf("remote execution: %v; the steps run here", err))
	}
}

// Run implements Runner. Where the engine failed, its error is a cause of the kind NoWorker,
// whose subject is empty if the user has been warned already.
func (r *Worker) Run(ctx context.Context, c Command) (*Attempt, error) {
	writes, err := r.Scratch.NewFolder()
	if err != nil {
		return nil, err
	}
	a := &Attempt{Command: c, LogStart: c.Log.End(), Result: &sandbox.Result{Trace: access.Trace{Isolated: true, Writes: writes}, Started: time.Now()}}
	result, err := r.Engine.Run(ctx, &engine.Command{
		Args: c.Args, Dir: c.Dir, Env: c.Launch.Env, Timeout: c.Timeout,
		Files: c.Launch.Files, Wanted: c.Launch.Wanted, Log: c.Log.Stdout, Writes: writes,
	})
	if err != nil {
		c.Log.Rewind(a.LogStart)
		switch {
		case ctx.Err() != nil:
			return nil, err
		case engine.Lost(err):
			r.giveUp(err)
			return nil, cause.NoWorker.Of()
		}
		return nil, cause.NoWorker.Of(err.Error())
	}
	a.Result.ExitCode, a.Result.TimedOut, a.Result.Wall = result.ExitCode, result.TimedOut, result.Wall
	for _, path := range result.Changes {
		a.Result.Changes = append(a.Result.Changes, access.Change{Path: path})
	}
	return a, nil
}
