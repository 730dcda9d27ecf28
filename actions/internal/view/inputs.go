package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tq/tq/actions/internal/checkout"
	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/merkle"
	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/paths"
)

// Declare returns the files and links that the step's inputs match, and makes the view show them.
func Declare(v *View) (map[string]*files.Node, error) {
	matches, err := expand(v, v.Grants.Inputs, true)
	for path := range matches {
		v.name(path)
	}
	// Naming a file shows the folders above it, which earlier answers could not know.
	for _, f := range v.walk.folders {
		f.shown = lazyBool{}
	}
	return matches, err
}

// Glob returns, sorted, the files that patterns match by the rules of a step's inputs.
func Glob(c *checkout.Checkout, patterns []string) ([]string, error) {
	set, err := pattern.ParseSet(patterns)
	if err != nil {
		return nil, err
	}
	matches, err := expand(FreshClone(NewLayout(c, &spec.Project{}, "")), set, false)
	return slices.Sorted(maps.Keys(matches)), err
}

// CheckInputs returns an error for a literal input that is missing, and that no need makes.
func CheckInputs(g *Grants) error {
	c, owners := g.Layout.Checkout, g.Layout.Owners
	r := c.Tree.Reader()
	for _, p := range g.Inputs.Include {
		path, literal := p.Literal()
		if !literal {
			continue
		}
		if owner := owners.Of(path); owner != nil && !g.Needs[owner] {
			return fmt.Errorf("%s: step %q: the input %s is an output of %q; add that to needs", g.Step.Pos, g.Step.Name, path, owner.Name)
		}
		exists := r.KindAt(c.Top, path) != files.Absent
		if !exists {
			_, info, _ := r.Resolve(paths.Join(c.Root, path)) // it may lie behind a link
			exists = info.Kind != files.Absent
		}
		for need := range g.Needs {
			exists = exists || need.AutoOutputs || owners.Outputs(need).Reaches(path)
		}
		if !exists {
			return fmt.Errorf("%s: step %q: the input %s does not exist; correct it, or use a glob if it may be absent", g.Step.Pos, g.Step.Name, path)
		}
	}
	return nil
}

// An expansion finds the files and links that patterns match.
type expansion struct {
	view    *View
	set     pattern.Set
	follow  bool // also take what links lead to, within the workspace
	matches map[string]*files.Node
	err     error
}

func expand(v *View, set pattern.Set, follow bool) (map[string]*files.Node, error) {
	e := &expansion{view: v, set: set, follow: follow, matches: map[string]*files.Node{}}
	for _, p := range set.Include {
		e.match(v.walk.folders["."], p.Parts, false)
	}
	return e.matches, e.err
}

// match takes what parts match in a folder; with no parts, its contents. ignoredToo is
// set below an ignored folder that the pattern has named.
func (e *expansion) match(in *folder, parts []pattern.Part, ignoredToo bool) {
	if e.err != nil {
		return
	}
	part, rest := pattern.Part{Kind: pattern.Star}, parts
	if len(parts) > 0 {
		part, rest = parts[0], parts[1:]
	}
	switch {
	case part.Kind == pattern.Literal:
		p := in.child(in.node.Child(part.Text))
		e.take(p, e.view.walk.kind(p), rest, true, ignoredToo)
		return
	case part.Kind == pattern.DoubleStar && len(rest) > 0:
		e.match(in, rest, ignoredToo)
		rest = parts
	}
	entries, err := e.view.Reader.List(in.node)
	e.err = cmp.Or(e.err, err)
	for _, entry := range entries {
		if part.Kind == pattern.DoubleStar && len(rest) > 0 && entry.Kind != files.Dir {
			continue
		}
		if part.Kind != pattern.Glob || part.Match(entry.Node.Name()) {
			e.take(in.child(entry.Node), entry.Kind, rest, part.Kind == pattern.Glob, ignoredToo)
		}
	}
}

// take goes on from a place that one part has matched. named is false if that part was a bare * or **.
func (e *expansion) take(p place, kind files.Kind, rest []pattern.Part, named, ignoredToo bool) {
	v, isDir := e.view, kind == files.Dir
	if kind == files.Absent || kind == files.Other || len(rest) > 0 && kind == files.File {
		return
	}
	if v.Grants.Layout.Private(p.path) || e.set.Excludes(p.path) || !named && p.node.Name() == ".git" {
		return
	}
	if owner := v.ownerAt(p, kind); owner != nil && !v.showsOutput(p, owner) && (!isDir || v.owners.outputs[owner].CoversAll(p.path)) {
		return
	}
	if !ignoredToo && (isDir || !named) && (InGitFolder(p.path) || v.walk.ignores(p, isDir)) {
		if !named {
			return
		}
		ignoredToo = true
	}
	if isDir {
		e.err = cmp.Or(e.err, merkle.CheckDepth(p.path))
		e.match(v.walk.enter(p), rest, ignoredToo)
		return
	}
	_, again := e.matches[p.path]
	if len(rest) == 0 || e.follow && kind == files.Link {
		e.matches[p.path] = p.node
	}
	e.err = cmp.Or(e.err, merkle.CheckCount(len(e.matches), p.path))
	if kind == files.Link && e.follow && (!again || len(rest) > 0 && named) {
		e.followLink(p.node, rest)
	}
}

// followLink takes the links on the way from one, and what they lead to.
func (e *expansion) followLink(link *files.Node, rest []pattern.Part) {
	v := e.view
	end, info, links := v.Reader.Resolve(link.Path())
	for _, node := range links {
		if path, inside := v.walk.checkout.Rel(node.Path()); inside && v.Owner(path) == nil {
			e.matches[path] = node
		}
	}
	if path, inside := v.walk.checkout.Rel(end.Path()); inside && path != "." && info.Kind != files.Absent {
		p, _ := v.walk.locate(path)
		e.take(p, info.Kind, rest, true, false)
	}
}
