package traces

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/tq/tq/actions/spec"
)

// A Check is the outcome of running tests again, against their traces.
type Check struct {
	Met      bool     `json:"met"`
	Complete int      `json:"complete"` // the traces that it could choose from
	Seed     uint64   `json:"seed"`
	Tests    []*Rerun `json:"tests"`
	Once     []Once   `json:"once_per_process,omitempty"`
}

// A Rerun is one test of a check. It agrees with its trace if it has no Differences and no Error.
type Rerun struct {
	TestID
	Differences []string `json:"differences,omitempty"`
	Error       string   `json:"error,omitempty"` // why it could not be measured

	group *Group
	trace Trace
}

// Once is the functions that run once in each of a package's processes, whichever test is chosen.
type Once struct {
	TestID
	Functions []string `json:"functions"`
}

// A Sample chooses Size tests, or all for 0. The same seed chooses the same of the same traces.
type Sample struct {
	Size int
	Seed uint64
}

type rerunner func(ctx context.Context, s *subject, b *batch, r *Rerun) error

// Audit traces tests again. They must touch what their traces hold, and nothing else.
func (t *Tracer) Audit(ctx context.Context, steps []*spec.Step, sample Sample) (*Check, error) {
	check, err := t.check(ctx, steps, sample, audit)
	if err != nil {
		return nil, err
	}
	listed := map[*Group]bool{}
	for _, r := range check.Tests {
		if g := r.group; !listed[g] && len(g.Setup.Functions) > 0 {
			once := Once{TestID: TestID{Step: r.Step, Package: r.Package}}
			for _, f := range g.functions(g.Setup) {
				once.Functions = append(once.Functions, f.String())
			}
			listed[g], check.Once = true, append(check.Once, once)
		}
	}
	return check, nil
}

func audit(ctx context.Context, _ *subject, b *batch, r *Rerun) error {
	o, err := b.run(ctx, r.Test, nil)
	if err != nil || !r.endsAlike(o, b) {
		return err
	}
	g := r.group
	for _, f := range missing(slices.Concat(o.functions, b.setup.functions), g.functions(r.trace), g.functions(g.Setup)) {
		r.differ("it ran %s, which its trace lacks", f)
	}
	for _, f := range missing(g.functions(r.trace), o.functions, b.setup.functions) {
		r.differ("it did not run %s, which its trace has", f)
	}
	// What a test makes for itself often has a random name.
	for _, f := range missing(slices.Concat(o.files, b.setup.files), g.files(r.trace), g.files(g.Setup)) {
		if f.Aspect != created {
			r.differ("it read the %s of %s, which its trace lacks", f.Aspect, f.Path)
		}
	}
	for _, f := range missing(g.files(r.trace), o.files, b.setup.files) {
		if f.Aspect != created {
			r.differ("it did not read the %s of %s, which its trace has", f.Aspect, f.Path)
		}
	}
	return nil
}

// missing returns the distinct items that are in none of the lists.
func missing[T comparable](items []T, lists ...[]T) (rest []T) {
	seen := map[T]bool{}
	for _, item := range slices.Concat(lists...) {
		seen[item] = true
	}
	for _, item := range items {
		if !seen[item] {
			seen[item], rest = true, append(rest, item)
		}
	}
	return rest
}

func (r *Rerun) differ(format string, args ...any) {
	r.Differences = append(r.Differences, fmt.Sprintf(format, args...))
}

// endsAlike reports whether a test ended as its trace did, and was seen in full. If not, it notes why.
func (r *Rerun) endsAlike(o *observation, b *batch) bool {
	if o.outcome != r.trace.Outcome {
		r.differ("it %s, and had %s", strings.Replace(o.outcome, skipped, "was skipped", 1), strings.Replace(r.trace.Outcome, skipped, "been skipped", 1))
		return false
	}
	for _, reason := range slices.Concat(o.reasons, b.setup.reasons, b.build.reasons) {
		r.Error = reason.String()
	}
	return r.Error == ""
}

