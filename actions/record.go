package actions

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tq/tq/internal/paths"

	"github.com/tq/tq/actions/internal/git"
	"github.com/tq/tq/actions/internal/view"

	"github.com/tq/tq/actions/readset"

	"github.com/tq/tq/actions/internal/fingerprint"
	"github.com/tq/tq/actions/internal/outputs"
	"github.com/tq/tq/actions/internal/results"
	"github.com/tq/tq/actions/internal/snapshot"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/cause"
)

// Collect finds the outputs of a run, and puts their bytes in the store. Its error fails the step.
func Collect(ctx context.Context, l *Launch, trace *access.Trace) (*Outputs, error) {
	a, g := l.Action, l.before.Subject.Grants
	if path := view.BrokenPromise(g, trace); path != "" {
		return nil, fmt.Errorf("it read %s, which its reads leave out; add that there", path)
	}
	if trace.Isolated {
		if path := git.LostWrite(ctx, g.Layout.Checkout.Root, trace.Writes, trace.Changes, !a.Step.AdHoc || a.Step.Network); path != "" {
			return nil, fmt.Errorf("it changed %s, and a sandbox keeps no change to the repository; use sandbox = False, or --no-sandbox", path)
		}
	}
	from := l.source(trace)
	a.readSecret = trace.Observed && l.strayedIntoSecrets(trace) != ""
	from.Withhold = a.readSecret
	made, err := outputs.Collect(ctx, a.Claim(), from, a.cache.config.Store)
	if err == nil && l.InPlace {
		a.cache.tracker().MarkInPlace(a.Claim(), trace, made)
	}
	return made, err
}

func (l *Launch) source(trace *access.Trace) outputs.Source {
	mounts := slices.Clone(l.before.Subject.Grants.Mounts)
	for _, cache := range l.Caches {
		mounts = append(mounts, cache.Target)
	}
	return outputs.Source{
		Trace: trace, Caches: l.Caches, Mounts: mounts, Exposed: l.Exposed,
		Secrets: l.Action.Secrets(), Tick: l.before.Tick,
	}
}

// A Pass is a run of a step that succeeded.
type Pass struct {
	Trace       *access.Trace
	Outputs     *Outputs
	Log, Stderr string // files; Stderr is "" where Log holds both streams
	Tests       []byte // a short JSON summary, which FastLookup gives too
	Report      []byte // all the tests' outcomes
	Duration    time.Duration
	CPU         time.Duration
	Processes   int
}

// Record stores a pass, or says why it cannot. Call it before the outputs are delivered. For a step that stores nothing, it gives neither.
func Record(ctx context.Context, l *Launch, pass Pass) (*Hit, cause.Cause) {
	a, made := l.Action, pass.Outputs
	keep := l.KeepsCaches(made.Tree)
	if !a.Stores() && !keep {
		return nil, cause.Cause{}
	}
	k, why := keyOf(ctx, l, pass)
	if why.None() && keep {
		l.Keep(k.Base, k.Reads)
	}
	if !a.Stores() {
		return nil, cause.Cause{}
	} else if !why.None() {
		return nil, why
	}
	for _, secret := range a.Secrets() {
		if bytes.Contains(slices.Concat(made.Tree.Tree(), k.Reads.Encode(), []byte(strings.Join(made.Removed, "\x00"))), []byte(secret)) {
			return nil, cause.SecretInName.Of()
		}
	}
	result := newResult(a)
	result.Duration, result.CPU, result.Processes, result.Tests = pass.Duration, pass.CPU, pass.Processes, pass.Tests
	result.Outputs, result.Removed = made.Tree, made.Removed
	saved, err := results.Save(ctx, a.cache.stores, results.Pass{
		Result: result, Log: pass.Log, Stderr: pass.Stderr, Report: pass.Report,
		Base: k.Base, Reads: k.Reads, Stamps: k.Stamps, Seen: fingerprint.Merged(k.Parts),
	})
	if err != nil {
		return nil, cause.From(err)
	}
	return &Hit{Result: saved, reads: k.Reads}, cause.Cause{}
}

func keyOf(ctx context.Context, l *Launch, pass Pass) (k snapshot.Key, _ cause.Cause) {
	if why := unfit(l, pass); !why.None() {
		return k, why
	}
	a, made := l.Action, pass.Outputs
	if !pass.Trace.Observed && !a.OnWorker {
		if err := a.tools().CheckLocated(ctx); err != nil {
			return k, cause.From(err)
		}
	}
	var how []string
	if made.HoldsRoot {
		how = append(how, readset.CheckoutPath)
	}
	if path := a.Claim().Undeclared(pass.Trace); path != "" {
		if a.cache.layout().Needed(a.Step) || !a.Step.Sandbox {
			return k, cause.WroteUndeclared.Of(path)
		}
		how = append(how, readset.Unneeded)
	}
	strayed := l.strayedIntoSecrets(pass.Trace)
	if strayed != "" && pass.Trace.Observed {
		return k, cause.ReadSecretFile.Of(strayed)
	}
	if a.private() || strayed != "" {
		how = append(how, readset.Machine, readset.Secrets)
	}
	if l.GuessesOutputs() { // they may be the user's files
		how = append(how, readset.Machine)
	}
	k, err := snapshot.KeyOf(ctx, l.before, snapshot.Run{
		Trace: pass.Trace, Unkeyed: l.Unkeyed, Opened: l.openedDocuments(), How: how, Inherited: l.Inherited,
		DeliveredTo: func(dir string) bool { return a.cache.tracker().MayHaveChanged(dir, l.position) },
	})
	return k, cause.From(err)
}

// unfit returns a cause if a pass cannot be stored, whatever its key.
func unfit(l *Launch, pass Pass) cause.Cause {
	switch trace, made := pass.Trace, pass.Outputs; {
	case len(made.WithSecret) > 0:
		return cause.SecretInOutput.Of(paths.Base(made.WithSecret[0]))
	case made.StoreErr != nil:
		return l.Action.cache.stores.DiskFailed(made.StoreErr)
	case trace.Incomplete != "":
		return cause.TraceIncomplete.Of(trace.Incomplete)
	case trace.Observed != l.Unobserved.None() || trace.Isolated == l.InPlace:
		return cause.SandboxFailed.Of()
	case len(made.Disputed) > 0:
		return cause.FileChanged.Of(made.Disputed[0])
	case len(trace.Outside) > 0:
		return cause.ReachedOutside.Of(trace.Outside[0])
	case l.Action.Step.AutoOutputs:
		return l.Action.Claim().ForeignWrite(trace)
	}
	return cause.Cause{}
}
