package view

import (
	"fmt"
	"slices"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/merkle"
	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/cas"
)

// A Part is a share of all that a step can see, beyond its declared inputs and its needs' outputs.
// An unobserved step is keyed by whole parts.
type Part struct {
	view   *View
	starts []pattern.Pattern // their prefixes are where a scan begins
	// ID is the same for all steps for which the part holds the same files.
	ID string
}

// Sources is the part that a fresh clone has.
func Sources(v *View) Part {
	tools := &ToolPaths{Caches: v.tools().Caches}
	sources := v.variant(v.Reader, func(r *rules) {
		r.needs, r.named, r.visible, r.tools = nil, nil, pattern.Set{}, func() *ToolPaths { return tools }
	})
	return Part{sources, []pattern.Pattern{{}}, "sources " + partID(v)}
}

// VisiblePaths is the part that the step's arguments and the tools make visible.
func VisiblePaths(v *View) Part {
	visible := v.variant(v.Reader, func(r *rules) { r.needs, r.named, r.onlyNamed, r.everything = nil, nil, true, false })
	return Part{visible, slices.Concat(v.visible.Include, v.tools().Visible.Include), fmt.Sprint(partID(v), v.visible, v.tools().Visible)}
}

func partID(v *View) string {
	return fmt.Sprint(v.everything, v.Grants.seesIgnored, v.Grants.Step.UnkeyedInputs, v.Grants.Mounts, v.tools().Caches)
}

// Scan returns the part's keyed files as a tree.
func (p Part) Scan(s *merkle.Scanner) (*cas.Folder, error) {
	v := p.view.WithReader(s.Reader)
	keep := func(path string, entry files.Entry) bool {
		at, _ := v.walk.locate(path)
		return !v.Unkeyed(path) && v.shows(at, entry.Kind)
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
