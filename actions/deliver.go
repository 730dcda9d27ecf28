package actions

import (
	"github.com/tq/tq/cas"
)

// CurrentOutputs returns what the checkout holds where the given outputs go.
func CurrentOutputs(a *Action, want *cas.Folder, removed []string) (*cas.Folder, error) {
	return a.Claim().Current(a.cache.checkout.Tree.FreshReader(), want, removed)
}

// Deliver has move change the step's outputs in the checkout from have to want, and takes note
// of the paths that it returns. l is the run that made the outputs, or nil for a hit.
func Deliver(a *Action, l *Launch, have, want *cas.Folder, move func(*Delivery) []Placed) {
	var since int64
	if l != nil && !l.InPlace {
		since = l.before.Tick
	}
	tracker := a.cache.tracker()
	d := tracker.Begin(a.Claim(), have, want, since)
	tracker.End(d, move(d))
}

// Assume makes later lookups see a result as delivered, for a preview. The checkout must not be saved afterwards.
func Assume(a *Action, result *Result) error {
	a.cache.rewritten.Store(true)
	return a.Claim().Assume(result.Outputs, result.Removed)
}
