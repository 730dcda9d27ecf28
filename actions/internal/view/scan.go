package view

import (
	"fmt"
	"slices"

	"github.com/tq/tq/internal/paths"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/merkle"
	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/cas"
)

// A Part is a share of all that a step can see, beyond its declared inputs and its needs' outputs.
// An unobserved step is keyed by whole parts.
type Part struct {
	view   *View
	starts []pattern.Pattern                  // their prefixes are where a scan begins
	takes  func(path string, isDir bool) bool // nil for all
	// ID is the same for all steps for which the part holds the same files.
	ID string
}

// Sources is the part that a fresh clone has. In place, it also has the ignored files.
func Sources(v *View) Part {
	tools := &ToolPaths{Caches: v.tools().Caches}
	sources := v.variant(v.Reader, func(r *rules) {
		r.needs, r.named = nil, nil
		r.visible, r.tools = pattern.Set{}, func() *ToolPaths { return tools }
	})
	part := Part{view: sources, starts: []pattern.Pattern{{}}, ID: "sources " + partID(v)}
	if step := v.Grants.Step; len(step.Reads) > 0 {
		part.takes, part.ID = v.Grants.Promises, fmt.Sprint(part.ID, step.Dir, step.Reads)
	}
	return part
}

// Named is the sources whose names match globs.
func Named(v *View, globs []string) Part {
	part := Sources(v.variant(v.Reader, func(r *rules) { r.inPlace = false }))
	part.takes = func(path string, isDir bool) bool { return isDir || paths.MatchesName(globs, paths.Base(path)) }
	part.ID = fmt.Sprint("named ", partID(part.view), globs)
	return part
}

// VisiblePaths is the part that the step's arguments and the tools make visible.
func VisiblePaths(v *View) Part {
	visible := v.variant(v.Reader, func(r *rules) { r.needs, r.named, r.onlyNamed, r.everything, r.inPlace = nil, nil, true, false, false })
	return Part{view: visible, starts: slices.Concat(v.visible.Include, v.tools().Visible.Include), ID: fmt.Sprint(partID(v), v.visible, v.tools().Visible)}
}

func namesTrackedOutput(v *View) bool {
	return slices.ContainsFunc(v.Grants.Outputs().Include, func(p pattern.Pattern) bool {
		path, literal := p.Literal()
		return literal && v.walk.checkout.Ignore().Tracks(v.Reader, path, false)
	})
}

func hasLeftovers(v *View) (found bool) {
	v.Grants.Layout.Leftovers(v.Reader, v.Grants.Step, func(string, *files.Node, files.Info) { found = true })
	return found
}

func partID(v *View) string {
	own := "" // set where the step does not see files that others do
	if v.Grants.seesIgnored || v.Grants.Step.AutoOutputs || v.inPlace && hasLeftovers(v) || namesTrackedOutput(v) {
		own = v.Grants.Step.Name
	}
	return fmt.Sprint(own, v.inPlace, v.everything, v.Grants.Step.UnkeyedInputs, v.Grants.Mounts, v.tools().Caches)
}

// Scan returns the part's keyed files as a tree.
func (p Part) Scan(s *merkle.Scanner) (*cas.Folder, error) {
	v := p.view.WithReader(s.Reader)
	keep := func(path string, entry files.Entry) bool {
		if p.takes != nil && !p.takes(path, entry.Kind == files.Dir) || entry.Node.Name() == ".git" || v.Unkeyed(path) {
			return false
		}
		at, _ := v.walk.locate(path)
		return v.shows(at, entry.Kind)
	}
	var tree merkle.Builder
	for _, start := range p.starts {
		path := start.Prefix()
		at, reached := v.walk.locate(path)
		if path == "." {
			return s.Folder(at.node, ".", cas.FolderMode, keep)
		}
		if reached && keep(path, files.Entry{Node: at.node, Kind: v.walk.kind(at)}) {
			if err := s.Add(&tree, at.node, path, keep); err != nil {
				return nil, err
			}
		}
	}
	return tree.Folder(), nil
}
