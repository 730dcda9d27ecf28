package watch

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/executor/selection"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/internal/hostpath"
)

// loadReads is what loading a WORKSPACE asked of the checkout.
type loadReads struct {
	root     string
	answers  hash.Hash
	checkout *actions.Checkout
	folders  []string // those on the way to the files that it read
}

// onLoad makes the options note their answers.
func (r *loadReads) onLoad(checkout *actions.Checkout, options *workspace.Options) {
	r.checkout = checkout
	glob, read := options.Glob, options.Read
	options.Glob = func(patterns []string) ([]string, error) {
		files, err := glob(patterns)
		fmt.Fprintf(r.answers, "%q\n", files)
		return files, err
	}
	options.Read = func(path string) ([]byte, error) {
		data, err := read(path)
		fmt.Fprintf(r.answers, "%q %x\n", path, sha256.Sum256(data))
		for dir := hostpath.Dir(path); hostpath.IsLocal(dir) && dir != "."; dir = hostpath.Dir(dir) {
			r.folders = append(r.folders, hostpath.Join(r.root, dir))
		}
		return data, err
	}
}

// check opens the workspace afresh, watches what matters in it, and returns a cause to
// run, or "". It records nothing. With accept, it takes the checkout as it is to be up to date.
func (w *watcher) check(ctx context.Context, accept bool) (cause string) {
	snapshots := w.last.snapshots() // first, so that none is newer than the files
	w.notifier.Prune()
	options, read := w.options.Session, &loadReads{root: w.root, answers: sha256.New(), folders: []string{w.root}}
	options.Emit, options.OnLoad = nil, read.onLoad
	defer func() {
		w.notifier.Add(read.folders)
		if read.checkout != nil {
			w.notifier.Add(read.checkout.Folders())
		}
	}()
	var steps []*spec.Step
	var cache *actions.Cache
	opened, err := session.Open(options)
	if err == nil {
		defer opened.Close()
		cache = opened.NewCache()
		defer cache.Close()
		steps, err = selectChecked(ctx, opened, cache, w.options.Selection)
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
		for _, inputs := range snapshots[step.Name] {
			if actions.Outdated(ctx, actions.Plan(cache, step), inputs) {
				return step.Name + " is out of date"
			}
		}
	}
	return ""
}

func selectChecked(ctx context.Context, opened *session.Session, cache *actions.Cache, s selection.Selection) ([]*spec.Step, error) {
	c, err := selection.Choose(ctx, opened, func() *actions.Cache { return cache }, s)
	if err != nil {
		return nil, err
	}
	for _, step := range c.Steps {
		if err := actions.Plan(cache, step).CheckInputs(); err != nil {
			return nil, err
		}
	}
	return c.Steps, nil
}

// pinFailed turns --failed into names, so that a step is still watched once it passes.
func pinFailed(ctx context.Context, o *Options) error {
	if !o.Selection.Failed {
		return nil
	}
	opened, err := session.Open(o.Session)
	if err != nil {
		return err
	}
	defer opened.Close()
	c, err := selection.Choose(ctx, opened, opened.NewCache, o.Selection)
	if err != nil {
		return err
	}
	if len(c.Steps) == 0 {
		return errors.New("--failed selects no step, so there is nothing to watch")
	}
	o.Selection = selection.Selection{ExpectedTimeouts: o.Selection.ExpectedTimeouts, Invocation: o.Selection.Invocation}
	for _, step := range c.Steps {
		if c.Chosen[step] {
			o.Selection.Names = append(o.Selection.Names, step.Name)
		}
	}
	return nil
}
