package executor

import (
	"context"
	"maps"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/internal/job"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/selection"
	"github.com/tq/tq/executor/session"
)

// Interact runs a command in the sandbox of the one step that is selected, on the user's terminal.
// The step's needs must be done. command gives the command, and variables beyond the step's.
func Interact(ctx context.Context, s *session.Session, what selection.Selection, command func(*spec.Step) ([]string, map[string]string)) (record *journal.Step, exitCode int, err error) {
	step, err := selection.One(ctx, s, what)
	if err != nil {
		return nil, 0, err
	}
	cache := s.NewCache()
	defer s.Finish(ctx, cache)
	if err := s.Machine.Ready(s.Events.Warn); err != nil {
		return nil, 0, err
	}
	j := &job.Job{Env: job.NewEnv(ctx, s, cache), Action: actions.Plan(cache, step), Record: &journal.Step{Name: step.Name}}
	keepAsExec(j, s.Project.Root)
	defer pruneExecs(s.Project.Root)
	var args []string
	args, more := command(step)
	j.Extras.Env = append(j.Extras.Env, func(env map[string]string) { maps.Copy(env, more) })
	exitCode, err = j.Interact(ctx, args)
	return j.Record, exitCode, err
}
