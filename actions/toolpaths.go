package actions

import (
	"slices"
	"strings"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/pattern"
)

// toolPaths is the workspace paths that tools add to one view. Most reads are of
// none of them, so they are worked out only when a path's names suggest one.
type toolPaths struct {
	action  *Action
	known   bool
	visible patternSet
	caches  []string
	timed   []string // those of caches that are judged by file times; a step in place has none
}

// toolNames is the first segment of each path that a tool adds.
type toolNames []pattern.Part

func (c *Cache) findToolNames() toolNames {
	var names toolNames
	for _, tool := range c.Project.Tools {
		set, _ := parsePatterns(slices.Concat(tool.Visible, tool.Caches, tool.TimedCaches))
		for _, p := range set.include {
			if len(p.Parts) > 0 && !slices.Contains(names, p.Parts[0]) {
				names = append(names, p.Parts[0])
			}
		}
	}
	return names
}

func (t *toolPaths) concern(path string) bool {
	if t == nil {
		return false
	}
	names := t.action.toolNames()
	for name := range strings.SplitSeq(path, "/") {
		for _, part := range names {
			if part.Match(name) {
				return true
			}
		}
	}
	return false
}

func (t *toolPaths) visibleAt(v *view, path string) patternSet {
	if !t.concern(path) {
		return patternSet{}
	}
	return t.all(v).visible
}

func (t *toolPaths) inCache(v *view, path string) bool {
	return t.concern(path) && withinAny(path, t.all(v).caches) && (!v.inPlace || !withinAny(path, t.timed))
}

func (t *toolPaths) leadsToCache(v *view, dir string) bool {
	return t.concern(dir) && leadsToAny(dir, t.all(v).caches)
}

func (t *toolPaths) all(v *view) *toolPaths {
	if t.known {
		return t
	}
	t.known = true
	a := t.action
	var visible []string
	for dir := range upwards(a.step.Dir) {
		node, reached := v.r.Find(a.top, dir)
		for _, tool := range a.Project.Tools {
			marked := func(name string) bool { return v.r.Stat(node.Child(name)).Kind != files.Absent }
			if !reached || len(tool.When) > 0 && !slices.ContainsFunc(tool.When, marked) {
				continue
			}
			for _, text := range tool.Visible {
				text, excluded := strings.CutPrefix(text, "!")
				if text = join(pattern.Escape(dir), text); excluded {
					text = "!" + text
				}
				visible = append(visible, text)
			}
			for i, path := range slices.Concat(tool.Caches, tool.TimedCaches) {
				// What a need with automatic outputs has built must stay in sight.
				timed := i >= len(tool.Caches)
				if path = join(dir, path); t.suits(v, path) && (!timed || !v.ignoredToo) {
					if t.caches = append(t.caches, path); timed {
						t.timed = append(t.timed, path)
					}
				}
			}
		}
	}
	t.visible, _ = parsePatterns(visible) // the WORKSPACE's loader has checked them
	return t
}

// suits reports whether a tool's cache can be laid at path: not where the step
// makes or needs the folder, nor over the project's own files or inputs.
func (t *toolPaths) suits(v *view, path string) bool {
	a := t.action
	if a.step.AutoOutputs || a.owners().outputs[a.step].covers(path) || withinAny(path, v.mounts) || leadsToAny(path, v.mounts) {
		return false
	}
	if slices.ContainsFunc(slices.Concat(a.inputs.include, a.visible.include), func(p pattern.Pattern) bool { return within(p.Prefix(), path) }) {
		return false
	}
	dir, _ := split(path)
	if owner := a.owners().of(dir); owner != nil && !a.needs[owner] || owner == nil && a.needs[a.owners().of(path)] {
		return false
	}
	in, node, _, reached := v.locate(path)
	if !reached {
		return false
	}
	kind := v.r.Stat(node).Kind
	return kind == files.Absent || kind == files.Dir && (v.rulesIgnore(in, path, true) || !v.ignore().tracks(v.r, path, true))
}
