package view

import (
	"slices"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/paths"
)

// Owners knows whose declared output a path is.
type Owners struct {
	outputs   map[*spec.Step]pattern.Set
	byPrefix  map[string][]*spec.Step    // by the literal start of an output pattern
	beneath   map[string][]string        // for a folder, the sorted paths in it that lead to such a start
	auto      map[files.Maker]*spec.Step // the steps whose outputs are known only by their marks
	leftovers map[files.Maker]*spec.Step
}

func newOwners(steps []*spec.Step) *Owners {
	o := &Owners{outputs: map[*spec.Step]pattern.Set{}, byPrefix: map[string][]*spec.Step{}, beneath: map[string][]string{}, auto: map[files.Maker]*spec.Step{}, leftovers: map[files.Maker]*spec.Step{}}
	known := map[string]bool{".": true}
	for _, step := range steps {
		o.leftovers[LeftoversOf(step)] = step
		if step.AutoOutputs && !step.AdHoc {
			o.auto[MakerOf(step)] = step
		}
		o.outputs[step], _ = pattern.ParseSet(step.Outputs) // NewGrants reports a bad one
		for _, p := range o.outputs[step].Include {
			prefix := p.Prefix()
			o.byPrefix[prefix] = append(o.byPrefix[prefix], step)
			for path := range paths.Upwards(prefix) {
				if known[path] {
					break
				}
				known[path], o.beneath[paths.Dir(path)] = true, append(o.beneath[paths.Dir(path)], path)
			}
		}
	}
	for _, inside := range o.beneath {
		slices.Sort(inside)
	}
	return o
}

// Outputs returns a step's output patterns.
func (o *Owners) Outputs(step *spec.Step) pattern.Set { return o.outputs[step] }

// Of returns the step whose outputs cover a path, or nil.
func (o *Owners) Of(path string) *spec.Step {
	return o.find(path, func(step *spec.Step) bool { return o.outputs[step].Covers(path) })
}

// Reach reports whether an output could lie below dir.
func (o *Owners) Reach(dir string) bool {
	return o.beneath[dir] != nil || o.find(dir, func(step *spec.Step) bool { return o.outputs[step].Reaches(dir) }) != nil
}

func (o *Owners) find(path string, fits func(*spec.Step) bool) *spec.Step {
	if len(o.byPrefix) == 0 {
		return nil
	}
	for prefix := range paths.Upwards(path) {
		for _, step := range o.byPrefix[prefix] {
			if fits(step) {
				return step
			}
		}
	}
	return nil
}

// names reports whether a step's outputs name a path outright.
func (o *Owners) names(step *spec.Step, path string) bool {
	return slices.ContainsFunc(o.outputs[step].Include, func(p pattern.Pattern) bool {
		text, literal := p.Literal()
		return literal && text == path
	})
}
