// Package explain says why a step has no result, and how two keys differ.
package explain

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/tq/tq/actions/internal/fingerprint"
	"github.com/tq/tq/actions/internal/results"
	"github.com/tq/tq/actions/internal/state"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/cause"
)

// An Explanation says why a step has no result, or which it has.
type Explanation struct {
	Cached bool `json:"cached"`
	// Cause is what stands in the way, other than Differences.
	Cause cause.Cause `json:"-"`
	// NotStored is why the step's last pass in this checkout left no result. It says more than Cause.
	NotStored cause.Cause `json:"-"`
	// Nearest is the result that it would take, or else the one that it differs from the least.
	Nearest     *Origin      `json:"nearest,omitempty"`
	Differences []Difference `json:"differences,omitempty"`
}

// An Origin says where a result comes from.
type Origin struct {
	Key    cas.Digest  `json:"key"`
	Scope  scope.Scope `json:"scope"`
	Made   time.Time   `json:"made"`
	Commit string      `json:"commit,omitempty"`
	RunURL string      `json:"run_url,omitempty"`
}

// OriginOf returns where a result comes from, and nil for nil.
func OriginOf(r *results.Result) *Origin {
	if r == nil {
		return nil
	}
	return &Origin{cas.Digest(r.Key), r.Scope, r.Made, r.Commit, r.RunURL}
}

// A Lookup is one that found nothing.
type Lookup struct {
	Miss     results.Miss
	Today    *fingerprint.Fingerprinter
	Stores   *results.Stores
	Scopes   []scope.Scope
	Record   state.Record // the step's, in this checkout
	Observed func() bool  // whether the step would be
}

// Miss compares the step with its nearest result. Unless thorough, it compares with one result only, and asks no remote.
func Miss(ctx context.Context, l Lookup, thorough bool) Explanation {
	if !l.Miss.Cause.None() {
		return Explanation{Cause: l.Miss.Cause}
	}
	var best *Explanation
	for old, from := range candidates(ctx, l, thorough) {
		if e := compareWithToday(l, old); e != nil && (best == nil || len(e.Differences) < len(best.Differences)) {
			best, e.Nearest = e, OriginOf(from)
		}
		if best != nil && !thorough {
			break
		}
	}
	switch {
	case best != nil:
	case l.Record.Failed && !l.Record.Blocked:
		best = &Explanation{Cause: cause.FailedLastTime.Of()}
	case l.Record.Scope != "":
		best = &Explanation{Cause: cause.Gone.Of()}
	default:
		best = &Explanation{Cause: cause.NeverRun.Of()}
	}
	best.NotStored = l.Record.NotStored
	return *best
}

// candidates yields the recipes to compare with, the likeliest first, each with its result if that is known.
func candidates(ctx context.Context, l Lookup, thorough bool) iter.Seq2[*results.Recipe, *results.Result] {
	return func(yield func(*results.Recipe, *results.Result) bool) {
		if disk := l.Stores.OnDisk(); l.Record.Scope != "" {
			if result, err := disk.ByKey(ctx, l.Record.Scope, l.Record.Key); err == nil && !result.Withdrawn {
				if recipe, err := recipeOf(ctx, l, result); err == nil && !yield(recipe, result) {
					return
				}
			}
		}
		// Only a result, and no read set, says which files an unobserved step had.
		unobserved := func(reads readset.Set) bool { return reads.Ran(readset.Unobserved) }
		if thorough || slices.ContainsFunc(l.Miss.Tried, unobserved) {
			for result, recipe := range l.Stores.Latest(ctx, l.Today.View.Grants.Step.Name, l.Scopes, thorough) {
				if !yield(recipe, result) {
					return
				}
			}
		}
		base := l.Today.Base
		for _, reads := range slices.DeleteFunc(slices.Clone(l.Miss.Tried), unobserved) {
			var result *results.Result
			if thorough {
				result = l.Stores.Any(ctx, base.With(cas.Sum(reads.Encode())), l.Scopes)
			}
			if !yield(&results.Recipe{Command: base.Command.Message, Files: base.Inputs, Reads: reads}, result) {
				return
			}
		}
	}
}

// recipeOf spares the parsing of a large tree of inputs where those are today's.
func recipeOf(ctx context.Context, l Lookup, result *results.Result) (*results.Recipe, error) {
	if base := l.Today.Base; base.With(result.ReadsDigest()).Key() == result.Key {
		if reads, err := l.Stores.ReadSet(ctx, result.ReadsDigest()); err == nil && !reads.Ran(readset.Unobserved) {
			return &results.Recipe{Command: base.Command.Message, Files: base.Inputs, Reads: reads}, nil
		}
	}
	return l.Stores.OnDisk().Recipe(ctx, result)
}

func compareWithToday(l Lookup, old *results.Recipe) *Explanation {
	reads, err := l.Today.Evaluate(old.Reads)
	if err != nil {
		return nil
	}
	today := &results.Recipe{Command: l.Today.Base.Command.Message, Files: l.Today.Base.Inputs, Reads: reads}
	unobserved := old.Reads.Ran(readset.Unobserved)
	if unobserved {
		today.Files = fingerprint.Merged(l.Today.Parts).Merge(today.Files)
	}
	e := &Explanation{Differences: markLineEndings(l.Today.View.Grants.Layout.Checkout.Root, differences(old, today))}
	if len(e.Differences) == 0 && unobserved && l.Observed() {
		e.Cause = cause.MadeUnobserved.Of()
	} else if len(e.Differences) == 0 {
		e.Cause = cause.Gone.Of()
	}
	return e
}
