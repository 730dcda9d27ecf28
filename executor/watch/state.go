package watch

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/internal/access"
)

// A runState is what one run of a watch has found so far. It is the run's session.Listener.
type runState struct {
	ended chan struct{}

	// Only the watch's own goroutine uses these.
	definition [32]byte        // of all that loading read, and how that ended
	selected   map[string]bool // with their needs

	mu        sync.Mutex
	checkout  *actions.Checkout
	inputs    map[string][]*actions.InputSnapshot // for each step that has begun, one for each different attempt
	expected  map[string]*actions.InputSnapshot   // for the attempts under way
	earlier   map[string]*actions.InputSnapshot   // each step's last, in any run
	rewriting int                                 // steps under way whose job is to change the checkout
	wrote     bool                                // beyond declared outputs, for all that tq knows
}

// newRunState takes over what earlier runs found.
func newRunState(earlier map[string]*actions.InputSnapshot) *runState {
	return &runState{ended: make(chan struct{}), inputs: map[string][]*actions.InputSnapshot{}, expected: map[string]*actions.InputSnapshot{}, earlier: earlier}
}

func (l *runState) onLoad(checkout *actions.Checkout, _ *workspace.Options) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.checkout = checkout
}

func (l *runState) folders() []string {
	l.mu.Lock()
	checkout := l.checkout
	l.mu.Unlock()
	if checkout == nil {
		return nil
	}
	return checkout.Folders()
}

// Took implements session.Listener.
func (l *runState) Took(ctx context.Context, a *actions.Action, rewritten bool) {
	l.add(a.Step.Name, actions.InputsOfHit(ctx, a))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wrote = l.wrote || a.Step.AutoOutputs && rewritten
}

func (l *runState) add(step string, inputs *actions.InputSnapshot) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.earlier[step] = inputs
	if !slices.ContainsFunc(l.inputs[step], inputs.Same) {
		l.inputs[step] = append(l.inputs[step], inputs)
	}
}

// Starting implements session.Listener.
func (l *runState) Starting(ctx context.Context, a *actions.Action) func(*actions.Launch, *access.Trace, bool) {
	name, rewrites := a.Step.Name, 0
	l.mu.Lock()
	earlier := l.earlier[name]
	l.mu.Unlock()
	expected := actions.InputsBeforeRun(ctx, a, earlier)
	l.mu.Lock()
	defer l.mu.Unlock()
	if a.Step.AutoOutputs {
		rewrites = 1
	} else {
		l.expected[name] = expected
	}
	l.rewriting += rewrites
	return func(launch *actions.Launch, trace *access.Trace, stored bool) {
		switch {
		case ctx.Err() != nil || trace == nil && a.OnWorker: // it will run again
		case trace == nil:
			l.add(name, expected)
		default:
			l.add(name, actions.InputsOfRun(ctx, launch, trace, stored))
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.expected, name)
		l.rewriting, l.wrote = l.rewriting-rewrites, l.wrote || trace != nil && wroteBeyondOutputs(a, trace)
	}
}

func wroteBeyondOutputs(a *actions.Action, trace *access.Trace) bool {
	switch {
	case !trace.Isolated && !trace.Observed:
		return true
	case a.Step.AutoOutputs:
		return len(trace.Changes) > 0
	}
	return !trace.Isolated && slices.ContainsFunc(trace.Changes, func(change access.Change) bool { return !a.Claim().Owns(change.Path) })
}

// snapshots returns each step's inputs, with those expected of an attempt under way.
func (l *runState) snapshots() map[string][]*actions.InputSnapshot {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := maps.Clone(l.inputs)
	for step, expected := range l.expected {
		all[step] = append(slices.Clip(all[step]), expected)
	}
	return all
}

// mayCancel is false while a step such as a formatter is at work, whose changes look like edits.
func (l *runState) mayCancel() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.rewriting == 0
}

func (l *runState) wroteBeyondOutputs() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.wrote
}

// accept takes the checkout as it is now to be up to date. The run must not be under way.
func (l *runState) accept(ctx context.Context, definition [32]byte, cache *actions.Cache, steps []*spec.Step) {
	l.definition, l.selected = definition, make(map[string]bool, len(steps))
	for _, step := range steps {
		l.selected[step.Name] = true
		for i, inputs := range l.inputs[step.Name] {
			l.inputs[step.Name][i] = actions.InputsNow(ctx, actions.Plan(cache, step), inputs)
		}
	}
}
