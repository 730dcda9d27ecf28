package classify

import (
	"slices"

	"github.com/tq/tq/actions/internal/toolchain"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/paths"
)

// A stat counts as a read of the content, since a program with a cache of its own looks at
// nothing else. The one exception is documents that a tool stats only because it scans their folder.

// skimmable returns the globs of the names whose stat says nothing of their content in this run.
func skimmable(in Input, installs []*toolchain.Install) (globs []string) {
	for _, install := range installs {
		globs = append(globs, install.Tool.Skims...)
	}
	keptState := func(a access.Access) bool { return mayHoldFileTimes(in, &a) }
	if len(globs) == 0 || in.View.Grants.Step.AutoOutputs || slices.ContainsFunc(in.Trace.Accesses, keptState) {
		return nil
	}
	return globs
}

// skimmed reports whether a document was looked at only by the programs of tools that skim it.
func (c *classifier) skimmed(a *access.Access, path string) bool {
	if !paths.MatchesName(c.skims, paths.Base(path)) || c.Opened.has(path) {
		return false
	}
	return !slices.ContainsFunc(a.Uses, func(use access.Use) bool {
		return use.Call < 0 || !slices.ContainsFunc(c.installs, func(in *toolchain.Install) bool {
			return paths.MatchesName(in.Tool.Skims, paths.Base(path)) && paths.MatchesName(in.Tool.Programs, paths.Base(c.Trace.Calls[use.Call].Program))
		})
	})
}

// mayHoldFileTimes reports whether the step found a file that an earlier run may have left,
// from which it could tell without opening a document that it is unchanged.
func mayHoldFileTimes(in Input, a *access.Access) bool {
	if !a.Did(access.Look) || !a.Exists || !a.Mode.IsRegular() {
		return false
	}
	v := in.View
	path, inside := v.Grants.Layout.Checkout.Rel(a.Path)
	switch {
	case !inside:
		return paths.WithinAny(a.Path, v.Grants.Writable)
	case view.InGitFolder(path) || v.Grants.Layout.Private(path):
		return false
	case in.Trace.Isolated:
		return v.Unkeyed(path) && !paths.WithinAny(path, v.ToolPaths().Caches)
	}
	return !v.Shows(path) || v.Unkeyed(path) // in place, any ignored file may be a cache
}
