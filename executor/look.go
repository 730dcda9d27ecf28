package executor

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"path/filepath"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/workspace"
)

// A reading is what loading a WORKSPACE asked of the checkout.
type reading struct {
	answers  hash.Hash
	checkout *actions.Checkout
	folders  []string // those on the way to the files that it read
}

// follow returns options that note their answers in the reading, if there is one.
func (r *reading) follow(w *Workspace, options workspace.Options) workspace.Options {
	if r == nil {
		return options
	}
	r.checkout = w.checkout
	glob, read := options.Glob, options.Read
	options.Glob = func(patterns []string) ([]string, error) {
		files, err := glob(patterns)
		fmt.Fprintf(r.answers, "%q\n", files)
		return files, err
	}
	options.Read = func(path string) ([]byte, error) {
		data, err := read(path)
		fmt.Fprintf(r.answers, "%q %x\n", path, sha256.Sum256(data))
		for dir := filepath.Dir(path); filepath.IsLocal(dir) && dir != "."; dir = filepath.Dir(dir) {
			r.folders = append(r.folders, filepath.Join(w.scratch.root, dir))
		}
		return data, err
	}
	return options
}

// look opens the workspace afresh, watches what matters in it, and returns a cause to
// run, or "". It records nothing. With accept, it takes all as it stands to be seen to.
func (w *watch) look(ctx context.Context, accept bool) (cause string) {
	marks := w.last.snapshot() // first, so that no mark is newer than the files
	w.notifier.Prune()
	options, read := w.Options, &reading{answers: sha256.New(), folders: []string{w.root}}
	options.Emit, options.reading = nil, read
	defer func() {
		if w.notifier.Add(read.folders); read.checkout != nil {
			w.notifier.Add(read.checkout.Folders())
		}
	}()
	var steps []*actions.Step
	var cache *actions.Cache
	opened, err := Open(options)
	if err == nil {
		defer opened.Close()
		cache = opened.newCache()
		defer cache.Close()
		steps, err = opened.selectChecked(ctx, cache, w.Selection)
	}
	fmt.Fprint(read.answers, err)
	if accept {
		w.last.accept(ctx, [32]byte(read.answers.Sum(nil)), cache, steps)
		return ""
	}
	if [32]byte(read.answers.Sum(nil)) != w.last.definition {
		return "the WORKSPACE, or a file that it names, has changed"
	}
	for _, step := range steps {
		if !w.last.selected[step.Name] {
			return step.Name + " is now selected"
		}
		for _, mark := range marks[step.Name] {
			if cache.Action(step).Outdates(ctx, mark) {
				return step.Name + " is out of date"
			}
		}
	}
	return ""
}

func (w *Workspace) selectChecked(ctx context.Context, cache *actions.Cache, s Selection) ([]*actions.Step, error) {
	c, err := w.choose(ctx, func() *actions.Cache { return cache }, s)
	if err != nil {
		return nil, err
	}
	for _, step := range c.steps {
		if err := cache.Action(step).CheckInputs(); err != nil {
			return nil, err
		}
	}
	return c.steps, nil
}

// accept is for a ledger whose run has not begun, or has ended.
func (l *ledger) accept(ctx context.Context, definition [32]byte, cache *actions.Cache, steps []*actions.Step) {
	l.definition, l.selected = definition, make(map[string]bool, len(steps))
	for _, step := range steps {
		l.selected[step.Name] = true
		for i, mark := range l.marks[step.Name] {
			l.marks[step.Name][i] = cache.Action(step).MarkNow(ctx, mark)
		}
	}
}

// pinFailed turns --failed into names, so that a step is still watched once it passes.
func (w *watch) pinFailed(ctx context.Context) error {
	if !w.Selection.Failed {
		return nil
	}
	opened, err := Open(w.Options)
	if err != nil {
		return err
	}
	defer opened.Close()
	c, err := opened.choose(ctx, opened.newCache, w.Selection)
	if err != nil {
		return err
	}
	if len(c.steps) == 0 {
		return errors.New("--failed selects no step, so there is nothing to watch")
	}
	w.Selection = Selection{ExpectedTimeouts: w.Selection.ExpectedTimeouts}
	for _, step := range c.steps {
		if c.chosen[step] {
			w.Selection.Names = append(w.Selection.Names, step.Name)
		}
	}
	return nil
}
