package writes

import (
	"github.com/tq/tq/actions"
)

// Prepare readies the checkout and the caches for a command that is about to start.
func (c *Checkout) Prepare(l *actions.Launch) (Run, error) {
	if !l.InPlace {
		return isolated{c, l}, seedCaches(c, l)
	}
	run, err := moveOutputsAside(c, l)
	if err != nil || !l.Action.Step.Edits {
		return run, err
	}
	return keepVersions(c, l, run)
}
