// Package outputs knows a step's outputs: which paths they may take, what a run made, and what the checkout holds now.
package outputs

import (
	"fmt"
	"path"

	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// A Claim is the paths that one step's outputs may take.
type Claim struct {
	Layout  *view.Layout
	Step    *spec.Step
	grants  *view.Grants
	inPlace func() bool
	secret  func() bool // one reaches the step
}

// ClaimOf returns a step's claim.
func ClaimOf(g *view.Grants, inPlace, secret func() bool) Claim {
	return Claim{g.Layout, g.Step, g, inPlace, secret}
}

// HidesOld reports whether the step starts without its old outputs.
func (c Claim) HidesOld() bool { return !c.Step.AutoOutputs || !c.Step.AdHoc }

func (c Claim) patterns() pattern.Set { return c.Layout.Owners.Outputs(c.Step) }

// Owns reports whether a workspace path can be an output of the step.
func (c Claim) Owns(path string) bool {
	switch {
	case c.Layout.Private(path):
		return false
	case c.Step.AutoOutputs:
		owner := c.Layout.Owners.Of(path)
		return owner == c.Step || !view.InGitFolder(path) && (owner == nil || !c.Step.Cache || c.grants.Needs[owner])
	}
	return !paths.Within(path, ".git") && c.patterns().Covers(path)
}

// Declared reports whether a workspace path is an output of any step, and whether one may lie below it.
func (c Claim) Declared(path string) (owned, holdsOwned bool) {
	return c.Layout.Owners.Of(path) != nil, c.Layout.Owners.Reach(path)
}

// missing returns a pattern of the step that matches nothing in outputs, or "".
func (c Claim) missing(outputs *cas.Folder) string {
	matches := func(p pattern.Pattern) bool {
		if path, literal := p.Literal(); literal {
			_, found := outputs.Find(path)
			return found
		}
		for path := range outputs.All() {
			if p.Covers(path) {
				return true
			}
		}
		return false
	}
	for _, p := range c.patterns().Include {
		if !matches(p) {
			return p.Text
		}
	}
	return ""
}

// Check refuses outputs that would write anything but what the step may, or that lack what it declares.
func (c Claim) Check(outputs *cas.Folder, removed []string) error {
	for name, entry := range outputs.All() {
		if len(entry.Folder.Entries()) == 0 && !c.Owns(name) {
			return fmt.Errorf("%q is no output of the step", name)
		}
	}
	for _, name := range removed {
		if name == "." || path.Clean(name) != name || !hostpath.IsLocal(name) || !c.Owns(name) {
			return fmt.Errorf("the step may not remove %q", name)
		}
	}
	if missing := c.missing(outputs); missing != "" {
		return fmt.Errorf("it lacks the output %s", missing)
	}
	return nil
}
