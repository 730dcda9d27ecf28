package actions

import (
	"context"
	"crypto/sha256"
	"strings"
	"sync"

	"github.com/tq/tq/actions/internal/outputs"

	"github.com/tq/tq/actions/internal/env"
	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/fingerprint"
	"github.com/tq/tq/actions/internal/key"
	"github.com/tq/tq/actions/internal/state"
	"github.com/tq/tq/actions/internal/toolchain"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/actions/internal/wire"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/cause"
)

// An Action is one step in one run, in one place: on this machine or on a worker.
// It serves one goroutine at a time.
type Action struct {
	Step *spec.Step
	// OnWorker is set if a remote engine runs the step. Its key then differs, so that neither place takes the other's results.
	OnWorker bool

	cache *Cache
	env   env.Sources

	readSecret bool // its last run read a file that a secret may be in

	// These are worked out when first needed.
	defined [32]byte
	planned *fingerprint.Subject
}

// Plan returns the action of one of the project's steps. It reads nothing yet.
func Plan(c *Cache, step *spec.Step) *Action {
	a := &Action{Step: step, cache: c, env: env.Sources{Checkout: c.checkout, Step: step, Mode: c.config.ModeEnv}}
	// A worker would be sent the outputs of its needs.
	a.OnWorker = c.config.Engine != "" && step.NeedsThisMachine() == "" && len(a.reachingSecrets()) == 0
	return a
}

// Here returns the action of the same step on this machine.
func (a *Action) Here() *Action { return &Action{Step: a.Step, cache: a.cache, env: a.env} }

// Claim returns the paths that the step's outputs may take.
func (a *Action) Claim() Claim {
	subject, _ := a.subject() // a lookup or a launch has reported its error
	return outputs.ClaimOf(subject.Grants, a.InPlace, sync.OnceValue(func() bool { return a.readSecret || a.private() }))
}

// Stores reports whether a pass of the step is kept in this run.
func (a *Action) Stores() bool { return a.Step.Cache && a.cache.config.Policy.Write != "" }

// whyTakesNothing returns a cause if the step may take no result in this run.
func (a *Action) whyTakesNothing() cause.Cause {
	switch {
	case !a.Step.Cache:
		return cause.CacheOff.Of()
	case len(a.cache.config.Policy.Take) == 0:
		return cause.TakesNothing.Of()
	}
	return cause.Cause{}
}

// InPlace reports whether the step runs on this machine with nothing hidden.
func (a *Action) InPlace() bool {
	if a.OnWorker || !a.Step.Sandbox {
		return !a.OnWorker
	}
	isolates, _ := a.cache.config.Abilities()
	return !isolates
}

// Unobserved returns a cause if the step runs unobserved.
func (a *Action) Unobserved() cause.Cause {
	if a.OnWorker {
		return cause.OnWorker.Of()
	}
	if !a.Step.Observe {
		return cause.ObserveOff.Of()
	}
	if _, observes := a.cache.config.Abilities(); !observes {
		return cause.CannotObserve.Of()
	}
	if r := a.record(); r.Conflict != "" && r.ConflictCommand == a.commandHash() {
		return cause.Conflict.Of(r.Conflict)
	}
	return cause.Cause{}
}

// SetConflict remembers that the step's command cannot live with the observer, until that command changes.
func (a *Action) SetConflict(what string) {
	a.update(func(r *state.Record) { r.Conflict, r.ConflictCommand = what, a.commandHash() })
}

// SetNotStored remembers why the step's last pass left no result.
func (a *Action) SetNotStored(why cause.Cause) {
	a.update(func(r *state.Record) { r.NotStored, r.Memo = why, nil })
}

// CheckInputs returns an error for a literal input that is missing, and that no need makes.
func (a *Action) CheckInputs() error {
	if len(a.Step.Inputs) == 0 {
		return nil
	}
	if m := a.record().Memo; m != nil && m.Definition == a.definition() && m.Files[0].Valid(a.cache.checkout.Tree) {
		return nil
	}
	subject, err := a.subject()
	if err != nil {
		return err
	}
	return view.CheckInputs(subject.Grants)
}

// ToolVersions asks the tools that the step would find for their versions.
func (a *Action) ToolVersions(ctx context.Context) []toolchain.Version {
	return a.tools().Versions(ctx)
}

func (a *Action) record() state.Record { return a.cache.checkout.State.Record(a.Step.Title()) }

func (a *Action) update(change func(*state.Record)) {
	a.cache.checkout.State.Update(a.Step.Title(), change)
}

func (a *Action) commandHash() [32]byte {
	return sha256.Sum256([]byte(strings.Join(a.Step.Cmd, "\x00")))
}

func (a *Action) tools() toolchain.Finder {
	return toolchain.Finder{Host: a.cache.tools, Path: a.env.Path(), Dir: a.Step.Dir}
}

// worker stands in the key for a worker's system and tools, and is "" for a run here.
func (a *Action) worker() string {
	switch {
	case !a.OnWorker:
		return ""
	case len(a.cache.config.Project.Platform) == 0:
		return a.cache.config.Engine // nothing else tells its workers from another engine's
	}
	return "any of the platform"
}

// subject parses the step's patterns and encodes its command. The memo's fast path skips that.
func (a *Action) subject() (fingerprint.Subject, error) {
	if a.planned == nil {
		grants, err := view.NewGrants(a.cache.layout(), a.Step)
		if err != nil {
			return fingerprint.Subject{Grants: grants}, err
		}
		a.planned = &fingerprint.Subject{
			Shared: &a.cache.fingerprints, Grants: grants, Tools: a.tools(), InPlace: a.InPlace, Secrets: a.reachingSecrets,
			Command: a.command(a.Step),
		}
	}
	return *a.planned, nil
}

func (a *Action) command(step *spec.Step) key.Command {
	return key.NewCommand(key.Declared{
		Step: step, Env: a.env.Stored(), SecretsSet: a.env.SecretsSet(), Secrets: a.Secrets(),
		Platform: a.cache.config.Project.Platform, Worker: a.worker(),
	})
}

// fingerprint works out the base action from the files as r finds them.
func (a *Action) fingerprint(ctx context.Context, r *files.Reader) (*fingerprint.Fingerprinter, error) {
	subject, err := a.subject()
	if err != nil {
		return nil, err
	}
	return fingerprint.New(ctx, subject, r)
}

// definition digests all that a lookup depends on, other than files and the store.
func (a *Action) definition() [32]byte {
	if a.defined != [32]byte{} {
		return a.defined
	}
	out := &wire.Writer{Data: make([]byte, 0, 512)}
	out.Hash(a.cache.settings())
	a.Step.KeyedArguments(func(name string, values []string) {
		out.String(name)
		out.Strings(values)
	})
	for _, list := range [...][]string{a.Step.Cmd, a.Step.Writable, a.env.SecretsSet(), {a.Step.Dir, a.worker()}} {
		out.Strings(list)
	}
	a.env.Declared(func(name, value string) {
		out.String(name)
		out.String(value)
	})
	a.defined = sha256.Sum256(out.Data)
	return a.defined
}
