package executor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/fsutil"
)

// A Lab runs commands in the sandboxes of steps, to learn what they do. It looks up
// no result, stores none and delivers nothing. It is safe for concurrent use, and
// must be closed before its workspace.
type Lab struct {
	w      *Workspace
	cache  *actions.Cache
	folder string
}

// An Experiment is a command to run as if it were a step's. The outputs of the step's
// needs must stand already.
type Experiment struct {
	Step       *actions.Step
	Cmd        []string
	Dir        string            // from the root
	Env        map[string]string // beyond the step's
	TestReport string            // in place of the step's
	// Logs is an existing folder, which gets the files stdout and stderr.
	Logs string
	// Hide, unless nil, is all that is hidden of the workspace, in place of the usual.
	Hide []string
}

// A Measurement is what an experiment did.
type Measurement struct {
	// Step has the verdict, the tests, the CPU time and every process.
	journal.Step
	Killed bool            // by a signal, or for its time limit
	Trace  *actions.Trace  // Incomplete is set, too, where the observer had to stop it
	Opened map[string]bool // absolute paths that it read or linked, and did not just run or stat
}

// Lab readies the sandbox of a workspace from OpenForRun.
func (w *Workspace) Lab() (*Lab, error) {
	if err := w.machine.ready(); err != nil {
		return nil, err
	}
	// Not in the workspace, where a step sees nothing of tq's.
	folder, err := os.MkdirTemp("", "tq-lab-")
	if err != nil {
		return nil, err
	}
	w.scratch.atClose(func() { _ = fsutil.RemoveAll(folder) })
	real, err := filepath.EvalSymlinks(folder)
	return &Lab{w: w, cache: w.newCache(), folder: real}, err
}

// Close lets go of the caches.
func (l *Lab) Close() { l.cache.Close() }

// Folder is a host folder that every experiment may write. It goes when the workspace is closed.
func (l *Lab) Folder() string { return l.folder }

// Sight tells what a step sees.
func (l *Lab) Sight(step *actions.Step) (*actions.Sight, error) { return l.cache.Action(step).Sight() }

// Isolates reports whether the step's writes stay out of the checkout, and files can be hidden from it.
func (l *Lab) Isolates(step *actions.Step) bool {
	isolates, _ := l.w.machine.abilities()
	return isolates && step.Sandbox
}

// Admits returns why the step can have no experiments here, or nil.
func (l *Lab) Admits(step *actions.Step) error {
	if why := l.cache.Action(step).Unobserved(); why != "" {
		return fmt.Errorf("it runs unobserved: %s", why)
	}
	if !l.Isolates(step) && (step.AutoOutputs || len(step.Outputs) > 0) {
		return errors.New("it runs in place, where it would overwrite its outputs")
	}
	return nil
}

// Try runs an experiment. An error means that it has no verdict.
func (l *Lab) Try(ctx context.Context, e Experiment) (*Measurement, error) {
	if err := l.Admits(e.Step); err != nil {
		return nil, err
	}
	if e.Hide != nil && !l.Isolates(e.Step) {
		return nil, errors.New("it runs in place, where nothing can be hidden")
	}
	step := *e.Step
	step.Cmd, step.Dir, step.TestReport = e.Cmd, e.Dir, e.TestReport
	step.MinTests, step.TestBudget, step.Chunk = 0, 0, nil
	j := &job{
		Workspace: l.w, task: &task{step: &step, action: l.cache.Action(e.Step)}, whole: ctx,
		timeout: step.Timeout, profile: true, extraEnv: e.Env, extraWritable: []string{l.folder},
	}
	for name, into := range map[string]**os.File{"stdout": &j.stdout, "stderr": &j.stderr} {
		file, err := os.OpenFile(filepath.Join(e.Logs, name), os.O_RDWR|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o666)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		*into = file
	}
	o, err := j.here(ctx, func(o *outcome) error {
		if e.Hide != nil {
			o.launch.Hiding = actions.Hiding{Hide: e.Hide}
		}
		if o.launch.InPlace {
			return nil // it has no outputs to clear away
		}
		return j.seedCaches(o.launch)
	})
	if err != nil {
		return nil, err
	}
	defer o.Release()
	if o.Cancelled {
		return nil, context.Canceled
	}
	j.action.Wrote(o.trace)
	j.measure(o)
	j.judge(o)
	f := &Measurement{Step: j.record, Killed: o.TimedOut || o.Signal != 0, Trace: o.trace, Opened: map[string]bool{}}
	if o.Conflict != "" {
		f.Trace.Incomplete = o.Conflict
	}
	for _, a := range o.Accesses {
		if a.Did(access.Read) {
			f.Opened[a.Path] = true
		}
	}
	return f, nil
}
