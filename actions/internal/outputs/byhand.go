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
// place does not take that for its own earlier work. inPlace is asked only where a tool's leaves may apply.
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
	top, globs := v.Grants.Layout.Checkout.Top, map[nameSearch][]string{}
	for dir, auto := range automatic {
		for _, tool := range project.Tools {
			isThere := func(name string) bool { return v.Reader.KindAt(top, paths.Join(dir, name)) != files.Absent }
			for _, glob := range tool.Leaves {
				glob, ofFolders := strings.CutSuffix(glob, "/")
				if ofFolders && !auto || len(tool.When) > 0 && !slices.ContainsFunc(tool.When, isThere) {
					continue
				}
				below, name := paths.Split(glob)
				s := nameSearch{dir, ofFolders, below == "**"}
				if !s.deep {
					s.dir = paths.Dir(paths.Join(dir, glob))
				}
				globs[s] = append(globs[s], name)
			}
		}
	}
	for s, names := range globs {
		if s.deep && inPlace() || !s.deep && !v.IgnoresFolder(s.dir) {
			found = append(found, s.find(v, names)...)
		}
	}
	return found
}

// A nameSearch is for the files, or the folders, in dir. A deep one goes below it, but not into hidden folders or those of tools.
type nameSearch struct {
	dir             string
	ofFolders, deep bool
}

// find returns the paths whose names match a glob.
func (s nameSearch) find(v *view.View, globs []string) (found []string) {
	l := v.Grants.Layout
	node, reached := v.Reader.Find(l.Checkout.Top, s.dir)
	if !reached {
		return nil
	}
	entries, _ := v.Reader.List(node)
	for _, entry := range entries {
		name, isDir := entry.Node.Name(), entry.Kind == files.Dir
		if path := paths.Join(s.dir, name); isDir == s.ofFolders && paths.MatchesName(globs, name) {
			found = append(found, path)
		} else if s.deep && isDir && name[0] != '.' && !l.MayBeToolPath(name) && !l.Private(path) && l.Owners.Of(path) == nil {
			found = append(found, nameSearch{path, s.ofFolders, true}.find(v, globs)...)
		}
	}
	return found
}

// isGranted reports whether some step names a path, or something in it.
func isGranted(l *view.Layout, grants []*view.Grants, path string) bool {
	return l.Owners.Of(path) != nil || l.Owners.Reach(path) || slices.ContainsFunc(grants, func(g *view.Grants) bool {
		if paths.Within(g.Step.Dir, path) || paths.WithinAny(path, g.Mounts) || paths.HoldsAny(path, g.Mounts) {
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
