package selection

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/executor/session"
)

// affected keeps the steps that the changes reach, by their definitions, by their own reads or through a need.
func affected(ctx context.Context, w *session.Session, cache *actions.Cache, steps []*spec.Step, ref string) ([]*spec.Step, error) {
	changes, err := actions.ChangesSince(w.Checkout, ref, w.Policy.DefaultBranch)
	if err != nil {
		return nil, fmt.Errorf("--changed: %w", err)
	}
	old, err := loadBefore(w, changes)
	if err != nil || !sameSetting(old, w.Project) {
		return steps, nil //nolint:nilerr // with no old definitions to go by, any step may have changed
	}
	before, reached := byName(old), map[*spec.Step]bool{}
	for _, step := range withNeeds(steps) {
		reached[step] = !sameStep(before[step.Name], step) || slices.ContainsFunc(step.Needs, func(need *spec.Step) bool { return reached[need] })
		if !reached[step] {
			if reached[step], err = actions.Affected(ctx, actions.Plan(cache, step), changes); err != nil {
				return nil, err
			}
		}
	}
	return slices.DeleteFunc(steps, func(step *spec.Step) bool { return !reached[step] }), nil
}

// loadBefore returns the project as it was before the changes.
func loadBefore(w *session.Session, changes *actions.Changes) (*spec.Project, error) {
	file, err := workspace.Find(w.Project.Root)
	if err != nil {
		return nil, err
	}
	return workspace.Load(file, workspace.Options{
		Glob: changes.GlobBefore, Read: changes.ReadBefore, Shuffle: w.Options.Shuffle, UpdateExpectations: w.Options.UpdateExpectations,
	})
}

func byName(project *spec.Project) map[string]*spec.Step {
	steps := make(map[string]*spec.Step, len(project.Steps))
	for _, step := range project.Steps {
		steps[step.Name] = step
	}
	return steps
}

// sameSetting compares what bears on every step: all but the steps, and their outputs, which are hidden from the others.
func sameSetting(a, b *spec.Project) bool {
	setting := func(p spec.Project) any {
		outputs := map[string][]string{}
		for _, step := range p.Steps {
			if len(step.Outputs) > 0 {
				outputs[step.Name] = step.Outputs
			}
		}
		tools := make([]spec.Tool, len(p.Tools))
		for i, tool := range p.Tools {
			tools[i] = *tool
			tools[i].Pos = ""
		}
		p.Steps, p.Tools, p.Services, p.Packages = nil, nil, nil, nil
		return []any{p, tools, outputs}
	}
	return reflect.DeepEqual(setting(*a), setting(*b))
}

// sameStep compares two definitions, wherever they stand. old may be nil.
func sameStep(old, step *spec.Step) bool {
	if old == nil || !slices.EqualFunc(old.Needs, step.Needs, func(a, b *spec.Step) bool { return a.Name == b.Name }) {
		return false
	}
	moved := *old
	moved.Pos, moved.Needs = step.Pos, step.Needs
	return reflect.DeepEqual(&moved, step)
}
