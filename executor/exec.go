package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/executor/internal/job"
	"github.com/tq/tq/executor/internal/scratch"
	"github.com/tq/tq/executor/internal/verdict"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// keptExecs is how many commands' stray files stay in .tq/exec.
const keptExecs = 20

// ExecRoot returns the folder that a lone command in dir may change: its git work
// tree, else dir itself. It also returns dir's place in it.
func ExecRoot(dir string) (root, inside string, err error) {
	if dir, err = hostpath.Abs(dir); err == nil {
		dir, err = hostpath.EvalSymlinks(dir)
	}
	if err != nil {
		return "", "", err
	}
	for root = dir; root != hostpath.Dir(root); root = hostpath.Dir(root) {
		if _, err := os.Lstat(hostpath.Join(root, ".git")); err == nil {
			inside, err = hostpath.Rel(root, dir)
			return root, inside, err
		}
	}
	if dir == root {
		return "", "", fmt.Errorf("tq cannot work in %s; change to the project's folder", dir)
	}
	return dir, ".", nil
}

// Exec gets one step done with no WORKSPACE, and passes on what it prints or printed.
// options.Dir is the root. Any number may work in one folder at once. Paths in the
// record are relative to the root.
func Exec(ctx context.Context, options session.Options, step *spec.Step, stdout, stderr io.Writer) (record *journal.Step, exitCode int, err error) {
	s, err := session.OpenBare(options, step)
	if err != nil {
		return nil, 0, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	cache := s.NewCache()
	defer s.Finish(ctx, cache)
	j := &job.Job{Env: job.NewEnv(ctx, s, cache), Action: actions.Plan(cache, step), Record: &journal.Step{Name: step.Name}}
	if err := j.Action.CheckInputs(); err != nil {
		return nil, 0, err
	}
	for _, stream := range []**os.File{&j.Log.Stdout, &j.Log.Stderr} {
		path, err := s.Scratch.Name(".log")
		if err == nil {
			*stream, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
		}
		if err != nil {
			return nil, 0, err
		}
		defer (*stream).Close()
	}
	// What it printed is verified whole before any of it is passed on.
	cached := job.Take(ctx, j.Env, j.Action, j.Record, func(result *actions.Result) error {
		return errors.Join(cache.CopyBlob(ctx, result, result.Log, j.Log.Stdout), cache.CopyBlob(ctx, result, result.Stderr, j.Log.Stderr))
	})
	if !cached {
		j.Log.Rewind(0)
		if err := s.Machine.Ready(s.Events.Warn); err != nil {
			return nil, 0, err
		}
	}
	ended := make(chan struct{})
	var passing errgroup.Group
	passing.Go(func() error { return follow(stdout, j.Log.Stdout, ended) })
	passing.Go(func() error { return follow(stderr, j.Log.Stderr, ended) })
	if !cached {
		keepAsExec(j, options.Dir)
		exitCode = j.Run(ctx, verdict.Policy{Rules: verdict.Rules{Step: step}, Limit: step.Timeout, Once: true}).Verdict.ExitCode
		pruneExecs(options.Dir)
	}
	close(ended)
	return j.Record, exitCode, passing.Wait()
}

// follow passes on a file as it grows, until it has ended.
func follow(to io.Writer, file *os.File, ended <-chan struct{}) error {
	var sent int64
	for last := false; !last; {
		select {
		case <-ended:
			last = true
		case <-time.After(20 * time.Millisecond):
		}
		n, err := io.Copy(to, io.NewSectionReader(file, sent, 1<<62))
		if err != nil && last && !errors.Is(err, syscall.EPIPE) { // a reader that has gone does not fail the command
			return fmt.Errorf("what the command printed could not be passed on: %w", err)
		}
		sent += n
	}
	return nil
}

// keepAsExec gives a command that is part of no run a folder for its stray files.
func keepAsExec(j *job.Job, root string) {
	j.KeptShown = hostpath.Join(".tq", "exec", hostpath.Base(scratch.DisplacedFolder(root)))
	j.Kept = hostpath.Join(root, j.KeptShown)
}

func pruneExecs(root string) {
	entries, _ := os.ReadDir(scratch.InTq(root, "exec"))
	for _, entry := range entries[:max(len(entries)-keptExecs, 0)] {
		_ = fsutil.RemoveAll(scratch.InTq(root, "exec", entry.Name()))
	}
}

// ExecStep returns the step of a lone command, at its defaults.
func ExecStep(dir string, cmd []string) *spec.Step {
	id := cas.Sum([]byte(strings.Join(append(slices.Clone(cmd), dir), "\x00")))
	step := spec.NewStep(fmt.Sprintf("exec/%.12s", id.Hex()), cmd)
	step.Dir, step.Pos, step.AdHoc, step.AutoOutputs = dir, "tq exec", true, true
	return step
}
