// Package view says what a step may see of the workspace.
//
// By default that is a fresh clone: the files that git tracks or does not ignore, less all
// declared outputs, and the folders that hold them. The sandbox hides what a view does not
// show, lookups hash files through the same view, and after a run what the observer saw is
// compared with it. So a fault in hiding costs a rerun, and never gives a wrong result.
package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/internal/hostpath"

	"github.com/tq/tq/actions/internal/checkout"
	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/paths"
)

// A Layout is what the views of all steps have in common. It is safe for concurrent use.
type Layout struct {
	Checkout *checkout.Checkout
	Owners   *Owners

	tools          []*spec.Tool
	toolNames      []pattern.Part // the first name of each path that a tool adds to a view
	store          string         // the store's path in the workspace, if it lies there
	caches         []string       // of all steps
	needed         map[*spec.Step]bool
	toolPathMakers func() []*spec.Step // the steps with outputs for which MayBeToolPath holds
	strayPaths     files.Shared[string, []string]
}

// NewLayout returns the layout of a project. storeDir is the disk store's real path.
func NewLayout(c *checkout.Checkout, project *spec.Project, storeDir string) *Layout {
	l := &Layout{Checkout: c, Owners: newOwners(project.Steps), tools: project.Tools, needed: map[*spec.Step]bool{}}
	for _, step := range project.Steps {
		l.caches = append(l.caches, step.Caches...)
		for _, need := range step.Needs {
			l.needed[need] = true
		}
	}
	l.store, _ = c.Rel(storeDir)
	for _, tool := range project.Tools {
		set, _ := pattern.ParseSet(slices.Concat(tool.Visible, tool.Caches))
		for _, p := range set.Include {
			if len(p.Parts) > 0 && !slices.Contains(l.toolNames, p.Parts[0]) {
				l.toolNames = append(l.toolNames, p.Parts[0])
			}
		}
	}
	l.toolPathMakers = sync.OnceValue(func() []*spec.Step {
		return slices.DeleteFunc(slices.Clone(project.Steps), func(step *spec.Step) bool {
			return !slices.ContainsFunc(l.Owners.Outputs(step).Include, func(p pattern.Pattern) bool { return l.MayBeToolPath(p.Prefix()) })
		})
	})
	return l
}

// Tools returns the project's tools.
func (l *Layout) Tools() []*spec.Tool { return l.tools }

// Needed reports whether some step needs this one.
func (l *Layout) Needed(step *spec.Step) bool { return l.needed[step] }

// InStepCache reports whether a workspace path lies in the caches of any step.
func (l *Layout) InStepCache(path string) bool { return paths.WithinAny(path, l.caches) }

// Private reports whether a workspace path is tq's own.
func (l *Layout) Private(path string) bool {
	return paths.Within(path, checkout.OwnFolder) || l.store != "" && paths.Within(path, l.store)
}

// MayBeToolPath is a quick test that most paths fail, and that all which tools add pass.
func (l *Layout) MayBeToolPath(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		for _, part := range l.toolNames {
			if part.Match(name) {
				return true
			}
		}
	}
	return false
}

// holdsRoot reports whether a path ends as one of the tools' holds_root globs does.
func (l *Layout) holdsRoot(path string) bool {
	dir, name := paths.Split(path)
	tail := paths.Base(dir) + "/" + name
	return slices.ContainsFunc(l.tools, func(t *spec.Tool) bool {
		return paths.MatchesName(t.HoldsRoot, name) || paths.MatchesName(t.HoldsRoot, tail)
	})
}

// InGitFolder reports whether a workspace path is a .git or lies in one.
func InGitFolder(path string) bool {
	return strings.Contains(path, ".git") && paths.HasName(path, ".git")
}

// Grants is how one step's view differs from a fresh clone. It never changes.
type Grants struct {
	Layout *Layout
	Step   *spec.Step
	Needs  map[*spec.Step]bool // direct or not

	Inputs, Visible, Unkeyed pattern.Set
	UnkeyedHost              []string // the host paths of unkeyed_inputs
	Writable                 []string // host paths
	Mounts                   []string // workspace folders whose content is not the checkout's: caches, and the like

	// seesIgnored is set for a step whose job is to change the checkout as it is, such as make clean.
	seesIgnored bool
	autoNeeds   []*spec.Step
	leftovers   files.Maker
}

// NewGrants parses a step's patterns and finds its indirect needs.
func NewGrants(l *Layout, step *spec.Step) (*Grants, error) {
	g := &Grants{Layout: l, Step: step, Needs: map[*spec.Step]bool{}, Mounts: slices.Clip(step.Caches), seesIgnored: step.AutoOutputs && !step.Cache, leftovers: LeftoversOf(step)}
	var unkeyed []string
	for _, path := range step.UnkeyedInputs {
		if hostpath.IsAbs(path) || strings.HasPrefix(path, "~/") {
			g.UnkeyedHost = append(g.UnkeyedHost, l.Checkout.HostPath(path))
		} else {
			unkeyed = append(unkeyed, path)
		}
	}
	var errs [4]error
	g.Inputs, errs[0] = pattern.ParseSet(step.Inputs)
	g.Visible, errs[1] = pattern.ParseSet(step.Visible)
	g.Unkeyed, errs[2] = pattern.ParseSet(unkeyed)
	_, errs[3] = pattern.ParseSet(step.Outputs)
	if err := cmp.Or(errs[:]...); err != nil {
		return g, fmt.Errorf("%s: step %q: %w", step.Pos, step.Name, err)
	}
	for queue := slices.Clone(step.Needs); len(queue) > 0; queue = queue[1:] {
		if need := queue[0]; !g.Needs[need] {
			g.Needs[need] = true
			if need.AutoOutputs {
				g.autoNeeds = append(g.autoNeeds, need)
			}
			queue = append(queue, need.Needs...)
		}
	}
	for _, path := range step.Writable {
		path = l.Checkout.HostPath(path)
		g.Writable = append(g.Writable, path)
		if inside, ok := l.Checkout.Rel(path); ok {
			g.Mounts = append(g.Mounts, inside)
		}
	}
	if l.store != "" {
		g.Mounts = append(g.Mounts, l.store)
	}
	return g, nil
}

// Outputs returns the step's own output patterns.
func (g *Grants) Outputs() pattern.Set { return g.Layout.Owners.Outputs(g.Step) }
