package view

import (
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// Promises reports whether a source lies within what the step's reads argument promises. The
// files of the step's folder and of the folders above it always do, since tools seek their settings there.
func (g *Grants) Promises(path string, isDir bool) bool {
	step := g.Step
	if len(step.Reads) == 0 || paths.WithinAny(path, step.Reads) {
		return true
	}
	if isDir {
		return paths.HoldsAny(path, step.Reads) || paths.Within(step.Dir, path)
	}
	return paths.Within(step.Dir, paths.Dir(path))
}

// BrokenPromise returns a source that an observed step read although its reads argument leaves that out, or "".
func BrokenPromise(g *Grants, trace *access.Trace) string {
	if len(g.Step.Reads) == 0 {
		return ""
	}
	c := g.Layout.Checkout
	v, repo := New(g, c.Tree.Reader()), c.Repository()
	for _, a := range trace.Accesses {
		isDir := a.Mode.IsDir()
		if !a.Exists || isDir && !a.Did(access.List) || !a.Did(access.Look|access.List) || InGitFolder(a.Path) {
			continue
		}
		path, inside := c.Rel(a.Path)
		switch {
		case !inside:
			if repo.Top != "" && paths.Within(a.Path, repo.Top) && !paths.Within(c.Root, a.Path) {
				path, _ = hostpath.Rel(c.Root, a.Path)
				return path
			}
		case g.Promises(path, isDir) || g.Inputs.Covers(path) || isDir && g.Inputs.Reaches(path):
		case v.Shows(path) && v.Owner(path) == nil && !v.Visible(path) && !v.Unkeyed(path):
			return path
		}
	}
	return ""
}
