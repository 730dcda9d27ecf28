package outputs

import (
	"slices"
	"strings"
	"sync"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/paths"
)

// MarkBuiltByHand marks as leftovers what the tools' own builds have left where steps build, so that a step in
// place does not take that for its own earlier work. inPlace is asked only if there is something to mark.
func MarkBuiltByHand(l *view.Layout, project *spec.Project, inPlace func() bool) {
	v := view.FreshClone(l)
	grants := sync.OnceValue(func() (all []*view.Grants) {
		for _, step := range project.Steps {
			g, _ := view.NewGrants(l, step) // the WORKSPACE's loader has checked its patterns
			all = append(all, g)
		}
		return all
	})
	for _, path := range leftByTools(v, project, inPlace) {
		node, _ := v.Reader.Find(l.Checkout.Top, path)
		mark, isDir := node.Mark(), v.Reader.Stat(node).Kind == files.Dir
		ignored := isDir && v.IgnoresFolder(path) || !isDir && v.Ignores(path)
		switch {
		case !ignored || isGranted(l, grants(), path):
			unmarkByHand(v, node)
		case mark.By > files.NoStep && mark.By != view.ByHand && (isDir || v.Owner(path) != nil):
		case inPlace():
			markByHand(v, node)
		}
	}
}

// leftByTools returns the paths that a tool's leaves match in the folders where steps build. A
// folder counts only for automatic outputs, since other steps have said which folders they write.
func leftByTools(v *view.View, project *spec.Project, inPlace func() bool) (found []string) {
	automatic := map[string]bool{}
	for _, step := range project.Steps {
		if !step.Sandbox || !step.Cache || step.Edits || step.AdHoc {
			continue
		}
		automatic[step.Dir] = automatic[step.Dir] || step.AutoOutputs
	}
	for _, p := range project.Packages {
		for above := range paths.Upwards(p.Dir) {
			if auto, builds := automatic[above]; builds {
				automatic[p.Dir] = automatic[p.Dir] || auto
			}
		}
	}
	top := v.Grants.Layout.Checkout.Top
	for dir, auto := range automatic {
		for _, tool := range project.Tools {
			isThere := func(name string) bool { return v.Reader.KindAt(top, paths.Join(dir, name)) != files.Absent }
			for _, glob := range tool.Leaves {
				glob, ofFolders := strings.CutSuffix(glob, "/")
				if ofFolders && !auto || len(tool.When) > 0 && !slices.ContainsFunc(tool.When, isThere) {
					continue
				}
				below, name := paths.Split(glob)
				switch parent := paths.Dir(paths.Join(dir, glob)); {
				case below == "**" && inPlace():
					found = append(found, named(v, dir, name, ofFolders, true)...)
				case below != "**" && !v.IgnoresFolder(parent):
					found = append(found, named(v, parent, name, ofFolders, false)...)
				}
			}
		}
	}
	return found
}

// named returns the files or folders in dir whose names match a glob. A deep search leaves out hidden folders and those of tools.
func named(v *view.View, dir, glob string, ofFolders, deep bool) (found []string) {
	l := v.Grants.Layout
	node, reached := v.Reader.Find(l.Checkout.Top, dir)
	if !reached {
		return nil
	}
	entries, _ := v.Reader.List(node)
	for _, entry := range entries {
		name, isDir := entry.Node.Name(), entry.Kind == files.Dir
		if path := paths.Join(dir, name); isDir == ofFolders && paths.MatchesName([]string{glob}, name) {
			found = append(found, path)
		} else if deep && isDir && name[0] != '.' && !l.MayBeToolPath(name) && !l.Private(path) && l.Owners.Of(path) == nil {
			found = append(found, named(v, path, glob, ofFolders, true)...)
		}
	}
	return found
}

// isGranted reports whether some step names a path, or something in it.
func isGranted(l *view.Layout, grants []*view.Grants, path string) bool {
	meets := func(other string) bool { return paths.Within(other, path) || paths.Within(path, other) }
	return l.Owners.Of(path) != nil || l.Owners.Reach(path) || slices.ContainsFunc(grants, func(g *view.Grants) bool {
		if paths.Within(g.Step.Dir, path) || slices.ContainsFunc(g.Mounts, meets) {
			return true
		}
		for _, p := range g.Inputs.Include {
			if paths.Within(p.Prefix(), path) {
				return true
			}
		}
		return g.Visible.Covers(path) || g.Visible.Reaches(path) || g.Unkeyed.Covers(path) || g.Unkeyed.Reaches(path)
	})
}

func markByHand(v *view.View, node *files.Node) {
	co, mark := v.Grants.Layout.Checkout, files.Mark{By: view.ByHand}
	if v.Reader.Stat(node).Kind == files.Dir {
		entries, _ := v.Reader.List(node)
		for _, entry := range entries {
			if by := entry.Node.Mark().By; by <= files.NoStep || by == view.ByHand {
				markByHand(v, entry.Node)
			}
		}
	} else if info, digest, err := v.Reader.Hash(node); err == nil {
		mark.Sum, mark.Guessed = files.SumOf(digest, info.Target), true
	}
	setMark(co, node, mark)
}

func unmarkByHand(v *view.View, node *files.Node) {
	if node.Mark().By != view.ByHand {
		return
	}
	v.Grants.Layout.Checkout.Tree.SetMark(node, files.Mark{By: files.NoStep})
	for _, child := range v.Reader.Marked(node) {
		unmarkByHand(v, child)
	}
}
