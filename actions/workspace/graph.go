package workspace

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/paths"
)

const maxSteps = 100_000

// A graph is the steps and services that have been defined.
type graph struct {
	project     *spec.Project
	stepDefs    []*stepDef // one for each of project.Steps
	serviceDefs []*stepDef
	byName      map[string]*stepDef
	modePos     map[string]string
}

func (g *graph) add(d *stepDef) error {
	switch first := g.byName[d.Name]; {
	case first != nil:
		return fmt.Errorf("that name is taken, at %s", first.Pos)
	case d.ready != nil:
		g.serviceDefs = append(g.serviceDefs, d)
	case len(g.stepDefs) == maxSteps:
		return errors.New("past the limit of 100,000 steps")
	default:
		g.stepDefs, g.project.Steps = append(g.stepDefs, d), append(g.project.Steps, d.Step)
	}
	g.byName[d.Name] = d
	return nil
}

// check links the steps, and refuses what no single definition shows to be wrong.
func (g *graph) check(file string) error {
	if len(g.stepDefs)+len(g.serviceDefs) == 0 {
		return errorAt(file+":1", `it defines no step; add one, such as step("test", cmd = "make test")`)
	}
	overlaps := func() error { return checkOverlaps(g.stepDefs) }
	for _, check := range []func() error{g.link, g.checkCycles, g.attachServices, overlaps, g.checkPools, g.checkModes} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

// link resolves needs. A name that no step has stands for the steps name/....
func (g *graph) link() error {
	var groups map[string][]*stepDef
	for _, d := range slices.Concat(g.stepDefs, g.serviceDefs) {
		for _, name := range d.needs {
			if maker := g.byName[name]; maker != nil {
				if maker != d || !d.defaultNeeds {
					d.need(maker)
				}
				continue
			}
			if groups == nil {
				groups = g.groups()
			}
			if groups[name] == nil {
				known := slices.AppendSeq(slices.Collect(maps.Keys(g.byName)), maps.Keys(groups))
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

func (g *graph) groups() map[string][]*stepDef {
	groups := map[string][]*stepDef{}
	for _, d := range slices.Concat(g.stepDefs, g.serviceDefs) {
		for i := range len(d.Name) {
			if d.Name[i] == '/' {
				groups[d.Name[:i]] = append(groups[d.Name[:i]], d)
			}
		}
	}
	return groups
}

func (g *graph) checkCycles() error {
	var chain []string
	var visit func(*spec.Step) error
	visit = func(s *spec.Step) error {
		d := g.byName[s.Name]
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
	for _, d := range slices.Concat(g.stepDefs, g.serviceDefs) {
		if err := visit(d.Step); err != nil {
			return err
		}
	}
	return nil
}

func (g *graph) checkPools() error {
	for _, s := range g.project.Steps {
		if s.Pool != "" && g.project.Pools[s.Pool] == 0 {
			known := slices.Collect(maps.Keys(g.project.Pools))
			return errorAt(s.Pos, "step %q: %w", s.Name, unknown("pool", s.Pool, known, "give it a size in workspace(pools = {...})"))
		}
	}
	return nil
}

// checkModes refuses a slip in a mode's only, which would leave steps out of a
// green run. One in skip leaves none out.
func (g *graph) checkModes() error {
	if len(g.project.Modes) == 0 {
		return nil
	}
	tags := map[string]bool{}
	for _, s := range g.project.Steps {
		for _, tag := range s.Tags {
			tags[tag] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(g.project.Modes)) {
		for _, tag := range g.project.Modes[name].Only {
			if !tags[tag] {
				return errorAt(g.modePos[name], "mode %q: only: %w", name, unknown("tag", tag, slices.Collect(maps.Keys(tags)), "no step has it"))
			}
		}
	}
	return nil
}

// attachServices moves services out of the steps' needs. A step takes on what its services need and may see.
func (g *graph) attachServices() error {
	if len(g.serviceDefs) == 0 {
		return nil
	}
	for _, d := range g.stepDefs {
		d.Needs, d.Services = g.flatten(d, func(s *stepDef) {
			d.PassEnv, d.UnkeyedEnv = append(d.PassEnv, s.PassEnv...), append(d.UnkeyedEnv, s.UnkeyedEnv...)
			d.Secrets, d.Visible = append(d.Secrets, s.Secrets...), append(d.Visible, s.Visible...)
		})
		for _, s := range d.Services {
			if s.Ready.String() == "" {
				return errorAt(d.Pos, "step %q: it would not know when the service %q can be used; give that one ready = PORT, or the like", d.Name, s.Name)
			}
		}
		if err := d.checkSecrets(); err != nil {
			return errorAt(d.Pos, "step %q, with its services: %w", d.Name, err)
		}
	}
	for _, d := range g.serviceDefs {
		needs, services := g.flatten(d, func(*stepDef) {})
		g.project.Services = append(g.project.Services, &spec.NamedService{Name: d.Name, Pos: d.Pos, Needs: needs, Services: append(services, d.asService())})
	}
	return nil
}

// flatten returns the steps and the services that d needs, itself or through services.
func (g *graph) flatten(d *stepDef, onService func(*stepDef)) (steps []*spec.Step, services []spec.Service) {
	seen := map[*spec.Step]bool{}
	var visit func(*stepDef)
	visit = func(d *stepDef) {
		for _, need := range d.Needs {
			switch def := g.byName[need.Name]; {
			case seen[need]:
			case def.ready == nil:
				steps = append(steps, need)
			default:
				visit(def)
				onService(def)
				services = append(services, def.asService())
			}
			seen[need] = true
		}
	}
	visit(d)
	return steps, services
}
