package executor

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/access"
)

// A ledger is what one run of a watch has found so far. A run outside a watch has a
// nil one, which notes nothing.
type ledger struct {
	ended chan struct{}

	// These are the watch's own.
	definition [32]byte        // of all that loading read, and how that ended
	selected   map[string]bool // with their makers

	mu        sync.Mutex
	checkout  *actions.Checkout
	marks     map[string][]*actions.Mark // for each step that has begun, one for each different attempt
	guesses   map[string]*actions.Mark   // for the attempts under way
	earlier   map[string]*actions.Mark   // each step's last, in any run
	rewriting int                        // steps under way whose job is to change the checkout
	wrote     bool                       // beyond declared outputs, for all that tq knows
}

func (l *ledger) next() *ledger {
	next := &ledger{ended: make(chan struct{}), marks: map[string][]*actions.Mark{}, guesses: map[string]*actions.Mark{}, earlier: l.earlier}
	if next.earlier == nil {
		next.earlier = map[string]*actions.Mark{}
	}
	return next
}

// opened notes the checkout of the run.
func (l *ledger) opened(checkout *actions.Checkout) {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.checkout = checkout
	}
}

func (l *ledger) folders() []string {
	l.mu.Lock()
	checkout := l.checkout
	l.mu.Unlock()
	if checkout == nil {
		return nil
	}
	return checkout.Folders()
}

// published notes a task that has ended.
func (l *ledger) published(ctx context.Context, t *task) {
	if l == nil || t.record.Status != journal.Cached {
		return
	}
	l.add(t.step.Name, t.action.MarkHit(ctx))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wrote = l.wrote || t.step.AutoOutputs && t.action.Rewritten()
}

func (l *ledger) add(step string, mark *actions.Mark) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.earlier[step] = mark; !slices.ContainsFunc(l.marks[step], mark.Same) {
		l.marks[step] = append(l.marks[step], mark)
	}
}

// attempting notes that a command is about to run. Call the result when it has its
// verdict, with nil if it could not run.
func (l *ledger) attempting(ctx context.Context, j *job) func(*outcome) {
	if l == nil {
		return func(*outcome) {}
	}
	name, rewrites := j.step.Name, 0
	if j.step.AutoOutputs {
		rewrites = 1
	}
	l.mu.Lock()
	earlier := l.earlier[name]
	l.mu.Unlock()
	guess := j.action.Guess(ctx, earlier)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.rewriting += rewrites; rewrites == 0 {
		l.guesses[name] = guess
	}
	return func(o *outcome) {
		switch {
		case j.sentBack || ctx.Err() != nil: // what it read so far says less than the guess
		case o == nil:
			l.add(name, guess)
		default:
			l.add(name, j.action.MarkRun(ctx, o.trace, j.record.Status == journal.Pass && j.record.Key != ""))
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.guesses, name)
		l.rewriting, l.wrote = l.rewriting-rewrites, l.wrote || o != nil && j.wroteFreely(o)
	}
}

func (j *job) wroteFreely(o *outcome) bool {
	switch {
	case !o.Isolated && !o.Observed:
		return true
	case j.step.AutoOutputs:
		return len(o.Changes) > 0
	}
	return !o.Isolated && slices.ContainsFunc(o.Changes, func(change access.Change) bool { return !j.action.Owns(change.Path) })
}

// snapshot returns each step's marks, with the guess for an attempt under way.
func (l *ledger) snapshot() map[string][]*actions.Mark {
	l.mu.Lock()
	defer l.mu.Unlock()
	marks := maps.Clone(l.marks)
	for step, guess := range l.guesses {
		marks[step] = append(slices.Clip(marks[step]), guess)
	}
	return marks
}

// mayCancel is false while a step such as a formatter is at work, whose changes look like edits.
func (l *ledger) mayCancel() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.rewriting == 0
}

func (l *ledger) wroteFreely() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.wrote
}
