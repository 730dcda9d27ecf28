package actions

import (
	"context"

	"github.com/tq/tq/actions/internal/fingerprint"
	"github.com/tq/tq/actions/internal/results"
	"github.com/tq/tq/actions/readset"
)

// findAsCommitted repeats a query with the line endings and modes of git's index, if this checkout has others.
func findAsCommitted(ctx context.Context, a *Action, q results.Query, today *fingerprint.Fingerprinter) *results.Hit {
	files := a.cache.checkout.Committed()
	if files == nil {
		return nil
	}
	keys := fingerprint.AsCommitted{Today: today, Files: files}
	q.Base, q.Checker = keys.Base(), committedChecker{q.Checker, keys}
	found, _ := results.Find(ctx, a.cache.stores, q)
	return found
}

type committedChecker struct {
	results.Checker
	keys fingerprint.AsCommitted
}

func (c committedChecker) Evaluate(stored readset.Set) (readset.Set, error) {
	today, err := c.Checker.Evaluate(stored)
	if today == nil {
		return nil, err
	}
	return c.keys.Convert(stored, today), nil
}
