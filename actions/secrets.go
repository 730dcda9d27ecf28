package actions

import (
	"maps"

	"github.com/tq/tq/actions/readset"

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
	return a.env.Reaching(maps.Keys(g.Needs), a.InPlace())
}

// private reports whether what the step makes and prints may hold a secret, in any form.
func (a *Action) private() bool { return !a.Step.Shareable && len(a.reachingSecrets()) > 0 }

// strayedIntoSecrets returns a file that a secret may be in, and that the step has read without needing its maker, or "".
// tq may not know that secret's value. Unobserved, the step counts as having read all the sources in its sight.
func (l *Launch) strayedIntoSecrets(trace *access.Trace) string {
	c, g := l.Action.cache.checkout, l.before.Subject.Grants
	if g.Step.Shareable {
		return ""
	}
	v := view.New(g, c.Tree.Reader()).InPlace()
	holdsSecret := func(path string) bool {
		node, reached := v.Reader.Find(c.Top, path)
		if !reached || !node.Mark().Secret {
			return false
		}
		owner := v.Owner(path)
		return !l.Action.private() || owner != nil && owner != g.Step && !g.Needs[owner]
	}
	for _, a := range trace.Accesses {
		if path, inside := c.Rel(a.Path); inside && a.Exists && a.Did(access.Open) && holdsSecret(path) {
			return path
		}
	}
	for path := range l.before.Parts[readset.Sources].All() {
		if holdsSecret(path) {
			return path
		}
	}
	return ""
}
