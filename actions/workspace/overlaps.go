package workspace

import (
	"fmt"
	"slices"

	"github.com/tq/tq/actions/internal/pattern"
)

// checkOverlaps refuses two steps that could both claim a path.
func checkOverlaps(steps []*stepDef) error {
	outputs := make([]pattern.Pattern, 0, len(steps))
	owners := make([]*stepDef, 0, len(steps))
	type exclusion struct {
		owner *stepDef
		text  string
	}
	exact := map[exclusion]bool{} // spares a search of a long list of exclusions
	for _, d := range steps {
		for _, out := range d.outputs {
			if out.Exclude {
				exact[exclusion{d, out.Text[1:]}] = true
			} else {
				outputs, owners = append(outputs, out), append(owners, d)
			}
		}
	}
	for i, j := range pattern.Overlapping(outputs) {
		a, b, first, second := outputs[i], outputs[j], owners[i], owners[j]
		parts := func(p pattern.Pattern) bool { return p.Exclude && (p.Contains(a) || p.Contains(b)) }
		if first == second || exact[exclusion{first, b.Text}] || exact[exclusion{second, a.Text}] ||
			slices.ContainsFunc(first.outputs, parts) || slices.ContainsFunc(second.outputs, parts) {
			continue
		}
		advice := "give each step paths of its own"
		if wide, narrow := first, b; a.Text != b.Text {
			if b.Contains(a) || !a.Contains(b) && len(b.Prefix()) < len(a.Prefix()) {
				wide, narrow = second, a
			}
			advice += fmt.Sprintf(", or add %q to the outputs of %q", "!//"+narrow.Text, wide.Name)
		}
		return errorAt(second.Pos, "step %q: output %q overlaps %q of step %q (%s); %s",
			second.Name, b.Text, a.Text, first.Name, first.Pos, advice)
	}
	return nil
}
