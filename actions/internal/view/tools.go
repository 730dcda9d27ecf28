package view

import (
	"slices"
	"strings"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/internal/paths"
)

// ToolPaths is the workspace paths that tools add to one step's view.
type ToolPaths struct {
	Visible pattern.Set
	Caches  []string
}

// findToolPaths looks for each tool's marker files in the step's folder and those above it.
func findToolPaths(g *Grants, w *walker) *ToolPaths {
	t := &ToolPaths{}
	var visible []string
	for dir := range paths.Upwards(g.Step.Dir) {
		node, reached := w.r.Find(w.checkout.Top, dir)
		marked := func(name string) bool { return w.r.Stat(node.Child(name)).Kind != files.Absent }
		for _, tool := range g.Layout.tools {
			if !reached || len(tool.When) > 0 && !slices.ContainsFunc(tool.When, marked) {
				continue
			}
			for _, text := range tool.Visible {
				body, excluded := strings.CutPrefix(text, "!")
				text = paths.Join(pattern.Escape(dir), body)
				if excluded {
					text = "!" + text
				}
				visible = append(visible, text)
			}
			for _, path := range tool.Caches {
				if path = paths.Join(dir, path); suitsCache(g, w, path) {
					t.Caches = append(t.Caches, path)
				}
			}
		}
	}
	t.Visible, _ = pattern.ParseSet(visible) // the WORKSPACE's loader has checked them
	// A folder that is hidden anyway, such as cargo's target, may be where automatic outputs go.
	t.Caches = slices.DeleteFunc(t.Caches, func(path string) bool {
		return !t.Visible.Covers(path) && (g.Step.AutoOutputs || len(g.autoNeeds) > 0 && madeByAny(w, path))
	})
	return t
}

// suitsCache reports whether a tool's cache can be mounted at path: not where the step
// makes or needs the folder, nor over the project's own files or the step's inputs.
func suitsCache(g *Grants, w *walker, path string) bool {
	if g.Step.AutoOutputs && g.Step.AdHoc || g.Outputs().Covers(path) || paths.WithinAny(path, g.Mounts) || paths.HoldsAny(path, g.Mounts) {
		return false
	}
	inside := func(p pattern.Pattern) bool { return paths.Within(p.Prefix(), path) }
	if slices.ContainsFunc(g.Inputs.Include, inside) || slices.ContainsFunc(g.Visible.Include, inside) {
		return false
	}
	owners := g.Layout.Owners
	if owner := owners.Of(paths.Dir(path)); owner != nil && !g.Needs[owner] || owner == nil && g.Needs[owners.Of(path)] {
		return false
	}
	p, reached := w.locate(path)
	kind := w.kind(p)
	if !reached {
		return kind == files.Absent
	}
	return kind == files.Absent || kind == files.Dir && (w.rulesIgnore(p, true) || !w.checkout.Ignore().Tracks(w.r, path, true))
}

func madeByAny(w *walker, path string) bool {
	p, reached := w.locate(path)
	return reached && p.node.Mark().By != 0
}
