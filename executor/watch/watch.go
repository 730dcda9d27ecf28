// Package watch decides when to run again.
package watch

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/executor/internal/notify"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/selection"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/internal/hostpath"
)

const (
	// A save by rename is several changes, and a branch switch many: wait for their end.
	quietTime    = 50 * time.Millisecond
	gitQuietTime = 500 * time.Millisecond // while git holds its index
	longestWait  = 2 * time.Second        // for a folder that is never quiet

	// exploreInterval is how soon a folder that a run has found is watched.
	exploreInterval = 200 * time.Millisecond
	// restFactor keeps the checks during a run to a share of one processor.
	restFactor = 4

	// A step that writes in the checkout can outdate itself. After so many outdated
	// runs in a row with such writes, the next is not cancelled; and then not followed.
	maxCancelled    = 2
	maxSelfOutdated = 4
)

// Options say what to keep up to date.
type Options struct {
	Session   session.Options
	Selection selection.Selection
	// Run does one run, with exactly the options and selection that it is given.
	Run func(context.Context, session.Options, selection.Selection)
	// Say hears what happens between runs.
	Say func(text string)
}

// A watcher is one Watch. A signal from the file system only makes it check: contents decide whether it runs.
type watcher struct {
	options      Options
	root         string
	notifier     *notify.Notifier
	last         *runState // of the run under way, or else the last
	selfOutdated int       // runs in a row that wrote in the checkout, and were out of date at their end
}

// Watch runs a selection, and again whenever the checkout comes to differ from what
// its steps read, until ctx ends. It holds no lock between runs.
func Watch(ctx context.Context, options Options) error {
	file, err := workspace.Find(options.Session.Dir)
	if err != nil {
		return err
	}
	var interval time.Duration
	if text := options.Session.Getenv("TQ_WATCH_POLL"); text != "" {
		if interval, err = time.ParseDuration(text); err != nil || interval <= 0 {
			return fmt.Errorf("TQ_WATCH_POLL=%q is not a duration; write one such as 1s, or unset it", text)
		}
	}
	if options.Session.Dir, err = hostpath.Abs(options.Session.Dir); err != nil {
		return err
	}
	if err := pinFailed(ctx, &options); err != nil {
		return err
	}
	w := &watcher{options: options, root: hostpath.Dir(file), last: newRunState(map[string]*actions.InputSnapshot{})}
	w.notifier = notify.New(interval, func(text string) {
		if options.Session.Emit != nil {
			options.Session.Emit(journal.Warning{Text: text})
		}
	})
	defer w.notifier.Close()
	for ctx.Err() == nil {
		cause := w.runOnce(ctx)
		if cause == "" && ctx.Err() == nil {
			cause = w.check(ctx, false)
		}
		w.selfOutdated++
		if cause == "" || !w.last.wroteBeyondOutputs() {
			w.selfOutdated = 0
		}
		if w.selfOutdated >= maxSelfOutdated && ctx.Err() == nil {
			options.Say(fmt.Sprintf("%s after each run; if a step writes what it or another reads, declare that in outputs or caches", cause))
			w.check(ctx, true)
			cause = ""
		}
		if cause == "" && ctx.Err() == nil {
			options.Say("waiting for changes")
			cause = w.idle(ctx)
		}
		if ctx.Err() == nil {
			options.Say(cause)
		}
	}
	return nil
}

// runOnce returns what outdated the run, if it was cancelled for that.
func (w *watcher) runOnce(ctx context.Context) (cause string) {
	w.last = newRunState(w.last.earlier)
	w.check(ctx, true)
	runCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	options, state := w.options.Session, w.last
	options.Listener, options.OnLoad = state, state.onLoad
	go func() {
		defer close(state.ended)
		w.options.Run(runCtx, options, w.options.Selection)
	}()
	explore := time.NewTicker(exploreInterval)
	defer explore.Stop()
	signals, rested := w.notifier.Signals, (<-chan time.Time)(nil)
	for {
		select {
		case <-w.last.ended:
			return cause
		case <-explore.C:
			w.notifier.Add(w.last.folders())
		case <-rested:
			signals = w.notifier.Signals
		case <-signals:
			signals = nil
			w.awaitQuiet(ctx, w.last.ended)
			if w.selfOutdated >= maxCancelled {
				continue
			}
			began := time.Now()
			if found := w.check(ctx, false); found == "" {
				rested = time.After(restFactor * time.Since(began))
			} else if w.last.mayCancel() {
				cause = found
				cancel()
			} else {
				rested = time.After(max(exploreInterval, restFactor*time.Since(began)))
				w.notifier.Signal()
			}
		}
	}
}

// idle waits until there is cause to run.
func (w *watcher) idle(ctx context.Context) (cause string) {
	for cause == "" && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-w.notifier.Signals:
			w.awaitQuiet(ctx, nil)
			cause = w.check(ctx, false)
		}
	}
	return cause
}

// awaitQuiet waits for a pause in the changes.
func (w *watcher) awaitQuiet(ctx context.Context, stop <-chan struct{}) {
	for limit := time.After(longestWait); !w.notifier.Polls(); {
		quiet := quietTime
		if _, err := os.Lstat(hostpath.Join(w.root, ".git", "index.lock")); err == nil {
			quiet = gitQuietTime
		}
		select {
		case <-w.notifier.Signals:
			continue
		case <-time.After(quiet):
		case <-limit:
		case <-stop:
		case <-ctx.Done():
		}
		return
	}
}
