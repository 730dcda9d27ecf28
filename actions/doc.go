// Package actions answers one question: is this work done already?
//
// It joins the packages below it in a few calls, each of which takes a value and gives one:
//
//	Plan → Action → FastLookup or Lookup → Hit
//	                Prepare → Launch → (the command runs) → Collect → Record → Hit
//
// A result is stored only if its step passed and nothing in its key changed while it ran. It is
// taken only where every read has the same value today. The package starts no step, and writes
// nothing in the checkout outside .tq.
package actions

import (
	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"

	"context"

	"github.com/tq/tq/actions/internal/reuse"

	"github.com/tq/tq/actions/internal/checkout"
	"github.com/tq/tq/actions/internal/explain"
	"github.com/tq/tq/actions/internal/outputs"
	"github.com/tq/tq/actions/internal/results"
	"github.com/tq/tq/actions/internal/state"
	"github.com/tq/tq/actions/internal/view"
)

// These are the values of the internal packages that callers meet.
type (
	// A Result is a pass of a step, or the withdrawal of one.
	Result = results.Result
	// A Catalog reads a store's results for people.
	Catalog = results.Catalog
	// A PackInfo describes the work inside a step that is kept for its next run.
	PackInfo = results.PackInfo
	// A Recording is the stored traces of a step's tests.
	Recording = results.Recording
	// A Receipt says what a result's key is made of.
	Receipt = results.Receipt
	// An Explanation says why a step has no result, or which it has.
	Explanation = explain.Explanation
	// An Origin says where a result comes from.
	Origin = explain.Origin
	// A Difference is one thing in which two keys differ.
	Difference = explain.Difference
	// History is how a step's last run went.
	History = state.History
	// A Claim is the paths that one step's outputs may take.
	Claim = outputs.Claim
	// Outputs is what a step that passed has made.
	Outputs = outputs.Made
	// A Delivery is a plan to change the outputs in the checkout.
	Delivery = outputs.Delivery
	// A Placed is a path that a delivery put in place or removed.
	Placed = outputs.Placed
	// A Standing is whose content a file in the checkout has.
	Standing = outputs.Standing
	// A ReuseReport says what was reused inside a step.
	ReuseReport = reuse.Report
	// Hiding says which workspace paths a step must not see.
	Hiding = view.Hiding
	// A Mask is the paths that most steps do not see.
	Mask = view.Mask
	// A DerivedFile holds something worked out from one file of the checkout.
	DerivedFile = checkout.DerivedFile
)

// The standings.
const (
	Foreign  = outputs.Foreign
	Guessed  = outputs.Guessed
	Doubtful = outputs.Doubtful
	MadeByTq = outputs.MadeByTq
)

// Compare lists how the keys of two passes differ, and how their outputs do.
func Compare(ctx context.Context, c Catalog, old, now *Result) (keys, outputs []Difference, err error) {
	return explain.Compare(ctx, c, old, now)
}

// MergeEntries returns what a store should keep of two entries that were written for one key at once.
func MergeEntries(newer, older *repb.ActionResult) *repb.ActionResult {
	return results.MergeEntries(newer, older)
}
