package executor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/executor/internal/notify"
	"github.com/tq/tq/executor/journal"
)

const (
	// A save by rename is several changes, and a branch switch many: wait for their end.
	quietTime    = 50 * time.Millisecond
	gitQuietTime = 500 * time.Millisecond // while git holds its index
	longestWait  = 2 * time.Second        // for a folder that is never quiet

	// exploreInterval is how soon a folder that a run has found is watched.
	exploreInterval = 200 * time.Millisecond
	// restFactor keeps the looking during a run to a share of one processor.
	restFactor = 4

	// A step that writes in the checkout can outdate itself. After so many outdated
	// runs in a row with such writes, the next is not cancelled; and then not followed.
	maxCancelled = 2
	maxChased    = 4
)

// WatchOptions say what to keep up to date.
type WatchOptions struct {
	Options
	Selection Selection
	// Run does one run, with exactly the options and selection that it is given.
	Run func(context.Context, Options, Selection)
	// Say hears what happens between runs.
	Say func(text string)
}

// A watch is one Watch. A signal only makes it look: values decide whether it runs.
type watch struct {
	WatchOptions
	root     string
	notifier *notify.Notifier
	last     *ledger // of the run under way, or else the last
	chased   int
}

// Watch runs a selection, and again whenever the checkout comes to differ from what
// its steps read, until ctx ends. It holds no lock between runs.
func Watch(ctx context.Context, options WatchOptions) error {
	file, err := workspace.Find(options.Dir)
	if err != nil {
		return err
	}
	var interval time.Duration
	if text := options.Getenv("TQ_WATCH_POLL"); text != "" {
		if interval, err = time.ParseDuration(text); err != nil || interval <= 0 {
			return fmt.Errorf("TQ_WATCH_POLL=%q is not a duration; write one such as 1s, or unset it", text)
		}
	}
	w := &watch{WatchOptions: options, root: filepath.Dir(file), last: &ledger{}}
	if w.Dir, err = filepath.Abs(w.Dir); err != nil {
		return err
	}
	if err := w.pinFailed(ctx); err != nil {
		return err
	}
	w.notifier = notify.New(interval, func(text string) {
		if w.Emit != nil {
			w.Emit(journal.Warning{Text: text})
		}
	})
	defer w.notifier.Close()
	for ctx.Err() == nil {
		cause := w.runOnce(ctx)
		if cause == "" && ctx.Err() == nil {
			cause = w.look(ctx, false)
		}
		if w.chased++; cause == "" || !w.last.wroteFreely() {
			w.chased = 0
		}
		if w.chased >= maxChased && ctx.Err() == nil {
			w.Say(fmt.Sprintf("%s after each run; if a step writes what it or another reads, declare that in outputs or caches", cause))
			w.look(ctx, true)
			cause = ""
		}
		if cause == "" && ctx.Err() == nil {
			w.Say("waiting for changes")
			cause = w.idle(ctx)
		}
		if ctx.Err() == nil {
			w.Say(cause)
		}
	}
	return nil
}

// runOnce returns what outdated the run, if it was cancelled for that.
func (w *watch) runOnce(ctx context.Context) (cause string) {
	w.last = w.last.next()
	w.look(ctx, true)
	runCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	options, selection := w.Options, w.Selection
	options.ledger = w.last
	go func() {
		defer close(options.ledger.ended)
		w.Run(runCtx, options, selection)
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
			if w.settle(ctx, w.last.ended); w.chased >= maxCancelled {
				continue
			}
			began := time.Now()
			if found := w.look(ctx, false); found == "" {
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
func (w *watch) idle(ctx context.Context) (cause string) {
	for cause == "" && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-w.notifier.Signals:
			w.settle(ctx, nil)
			cause = w.look(ctx, false)
		}
	}
	return cause
}

// settle waits for a pause in the changes.
func (w *watch) settle(ctx context.Context, stop <-chan struct{}) {
	for limit := time.After(longestWait); !w.notifier.Polls(); {
		quiet := quietTime
		if _, err := os.Lstat(filepath.Join(w.root, ".git", "index.lock")); err == nil {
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
