package view

import (
	"slices"
	"strings"

	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// Promises reports whether a source lies within what the step's reads argument promises. The
// files of the step's folder and of the folders above it always do, since tools seek their settings there.
// Case does not count, since on macOS and Windows a step that names src also reads Src.
func (g *Grants) Promises(path string, isDir bool) bool {
	step := g.Step
	if len(step.Reads) == 0 || slices.ContainsFunc(step.Reads, func(dir string) bool { return withinAnyCase(path, dir) || isDir && withinAnyCase(dir, path) }) {
		return true
	}
	if !isDir {
		path = paths.Dir(path)
	}
	return withinAnyCase(step.Dir, path)
}

func withinAnyCase(path, dir string) bool {
	return paths.Within(strings.ToLower(path), strings.ToLower(dir))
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
