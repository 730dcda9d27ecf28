package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/fsutil"
)

// keptExecs is how many commands' stray files stay in .tq/exec.
const keptExecs = 20

// ExecRoot returns the folder that a lone command in dir may change: its git work
// tree, else dir itself. It also returns dir's place in it.
func ExecRoot(dir string) (root, inside string, err error) {
	if dir, err = filepath.Abs(dir); err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return "", "", err
	}
	for root = dir; root != "/"; root = filepath.Dir(root) {
		if _, err := os.Lstat(filepath.Join(root, ".git")); err == nil {
			inside, err = filepath.Rel(root, dir)
			return root, inside, err
		}
	}
	if dir == "/" {
		return "", "", errors.New("tq cannot work in /; change to the project's folder")
	}
	return dir, ".", nil
}

// Exec gets one step done with no WORKSPACE, and passes on what it prints or printed.
// options.Dir is the root. Any number may work in one folder at once. Paths in the
// record are relative to the root.
func Exec(ctx context.Context, options Options, step *actions.Step, stdout, stderr io.Writer) (record *journal.Step, exitCode int, err error) {
	w := newWorkspace(options, options.Dir)
	defer func() { err = errors.Join(err, w.Close()) }()
	if err := w.recoverScratch(); err != nil {
		return nil, 0, err
	}
	if err := w.openBare(step); err != nil {
		return nil, 0, err
	}
	cache := w.newCache()
	defer w.leave(ctx, cache)
	t := &task{step: step, action: cache.Action(step), record: journal.Step{Name: step.Name}}
	if err := t.action.CheckInputs(); err != nil {
		return nil, 0, err
	}
	var streams [2]*os.File
	for i := range streams {
		if streams[i], err = w.newLog(); err != nil {
			return nil, 0, err
		}
		defer streams[i].Close()
	}
	// What it printed is verified whole before any of it is passed on.
	w.take(ctx, t, func(result *actions.Result) error {
		return errors.Join(cache.CopyBlob(ctx, result.Log, streams[0]), cache.CopyBlob(ctx, result.Stderr, streams[1]))
	})
	j := &job{Workspace: w, task: t, whole: ctx, timeout: step.Timeout, coldCaches: &sync.Map{}}
	if t.record.Status != journal.Cached {
		if err := errors.Join(w.machine.ready(), j.useStreams(streams)); err != nil {
			return nil, 0, err
		}
		defer j.stdout.Close()
		defer j.stderr.Close()
	}
	ended := make(chan struct{})
	var passing sync.WaitGroup
	passing.Go(func() { follow(stdout, streams[0], ended) })
	passing.Go(func() { follow(stderr, streams[1], ended) })
	if t.record.Status != journal.Cached {
		t.record.Attempts = 1
		j.attempt(ctx)
		pruneExecs(options.Dir)
	}
	close(ended)
	passing.Wait()
	return &t.record, j.exitCode, nil
}

func (w *Workspace) newLog() (*os.File, error) {
	path, err := w.scratch.name(".log")
	if err != nil {
		return nil, err
	}
	return os.Create(path)
}

// useStreams empties two files, and makes them the job's.
func (j *job) useStreams(streams [2]*os.File) (err error) {
	for i, into := range []**os.File{&j.stdout, &j.stderr} {
		if *into, err = os.OpenFile(streams[i].Name(), os.O_RDWR|os.O_APPEND|os.O_TRUNC, 0); err != nil {
			return err
		}
	}
	j.keptShown = filepath.Join(".tq", "exec", filepath.Base(displacedFolder(j.Project.Root)))
	j.kept = j.inRoot(j.keptShown)
	return nil
}

// follow passes on a file as it grows, until it has ended.
func follow(to io.Writer, file *os.File, ended <-chan struct{}) {
	var sent int64
	for last := false; !last; {
		select {
		case <-ended:
			last = true
		case <-time.After(20 * time.Millisecond):
		}
		n, _ := io.Copy(to, io.NewSectionReader(file, sent, 1<<62)) // a reader that has gone does not fail the command
		sent += n
	}
}

func pruneExecs(root string) {
	entries, _ := os.ReadDir(ownFolder(root, "exec"))
	for _, entry := range entries[:max(len(entries)-keptExecs, 0)] {
		_ = fsutil.RemoveAll(ownFolder(root, "exec", entry.Name()))
	}
}

// ExecStep returns the step of a lone command, at its defaults.
func ExecStep(dir string, cmd []string) *actions.Step {
	id := cas.Sum([]byte(strings.Join(append(slices.Clone(cmd), dir), "\x00")))
	step := actions.NewStep(fmt.Sprintf("exec/%.12s", id.Hex()), cmd)
	step.Dir, step.Pos, step.AutoOutputs = dir, "tq exec", true
	return step
}
