package actions

import (
	"context"
	"slices"
	"time"

	"github.com/tq/tq/actions/internal/snapshot"
	"github.com/tq/tq/internal/access"

	"github.com/tq/tq/actions/internal/explain"
	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/fingerprint"
	"github.com/tq/tq/actions/internal/results"
	"github.com/tq/tq/actions/internal/state"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/cause"
)

// A Hit is a result that a step has found or made.
type Hit struct {
	Result *Result

	reads    readset.Set
	entries  []state.EntryStamp
	download func() error  // or nil
	reader   *files.Reader // of the lookup that found it; nil for a result that was just made
}

// Download brings a hit's blobs to disk, if its lookup has not.
func (h *Hit) Download() error {
	if h.download == nil {
		return nil
	}
	return h.download()
}

// A Purpose says how much a lookup does.
type Purpose int

// The purposes of a lookup.
const (
	ToDeliver Purpose = iota // a hit has its blobs on disk, but for any that were lost there
	ToKnow                   // a hit's outputs stay on the remote
	ToExplain                // likewise, and a miss asks the remote too for the nearest result
)

// Lookup returns a result that the step may take. Else it says why there is none.
func Lookup(ctx context.Context, a *Action, purpose Purpose) (*Hit, Explanation, error) {
	if why := a.whyTakesNothing(); !why.None() {
		return nil, Explanation{Cause: why}, nil
	}
	query, f, err := newQuery(ctx, a)
	if err != nil {
		return nil, Explanation{}, err
	}
	query.NoOutputs = purpose != ToDeliver
	found, miss := results.Find(ctx, a.cache.stores, query)
	if found == nil && a.Step.Portable {
		found = findAsCommitted(ctx, a, query, f)
	}
	if found != nil {
		return &Hit{found.Result, found.Reads, found.Entries, found.Download, f.View.Reader}, Explanation{Cached: true, Nearest: explain.OriginOf(found.Result)}, nil
	}
	return nil, explain.Miss(ctx, explain.Lookup{
		Miss: miss, Today: f, Stores: a.cache.stores, Scopes: query.Scopes, Record: a.record(),
		Observed: func() bool { return a.Unobserved().None() },
	}, purpose == ToExplain), nil
}

// WhyLost says why the outputs of a hit could not be delivered.
func WhyLost(err error) cause.Cause { return results.Loss(err, cause.NotDelivered) }

// Withdraw is for a step whose command has failed by itself. It ends, for the readers of the
// run's own scope, every pass that a lookup would have found, and returns the key of one.
func Withdraw(ctx context.Context, l *Launch, trace *access.Trace) (_ cas.Key, found bool) {
	a := l.Action
	a.SetNotStored(cause.Cause{})
	// A lookup is of the checkout as it is now, which may not be what failed.
	if !a.Stores() || !snapshot.Unchanged(ctx, l.before, trace) {
		return cas.Key{}, false
	}
	query, _, err := newQuery(ctx, a)
	if err != nil {
		return cas.Key{}, false
	}
	policy := a.cache.config.Policy
	query.Scopes = slices.Compact(slices.Concat([]scope.Scope{policy.Write}, policy.Take, []scope.Scope{scope.Trusted}))
	return results.Withdraw(ctx, a.cache.stores, query, func() Result { return newResult(a) })
}

// newResult says who makes a result, and when.
func newResult(a *Action) Result {
	policy := a.cache.config.Policy
	return Result{Step: a.Step.Title(), Scope: policy.Write, Made: time.Now(), TTL: a.Step.TTL, Commit: a.cache.commit(), RunURL: policy.RunURL}
}

func newQuery(ctx context.Context, a *Action) (q results.Query, f *fingerprint.Fingerprinter, err error) {
	a.cache.Throttle(func() { f, err = a.fingerprint(ctx, a.cache.checkout.Tree.Reader()) })
	if err != nil {
		return q, nil, err
	}
	return results.Query{Base: f.Base, Scopes: a.cache.config.Policy.Take, TTL: a.Step.TTL, Checker: checker{ctx, a, f}, LastReads: a.record().Reads}, f, nil
}

// checker is a results.Checker for one step.
type checker struct {
	ctx    context.Context
	action *Action
	today  *fingerprint.Fingerprinter
}

func (c checker) Evaluate(reads readset.Set) (today readset.Set, err error) {
	// An observed step has a more exact key to gain by running.
	if reads.Ran(readset.Unobserved) && !reads.Ran(readset.Unobservable) && c.action.Unobserved().None() {
		return nil, nil
	}
	if err := c.today.View.CheckDir(); err != nil {
		return nil, err
	}
	c.action.cache.Throttle(func() { today, err = c.today.Evaluate(reads) })
	return today, err
}

func (c checker) ChangedStamp(digest cas.Digest) (string, error) {
	cache := c.action.cache
	// Steps that run the same programs have the same stamps.
	return cache.stamps.GetLarge(c.today.View.Reader, digest, func(r *files.Reader) (string, error) {
		stamps, err := cache.stores.ReadSet(c.ctx, digest)
		return fingerprint.ChangedStamp(*c.action.planned, r, stamps), err
	})
}

func (c checker) CheckOutputs(r *Result) error { return c.action.Claim().Check(r.Outputs, r.Removed) }
