package workspace

import (
	"maps"
	"slices"
	"strings"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/paths"
)

// check links the steps, and refuses what no single definition shows to be wrong.
func (l *loader) check() error {
	if len(l.stepDefs)+len(l.serviceDefs) == 0 {
		return errorAt(l.file+":1", `it defines no step; add one, such as step("test", cmd = "make test")`)
	}
	for _, check := range []func() error{l.link, l.checkCycles, l.attachServices, l.checkOverlaps, l.checkPools, l.checkModes} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

// link resolves needs. A name that no step has stands for the steps name/....
func (l *loader) link() error {
	var groups map[string][]*stepDef
	for _, d := range slices.Concat(l.stepDefs, l.serviceDefs) {
		for _, name := range d.needs {
			if maker := l.byName[name]; maker != nil {
				if maker != d || !d.defaultNeeds {
					d.need(maker)
				}
				continue
			}
			if groups == nil {
				groups = l.groups()
			}
			if groups[name] == nil {
				known := slices.AppendSeq(slices.Collect(maps.Keys(l.byName)), maps.Keys(groups))
				return errorAt(d.Pos, "step %q: needs: %w", d.Name, unknown("step", name, known, "define it, or take it out"))
			}
			if d.defaultNeeds && paths.Within(d.Name, name) {
				continue
			}
			for _, maker := range groups[name] {
				if maker != d && maker.awaited() {
					d.need(maker)
				}
			}
		}
	}
	return nil
}

func (d *stepDef) need(maker *stepDef) {
	if maker.neededBy != d {
		maker.neededBy = d
		d.Needs = append(d.Needs, maker.Step)
	}
}

func (l *loader) groups() map[string][]*stepDef {
	groups := map[string][]*stepDef{}
	for _, d := range slices.Concat(l.stepDefs, l.serviceDefs) {
		for i := range len(d.Name) {
			if d.Name[i] == '/' {
				groups[d.Name[:i]] = append(groups[d.Name[:i]], d)
			}
		}
	}
	return groups
}

type visitState uint8

const (
	unvisited visitState = iota
	visiting
	visited
)

func (l *loader) checkCycles() error {
	var chain []string
	var visit func(*spec.Step) error
	visit = func(s *spec.Step) error {
		d := l.byName[s.Name]
		switch d.visit {
		case visited:
			return nil
		case visiting:
			cycle := strings.Join(chain[slices.Index(chain, s.Name):], " -> ")
			return errorAt(s.Pos, "steps need each other in a cycle: %s -> %s; take out one of these needs", cycle, s.Name)
		}
		d.visit, chain = visiting, append(chain, s.Name)
		for _, maker := range s.Needs {
			if err := visit(maker); err != nil {
				return err
			}
		}
		d.visit, chain = visited, chain[:len(chain)-1]
		return nil
	}
	for _, d := range slices.Concat(l.stepDefs, l.serviceDefs) {
		if err := visit(d.Step); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) checkPools() error {
	for _, s := range l.project.Steps {
		if s.Pool != "" && l.project.Pools[s.Pool] == 0 {
			known := slices.Collect(maps.Keys(l.project.Pools))
			return errorAt(s.Pos, "step %q: %w", s.Name, unknown("pool", s.Pool, known, "give it a size in workspace(pools = {...})"))
		}
	}
	return nil
}

// checkModes refuses a slip in a mode's only, which would leave steps out of a
// green run. One in skip leaves none out.
func (l *loader) checkModes() error {
	if len(l.project.Modes) == 0 {
		return nil
	}
	tags := map[string]bool{}
	for _, s := range l.project.Steps {
		for _, tag := range s.Tags {
			tags[tag] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.project.Modes)) {
		for _, tag := range l.project.Modes[name].Only {
			if !tags[tag] {
				return errorAt(l.modePos[name], "mode %q: only: %w", name, unknown("tag", tag, slices.Collect(maps.Keys(tags)), "no step has it"))
			}
		}
	}
	return nil
}
