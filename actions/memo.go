package actions

import (
	"context"
	"slices"
	"time"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/results"
	"github.com/tq/tq/actions/internal/state"
	"github.com/tq/tq/internal/cause"
)

// memoLife is how long a memo stands in for lookups. A real one now and then tells
// the store that the result's blobs are still wanted.
const memoLife = 24 * time.Hour

// FastLookup returns the step's result if nothing that led to it has changed and its outputs are in
// place. It reads no file, and fills only Key, Scope, Made, Duration and Tests. If it returns nil, use Lookup.
func FastLookup(a *Action) *Result {
	c, r := a.cache, a.record()
	m := r.Memo
	if m == nil || !a.whyTakesNothing().None() || m.Definition != a.definition() {
		return nil
	}
	made := time.Unix(0, m.Made)
	if age := time.Since(time.Unix(m.Taken, 0)); age < 0 || age > memoLife || results.Expired(made, a.Step.TTL) {
		return nil
	}
	for i, snapshot := range m.Files {
		// Those past the first, such as the source tree, are shared by many steps, and no declared output lies in them.
		valid := snapshot.Valid
		if i > 0 && !c.Rewritten() {
			valid = snapshot.WasValid
		}
		if !valid(c.checkout.Tree) {
			return nil
		}
	}
	if !m.EntriesValid(c.config.Store.ResultStamp) {
		return nil
	}
	return &Result{Key: r.Key, Scope: r.Scope, Made: made, Duration: m.Duration, Tests: []byte(m.Tests)}
}

// SourcesChanged guesses, before a lookup, that a step will run: a file behind its memo has changed,
// and that is not because its outputs were deleted.
func SourcesChanged(a *Action) bool {
	c := a.cache.checkout
	if m := a.record().Memo; m == nil || m.Files[0].Valid(c.Tree) {
		return false
	}
	outputs := a.cache.layout().Owners.Outputs(a.Step).Include
	return len(outputs) == 0 || c.Tree.Reader().KindAt(c.Top, outputs[0].Prefix()) != files.Absent
}

// SaveMemo notes that a hit's outputs were delivered, so that FastLookup can answer next time.
func SaveMemo(ctx context.Context, a *Action, hit *Hit) {
	memo, result := newMemo(ctx, a, hit), hit.Result
	a.update(func(r *state.Record) {
		r.History, r.NotStored = History{Duration: result.Duration}, cause.Cause{}
		r.Scope, r.Key, r.Reads, r.Memo = result.Scope, result.Key, result.ReadsDigest(), memo
	})
}

func newMemo(ctx context.Context, a *Action, hit *Hit) *state.Memo {
	if !slices.Contains(a.cache.config.Policy.Take, hit.Result.Scope) || hit.reads.AsksGit() {
		return nil
	}
	// A memo must rest on a lookup of the tree as it is now.
	if hit.reader == nil || a.Step.AutoOutputs {
		query, f, err := newQuery(ctx, a)
		if err != nil {
			return nil
		}
		found := results.FindOnDisk(ctx, a.cache.stores, query, hit.reads)
		if found == nil {
			return nil
		}
		hit = &Hit{found.Result, found.Reads, found.Entries, nil, f.View.Reader}
	}
	if !hit.reader.Deps().Valid() {
		return nil // its own delivery has changed what the lookup saw, so the next run makes the memo
	}
	result := hit.Result
	if current, err := a.Claim().Current(hit.reader, result.Outputs, result.Removed); err != nil || current.Digest() != result.Outputs.Digest() {
		return nil
	}
	return &state.Memo{
		Definition: a.definition(), Files: hit.reader.Snapshots(), Entries: hit.entries, Taken: time.Now().Unix(),
		Made: result.Made.UnixNano(), Duration: result.Duration, Tests: string(result.Tests),
	}
}
