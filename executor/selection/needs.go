package selection

import (
	"github.com/tq/tq/actions/spec"
)

// withNeeds adds all that steps need, each before those that need it.
func withNeeds(steps []*spec.Step) []*spec.Step {
	ordered, seen := make([]*spec.Step, 0, len(steps)), make(map[*spec.Step]bool, len(steps))
	var visit func(*spec.Step)
	visit = func(step *spec.Step) {
		if !seen[step] {
			seen[step] = true
			for _, need := range step.Needs {
				visit(need)
			}
			ordered = append(ordered, step)
		}
	}
	for _, step := range steps {
		visit(step)
	}
	return ordered
}
