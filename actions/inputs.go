package actions

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/cas"
)

// An expansion finds the files and links that input patterns match.
type expansion struct {
	*view
	set     patternSet
	follow  bool // also take what links lead to, within the workspace
	matches map[string]*files.Node
	err     error
}

func (v *view) expand(set patternSet, follow bool) (map[string]*files.Node, error) {
	e := &expansion{view: v, set: set, follow: follow, matches: map[string]*files.Node{}}
	for _, p := range set.include {
		e.match(v.places["."], p.Parts, false)
	}
	return e.matches, e.err
}

func (v *view) glob(set patternSet) ([]string, error) {
	matches, err := v.expand(set, false)
	return slices.Sorted(maps.Keys(matches)), err
}

// match takes what parts match in a folder; with no parts, its contents. Once a
// pattern has named something that is ignored, all within is taken.
func (e *expansion) match(in *place, parts []pattern.Part, all bool) {
	if e.err != nil {
		return
	}
	part, rest := pattern.Part{Kind: pattern.Star}, parts
	if len(parts) > 0 {
		part, rest = parts[0], parts[1:]
	}
	switch {
	case part.Kind == pattern.Literal:
		node := in.node.Child(part.Text)
		e.take(in, files.Entry{Node: node, Kind: e.r.Stat(node).Kind}, rest, true, all)
		return
	case part.Kind == pattern.DoubleStar && len(rest) > 0:
		e.match(in, rest, all)
		rest = parts
	}
	entries, err := e.r.List(in.node)
	if err != nil {
		e.err = err
	}
	for _, entry := range entries {
		if part.Kind == pattern.DoubleStar && len(rest) > 0 && entry.Kind != files.Dir {
			continue
		}
		if part.Kind != pattern.Glob || part.Match(entry.Node.Name()) {
			e.take(in, entry, rest, part.Kind == pattern.Glob, all)
		}
	}
}

func (e *expansion) take(in *place, entry files.Entry, rest []pattern.Part, named, all bool) {
	isDir := entry.Kind == files.Dir
	if entry.Kind == files.Absent || entry.Kind == files.Other || len(rest) > 0 && entry.Kind == files.File {
		return
	}
	path := join(in.path, entry.Node.Name())
	if e.private(path) || e.set.excludes(path) || !named && entry.Node.Name() == ".git" {
		return
	}
	owner := e.owners.of(path)
	if owner != nil && !e.needs[owner] && (!isDir || e.owners.outputs[owner].coversAll(path)) {
		return
	}
	if !all && (isDir || !named) && (inGitFolder(path) || e.ignores(in, path, isDir)) {
		if !named {
			return
		}
		all = true
	}
	if isDir {
		if depthOf(path) > cas.MaxTreeDepth {
			e.err = errTooDeep(path)
		}
		e.match(e.enter(in, entry.Node, path), rest, all)
		return
	}
	_, again := e.matches[path]
	if len(rest) == 0 || e.follow && entry.Kind == files.Link {
		e.matches[path] = entry.Node
	}
	if len(e.matches) > cas.MaxTreeFiles {
		e.err = errTooMany(path)
	}
	if entry.Kind == files.Link && e.follow && (!again || len(rest) > 0 && named) {
		e.through(entry.Node, rest)
	}
}

// through takes the links on the way from one, and what they lead to.
func (e *expansion) through(link *files.Node, rest []pattern.Part) {
	end, info, links := e.r.Resolve(link.Path())
	for _, node := range links {
		if path, inside := e.relative(node.Path()); inside && e.owners.of(path) == nil {
			e.matches[path] = node
		}
	}
	if path, inside := e.relative(end.Path()); inside && path != "." && info.Kind != files.Absent {
		in, _, _, _ := e.locate(path)
		e.take(in, files.Entry{Node: end, Kind: info.Kind}, rest, true, false)
	}
}

// CheckInputs returns an error for a literal input that is missing, and that no need makes.
func (a *Action) CheckInputs() error {
	if len(a.step.Inputs) == 0 {
		return nil
	}
	if m := a.state.get(a.step.Name).memo; m != nil && m.definition == a.definition() && a.tree.Stands(m.bases[0].saved) {
		return nil
	}
	if err := a.prepare(); err != nil {
		return err
	}
	r := a.tree.Reader()
	for _, p := range a.inputs.include {
		path, literal := p.Literal()
		if !literal {
			continue
		}
		owner := a.owners().of(path)
		if owner != nil && !a.needs[owner] {
			return fmt.Errorf("%s: step %q: the input %s is an output of %q; add that to needs", a.step.Pos, a.step.Name, path, owner.Name)
		}
		node, reached := r.Find(a.top, path)
		kind := r.Stat(node).Kind
		if !reached && kind == files.Link {
			_, info, _ := r.Resolve(join(a.root, path))
			kind, reached = info.Kind, true
		}
		if (!reached || kind == files.Absent) && !a.mayBeMade(path) {
			return fmt.Errorf("%s: step %q: the input %s does not exist; correct it, or use a glob if it may be absent", a.step.Pos, a.step.Name, path)
		}
	}
	return nil
}

func (a *Action) mayBeMade(path string) bool {
	for need := range a.needs {
		if outputs := a.owners().outputs[need]; need.AutoOutputs || outputs.covers(path) || outputs.reaches(path) {
			return true
		}
	}
	return false
}
