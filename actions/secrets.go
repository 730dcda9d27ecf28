package actions

import (
	"maps"
	"slices"

	"github.com/tq/tq/actions/internal/env"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/internal/access"
)

// Secrets returns the values that must not be shown or kept, longest first.
func (a *Action) Secrets() []string {
	return a.env.Masked(a.reachingSecrets(), a.cache.secrets(), a.cache.config.Project.Tools)
}

// reachingSecrets returns the values of the secrets that the step gets, or can read in the outputs of its needs.
func (a *Action) reachingSecrets() []string {
	if len(a.cache.secrets()) == 0 {
		return nil
	}
	g, _ := view.NewGrants(a.cache.layout(), a.Step) // a lookup or a launch reports its error
	return a.env.Reaching(maps.Keys(g.Needs))
}

// private reports whether what the step makes and prints may hold a secret, in any form.
func (a *Action) private() bool { return !a.Step.Shareable && len(a.reachingSecrets()) > 0 }

// strayedIntoSecrets reports whether a step in place has read, without needing it, an output that may hold a secret.
func (l *Launch) strayedIntoSecrets(trace *access.Trace) bool {
	c := l.Action.cache
	if !l.InPlace || l.Action.Step.Shareable || len(c.secrets()) == 0 {
		return false
	}
	v := view.New(l.before.Subject.Grants, c.checkout.Tree.Reader())
	return slices.ContainsFunc(trace.Accesses, func(a access.Access) bool {
		path, inside := c.checkout.Rel(a.Path)
		if !inside || !a.Exists || !a.Did(access.Open) {
			return false
		}
		owner := v.Owner(path)
		return owner != nil && len(env.PassesOn(c.checkout, owner)) > 0
	})
}