// FileCensus runs tests with only the files of their traces in sight. They must end as they did.
func (t *Tracer) FileCensus(ctx context.Context, steps []*spec.Step, sample Sample) (*Check, error) {
	return t.check(ctx, steps, sample, func(ctx context.Context, s *subject, b *batch, r *Rerun) error {
		hide, err := s.tree.allBut(b.dir, slices.Concat(r.group.files(r.trace), r.group.files(r.group.Setup)))
		if err != nil {
			return err
		}
		o, err := b.run(ctx, r.Test, hide)
		if err != nil || o.outcome == r.trace.Outcome {
			return err
		}
		control, err := b.run(ctx, r.Test, nil)
		if err != nil {
			return err
		}
		if control.outcome != r.trace.Outcome {
			r.Error = "it does not end as recorded even with every file in sight"
			return nil
		}
		r.differ("with only its recorded files in sight it %s", strings.Replace(o.outcome, skipped, "was skipped", 1))
		for _, f := range missing(control.files, r.group.files(r.trace), r.group.files(r.group.Setup)) {
			r.differ("it reads the %s of %s, which its trace lacks", f.Aspect, f.Path)
		}
		return nil
	})
}

func (t *Tracer) check(ctx context.Context, steps []*spec.Step, sample Sample, rerun rerunner) (*Check, error) {
	check := &Check{Seed: sample.Seed, Met: true}
	for _, step := range steps {
		complete, err := t.completeTraces(step)
		if err != nil {
			return nil, err
		}
		check.Tests = append(check.Tests, complete...)
	}
	if check.Complete = len(check.Tests); check.Complete == 0 {
		return nil, errors.New("these steps have no complete trace; 'tq trace census' says why")
	}
	if sample.Size > 0 && sample.Size < check.Complete {
		places := rand.New(rand.NewPCG(sample.Seed, 0)).Perm(check.Complete)[:sample.Size]
		slices.Sort(places)
		check.Tests = pick(check.Tests, places)
	}
	chosen := map[string]map[string][]*Rerun{}
	for _, r := range check.Tests {
		if chosen[r.Step] == nil {
			chosen[r.Step] = map[string][]*Rerun{}
		}
		chosen[r.Step][r.Package] = append(chosen[r.Step][r.Package], r)
	}
	for _, step := range steps {
		if chosen[step.Name] != nil {
			if err := t.rerunOf(ctx, step, chosen[step.Name], rerun); err != nil {
				return nil, err
			}
		}
	}
	check.Met = !slices.ContainsFunc(check.Tests, func(r *Rerun) bool { return r.Error != "" || len(r.Differences) > 0 })
	return check, nil
}

func (t *Tracer) completeTraces(step *spec.Step) (complete []*Rerun, err error) {
	r, err := t.Store.Load(step.Name)
	if r == nil || r.Refused != "" {
		return nil, err
	}
	if r.Definition != t.definition(step) {
		return nil, outdated(step, "its definition changed")
	}
	for _, g := range r.Groups {
		for _, trace := range g.Tests {
			if len(g.reasons(trace)) == 0 {
				complete = append(complete, &Rerun{TestID: TestID{step.Name, g.Package, trace.Name}, group: g, trace: trace})
			}
		}
	}
	return complete, nil
}

func outdated(step *spec.Step, why string) error {
	return fmt.Errorf("the traces of %s are out of date (%s); make them again with 'tq trace record'", step.Name, why)
}

func (t *Tracer) rerunOf(ctx context.Context, step *spec.Step, byPackage map[string][]*Rerun, rerun rerunner) error {
	s, err := t.subject(ctx, step)
	if err != nil {
		return err
	}
	for _, reruns := range byPackage {
		c := newComparison(s.tree, reruns[0].group, nil)
		for _, r := range reruns {
			if why := c.first(r.trace); c.shared != "" {
				return outdated(step, c.shared)
			} else if why != "" {
				return outdated(step, why)
			}
			r.Error = "its package is no longer one of the step's"
		}
	}
	err = s.batches(ctx, func(pkg string) bool { return byPackage[pkg] != nil }, func(b *batch) error {
		reruns := byPackage[b.pkg]
		return s.each(ctx, len(reruns), func(ctx context.Context, i int) error {
			reruns[i].Error = ""
			return rerun(ctx, s, b, reruns[i])
		})
	})
	if _, refused := errors.AsType[refusal](err); refused {
		return fmt.Errorf("%s: %w", step.Name, err)
	}
	return err
}
