package job

import (
	"cmp"
	"context"
	"os"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/executor/internal/runner"
	"github.com/tq/tq/executor/internal/terminal"
	"github.com/tq/tq/internal/access"
)

// Interact runs a command in the step's sandbox, on the user's terminal and with no time limit. Nothing is stored or delivered.
func (j *Job) Interact(ctx context.Context, args []string) (exitCode int, _ error) {
	launch, err := actions.Prepare(ctx, j.Action.Here())
	if err != nil {
		return 0, err
	}
	defer launch.Release()
	defer launch.Abandon(j.Env.whole)
	written, err := j.Env.checkout.Prepare(launch)
	if err != nil {
		return 0, err
	}
	trace, release := &access.Trace{Writes: j.Env.checkout.Root}, func() {}
	err = terminal.Lend(func(in, out, errors *os.File) error {
		j.Extras.Terminal = &runner.Streams{In: in, Out: out, Err: errors}
		attempt, err := j.Env.local.Run(ctx, runner.Command{Launch: launch, Args: runner.Fit(args), Dir: j.Action.Step.Dir, Extras: j.Extras})
		if err == nil {
			r := attempt.Result
			if trace, release, exitCode = &r.Trace, r.Release, r.ExitCode; r.Signal != 0 {
				exitCode = 128 + r.Signal
			}
		}
		return err
	})
	defer release()
	report, rejectErr := written.Reject(trace, j.Kept)
	addReport(j.Record, j.Action, report)
	(&finished{job: j}).redactKept()
	return exitCode, cmp.Or(err, rejectErr)
}
