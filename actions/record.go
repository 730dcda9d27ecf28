package actions

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tq/tq/actions/internal/fingerprint"
	"github.com/tq/tq/actions/internal/outputs"
	"github.com/tq/tq/actions/internal/results"
	"github.com/tq/tq/actions/internal/snapshot"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/cause"
)

// Collect finds the outputs of a run, and puts their bytes in the store. Its error fails the step.
func Collect(ctx context.Context, l *Launch, trace *access.Trace) (*Outputs, error) {
	a := l.Action
	from := outputs.Source{Trace: trace, Caches: l.Caches, Mounts: l.before.Subject.Grants.Mounts, Secrets: a.Secrets()}
	return outputs.Collect(ctx, a.Claim(), from, a.cache.config.Store)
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

// Record stores a pass, or says why it cannot. Call it before the outputs are delivered.
func Record(ctx context.Context, l *Launch, pass Pass) (*Hit, cause.Cause) {
	if why := unfit(l, pass); !why.None() {
		return nil, why
	}
	a, made := l.Action, pass.Outputs
	if !pass.Trace.Observed && !a.OnWorker {
		if err := a.tools().CheckLocated(ctx); err != nil {
			return nil, cause.From(err)
		}
	}
	k, err := snapshot.KeyOf(ctx, l.before, snapshot.Run{
		Trace: pass.Trace, Unkeyed: l.Unkeyed, Opened: l.openedDocuments(), Outputs: made.Tree, Removed: made.Removed, HoldsRoot: made.HoldsRoot,
		DeliveredTo: func(dir string) bool { return a.cache.tracker().MayHaveChanged(dir, l.position) },
	})
	if err != nil {
		return nil, cause.From(err)
	}
	for _, secret := range a.Secrets() {
		if bytes.Contains(slices.Concat(made.Tree.Tree(), k.Reads.Encode(), []byte(strings.Join(made.Removed, "\x00"))), []byte(secret)) {
			return nil, cause.SecretInName.Of()
		}
	}
	keys := []snapshot.Key{k}
	if a.Step.AutoOutputs {
		if after := snapshot.KeyAfter(l.before.Subject.Grants, k, made.Tree, made.Removed); !slices.Equal(after.Reads, k.Reads) || after.Base.Inputs.Digest() != k.Base.Inputs.Digest() {
			keys = append(keys, after)
		}
	}
	result := newResult(a)
	result.Duration, result.CPU, result.Processes, result.Tests = pass.Duration, pass.CPU, pass.Processes, pass.Tests
	result.Outputs, result.Removed = made.Tree, made.Removed
	hit := &Hit{}
	for _, k := range keys {
		hit.reads = k.Reads
		hit.Result, err = results.Save(ctx, a.cache.stores, results.Pass{
			Result: result, Log: pass.Log, Stderr: pass.Stderr, Report: pass.Report,
			Base: k.Base, Reads: k.Reads, Stamps: k.Stamps, Seen: fingerprint.Merged(k.Parts),
		})
		if err != nil {
			return nil, cause.From(err)
		}
	}
	return hit, cause.Cause{}
}

// unfit returns a cause if a pass cannot be stored, whatever its key.
func unfit(l *Launch, pass Pass) cause.Cause {
	switch trace, made := pass.Trace, pass.Outputs; {
	case made.WithSecret != "":
		return cause.SecretInOutput.Of(made.WithSecret)
	case made.StoreErr != nil:
		return l.Action.cache.stores.DiskFailed(made.StoreErr)
	case trace.Incomplete != "":
		return cause.TraceIncomplete.Of(trace.Incomplete)
	case trace.Observed != l.Unobserved.None() || trace.Isolated == l.InPlace:
		return cause.SandboxFailed.Of()
	case l.Action.Step.AutoOutputs:
		return outputs.ForeignWrite(l.Action.Claim(), trace)
	}
	return cause.Cause{}
}
