// Package job takes one step through its phases: look up, run, judge, record and deliver.
package job

import (
	"context"
	"strings"
	"sync"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/executor/internal/runner"
	"github.com/tq/tq/executor/internal/writes"
	"github.com/tq/tq/executor/session"
)

// An Env is what the jobs of one run share.
type Env struct {
	Worker *runner.Worker // nil without an engine

	session  *session.Session
	cache    *actions.Cache
	local    *runner.Local
	checkout *writes.Checkout
	// whole ends at an interrupt only. A pass is recorded under it, even if another step's failure has stopped the run.
	whole context.Context
	// A retry that has lost its worker runs here with no job slot, so only one does at a time.
	slotless sync.Mutex
	turns    sync.Map // of *sync.Mutex; see TakeTurn
	// guessing is held by a step whose automatic outputs are whatever appears, and shared by all others in place.
	guessing sync.RWMutex
}

// NewEnv returns the Env of a run that lasts as long as ctx.
func NewEnv(ctx context.Context, s *session.Session, cache *actions.Cache) *Env {
	env := &Env{
		session: s, cache: cache, whole: ctx,
		local:    &runner.Local{Machine: s.Machine, Getenv: s.Options.Getenv},
		checkout: &writes.Checkout{Root: s.Project.Root, Store: s.Store, Scratch: s.Scratch},
	}
	if s.Engine != nil {
		env.Worker = &runner.Worker{Engine: s.Engine, Scratch: s.Scratch, Warn: s.Events.Warn}
	}
	return env
}

// TakeTurn waits for the steps in place whose files could not be told from this one's.
func (env *Env) TakeTurn(a *actions.Action) (done func()) {
	var names []string
	if _, glob, inFiles := strings.Cut(a.Step.TestReport, ":"); inFiles && a.InPlace() {
		names = append(names, "report "+glob)
	}
	if len(a.Step.Services) > 0 && (a.InPlace() || a.Step.Network) {
		names = append(names, "the host's loopback")
	}
	guesses := a.Step.AutoOutputs && a.InPlace() && !a.Unobserved().None()
	if guesses {
		names = append(names, "automatic outputs")
	}
	var held []sync.Locker
	for _, name := range names {
		turn, _ := env.turns.LoadOrStore(name, &sync.Mutex{})
		held = append(held, turn.(*sync.Mutex))
	}
	switch {
	case !a.Step.Cache: // it may never end
	case guesses:
		held = append(held, &env.guessing)
	case a.InPlace():
		held = append(held, env.guessing.RLocker())
	}
	for _, turn := range held {
		turn.Lock()
	}
	return func() {
		for _, turn := range held {
			turn.Unlock()
		}
	}
}
