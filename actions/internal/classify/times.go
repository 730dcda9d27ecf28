package classify

import (
	"slices"

	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/internal/access"
)

// A key holds no file times, since a clean build has nothing to compare them with. A step that
// finds what an older build left may skip work because of them, as make does.

// timeUse is the files that some program of the step looked at and did not open.
type timeUse struct {
	compared     []*access.Access
	sawLeftovers bool
}

func (c *classifier) noteTimes(a *access.Access, path string) {
	step := c.View.Grants.Step
	onlyLooked := func(use access.Use) bool {
		_, isGit := c.git.answered[use.Call]
		return use.Ops&access.Stat != 0 && use.Ops&access.Open == 0 && !isGit
	}
	if c.Trace.Isolated && !step.AdHoc || !a.Exists || !a.Mode.IsRegular() || !slices.ContainsFunc(a.Uses, onlyLooked) {
		return
	}
	c.times.compared = append(c.times.compared, a)
	if step.AdHoc {
		// It sees all that earlier commands made, ignored or not.
		c.times.sawLeftovers = c.times.sawLeftovers || (c.View.Ignores(path) || c.View.WrittenByTq(path)) && !c.View.ToolPaths().Visible.Covers(path)
	} else {
		c.times.sawLeftovers = c.times.sawLeftovers || c.View.Ignores(path) && !c.View.Shows(path) && c.View.Owner(path) == nil
	}
}

// finishTimes binds such a result to these very files.
func (c *classifier) finishTimes() {
	if !c.times.sawLeftovers {
		return
	}
	c.key(readset.How.Of(readset.Machine))
	c.key(readset.How.Of(readset.CheckoutPath))
	for _, a := range c.times.compared {
		c.out.Stamps = append(c.out.Stamps, readset.Stamp.Of(a.Path))
	}
}
