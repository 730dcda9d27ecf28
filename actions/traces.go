package actions

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"github.com/tq/tq/actions/internal/fingerprint"
	"github.com/tq/tq/actions/internal/results"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/cause"
)

// Reads is what one observed run depended on, as its key would hold it.
type Reads struct{ Keyed, Stamps readset.Set }

// ReadsOf returns the reads of a run, whatever its verdict, or why they cannot be trusted.
func ReadsOf(ctx context.Context, l *Launch, trace *access.Trace) (Reads, cause.Cause) {
	k, why := keyOf(ctx, l, Pass{Trace: trace, Outputs: &Outputs{}})
	return Reads{k.Reads, k.Stamps}, why
}

// Today gives the values that a step's reads have now. It looks at each path once, and is safe for concurrent use.
type Today struct {
	// Definition stands for the step's command, variables and arguments, but not for the files of a suite's chunk.
	Definition cas.Digest
	// Inputs stands for its declared inputs and the outputs of its needs.
	Inputs cas.Digest

	mu      sync.Mutex
	action  *Action
	f       *fingerprint.Fingerprinter
	inPlace bool
}

// TodayOf starts to look at the checkout as the step would find it.
func TodayOf(ctx context.Context, a *Action) (*Today, error) {
	f, err := a.fingerprint(ctx, a.cache.checkout.Tree.FreshReader())
	if err != nil {
		return nil, err
	}
	step := *a.Step
	if step.Chunk != nil {
		step.Cmd = step.Chunk.Runner
	}
	return &Today{Definition: a.command(&step).Digest, Inputs: f.Base.Inputs.Digest(), action: a, f: f, inPlace: a.InPlace()}, nil
}

// Value evaluates a read.
func (t *Today) Value(read readset.Read) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.f.Value(read, t.inPlace)
}

// SaveStamps keeps stamps on this machine. It returns their name, which tells that machine too.
func (t *Today) SaveStamps(ctx context.Context, stamps readset.Set) (machine string, name cas.Digest, err error) {
	name, err = t.action.cache.stores.SaveStamps(ctx, stamps.Encode())
	return t.action.cache.config.Store.Identity(), name, err
}

// ChangedStamp returns a path whose saved stamp no longer holds, or "". Another machine's stamps say nothing.
func (t *Today) ChangedStamp(ctx context.Context, machine string, name cas.Digest) (string, error) {
	if machine != t.action.cache.config.Store.Identity() {
		return "", nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return checker{ctx, t.action, t.f}.ChangedStamp(name)
}

func (t *Today) name() results.TracesName {
	return results.TracesName{Step: t.action.Step.Name, Command: t.Definition}
}

// Recordings returns the step's traces that the run may take, the newest first.
func (t *Today) Recordings(ctx context.Context) []Recording {
	if !t.action.whyTakesNothing().None() {
		return nil
	}
	return t.recordings(ctx, t.action.cache.config.Policy.Take)
}

// OwnRecordings returns those of the scope that the run writes to.
func (t *Today) OwnRecordings(ctx context.Context) []Recording {
	if !t.action.Stores() {
		return nil
	}
	return t.recordings(ctx, []scope.Scope{t.action.cache.config.Policy.Write})
}

func (t *Today) recordings(ctx context.Context, scopes []scope.Scope) []Recording {
	return t.action.cache.stores.Recordings(ctx, t.name(), scopes, t.action.Step.TTL)
}

// HoldsSecret reports whether data has the value of a secret that reached the step.
func (t *Today) HoldsSecret(data []byte) bool {
	return slices.ContainsFunc(t.action.Secrets(), func(secret string) bool { return bytes.Contains(data, []byte(secret)) })
}

// SaveRecording stores the step's traces where its pass would go. state differs between states of its sources.
func (t *Today) SaveRecording(ctx context.Context, data []byte, state string, reads []readset.Read) error {
	a := t.action
	if !a.Stores() {
		return nil
	}
	private := a.private() || slices.ContainsFunc(reads, func(r readset.Read) bool { return r.Subject() == readset.How.Of(readset.Machine) })
	return a.cache.stores.SaveRecording(ctx, t.name(), a.cache.config.Policy.Write, data, state, private)
}

// WithdrawRecordings ends those that OwnRecordings gives.
func (t *Today) WithdrawRecordings(ctx context.Context) error {
	return t.action.cache.stores.WithdrawRecordings(ctx, t.name(), t.action.cache.config.Policy.Write)
}

// InGitFolder reports whether a workspace path is the repository's own.
func InGitFolder(path string) bool { return view.InGitFolder(path) }
