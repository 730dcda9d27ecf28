package traces

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/traces/internal/reach"
	"github.com/tq/tq/executor/traces/internal/subject"
	"github.com/tq/tq/executor/traces/recording"
)

// A Selection is the tests that changes may break.
type Selection struct {
	Affected []Affected `json:"affected"`
	// LeftOut is the traced tests that no change reaches.
	LeftOut int `json:"left_out"`
}

// Affected is a test, with the first thing that was found to reach it.
type Affected struct {
	recording.TestID
	Why string `json:"why"`
}

// A Baseline is an earlier commit, as far as it differs from the checkout.
type Baseline = reach.Baseline

// Since returns the merge base with a ref, or nil for no ref.
func (t *Tracer) Since(ctx context.Context, ref string) (*Baseline, error) {
	if ref == "" {
		return nil, nil
	}
	return reach.SinceMergeBase(ctx, t.session.Project.Root, ref)
}

// Affected lists the tests whose traces in the checkout's folder no longer match, and those with no complete trace.
// With a base it adds those that the changes since then reach. staleNeed names a need whose outputs may change, or "".
func (t *Tracer) Affected(ctx context.Context, steps []*spec.Step, base *Baseline, staleNeed func(*spec.Step) string) (*Selection, error) {
	q := question{care: forAList, base: base}
	selection := &Selection{Affected: []Affected{}}
	for _, step := range steps {
		err := t.addAffected(ctx, selection, step, q, staleNeed(step))
		if subject.IsRefusal(err) {
			selection.Affected = append(selection.Affected, Affected{recording.TestID{Step: step.Name}, err.Error()})
		} else if err != nil {
			return nil, err
		}
	}
	return selection, nil
}

// addAffected returns a refusal for a step that is affected as a whole.
func (t *Tracer) addAffected(ctx context.Context, into *Selection, step *spec.Step, q question, staleNeed string) error {
	r, err := t.folder.Load(step.Name)
	switch {
	case err != nil:
		return err
	case r == nil:
		return subject.Refuse("it has not been recorded")
	case r.Refused != "":
		return subject.Refuse("refused: %s", r.Refused)
	}
	target, err := t.target(ctx, step)
	if err != nil {
		return err
	}
	if r.Definition != target.Files.Definition.String() || q.base.Redefines() {
		return subject.Refuse("its definition may have changed")
	}
	all := reach.Outside(ctx, target.Files, r)
	if staleNeed != "" {
		all = fmt.Sprintf("it needs %s, whose outputs may have changed", staleNeed)
	}
	q.also = func(*recording.Group, string) string { return all }
	c, err := target.choose(ctx, r, q)
	if err != nil {
		return err
	}
	for _, p := range c.picks {
		into.LeftOut += len(p.Leave)
		for _, test := range slices.Sorted(maps.Keys(p.Run)) {
			into.Affected = append(into.Affected, Affected{recording.TestID{Step: step.Name, Package: p.Group.Package, Test: test}, p.Run[test]})
		}
	}
	for _, name := range c.newGroups {
		into.Affected = append(into.Affected, Affected{recording.TestID{Step: step.Name, Package: name}, "it has not been recorded"})
	}
	if c.newTests {
		into.Affected = append(into.Affected, Affected{recording.TestID{Step: step.Name, Test: "(new tests)"}, "a folder that its runner searches has other files"})
	}
	return nil
}
