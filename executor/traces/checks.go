package traces

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/traces/internal/reach"
	"github.com/tq/tq/executor/traces/internal/subject"
	"github.com/tq/tq/executor/traces/recording"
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
	recording.TestID
	Differences []string `json:"differences,omitempty"`
	Error       string   `json:"error,omitempty"` // why it could not be measured

	recording *recording.Recording
	group     *recording.Group
	trace     recording.Trace
}

// Once is the functions that run once in each of a package's processes, whichever test is chosen.
type Once struct {
	recording.TestID
	Functions []string `json:"functions"`
}

// A Sample chooses Size tests, or all for 0. The same seed chooses the same of the same traces.
type Sample struct {
	Size int
	Seed uint64
}

type rerunner func(ctx context.Context, s *target, b *subject.Batch, r *Rerun) error

// Audit traces tests again. They must touch what their traces hold, and nothing else.
func (t *Tracer) Audit(ctx context.Context, steps []*spec.Step, sample Sample) (*Check, error) {
	check, err := t.check(ctx, steps, sample, audit)
	if err != nil {
		return nil, err
	}
	listed := map[*recording.Group]bool{}
	for _, r := range check.Tests {
		if g := r.group; !listed[g] {
			once := Once{TestID: recording.TestID{Step: r.Step, Package: r.Package}}
			_, functions := g.Touched(g.Setup)
			for _, f := range missing(functions) {
				once.Functions = append(once.Functions, f.String())
			}
			if listed[g] = true; len(functions) > 0 {
				check.Once = append(check.Once, once)
			}
		}
	}
	return check, nil
}

func audit(ctx context.Context, _ *target, b *subject.Batch, r *Rerun) error {
	o, err := b.Run(ctx, r.Test, nil)
	if err != nil || !r.endsAlike(o, b) {
		return err
	}
	files, functions := r.group.Touched(r.trace, r.group.Setup)
	countsWhole := func(path string) bool {
		return slices.ContainsFunc(files, func(f recording.File) bool { return f.Path == path && f.Aspect == recording.Content })
	}
	for _, f := range missing(slices.Concat(o.Functions, b.Setup.Functions), functions) {
		if !countsWhole(f.File) {
			r.differ("it ran %s, which its trace lacks", f)
		}
	}
	// What a test makes for itself often has a random name.
	for _, f := range missing(slices.Concat(o.Files, b.Setup.Files), files) {
		if f.Aspect != recording.Created && (f.Content == "" || !countsWhole(f.Path)) {
			r.differ("it read the %s of %s, which its trace lacks", f.Aspect, f.Path)
		}
	}
	if b.Together {
		return nil
	}
	files, functions = r.group.Touched(r.trace)
	for _, f := range missing(functions, o.Functions, b.Setup.Functions) {
		r.differ("it did not run %s, which its trace has", f)
	}
	for _, f := range missing(files, o.Files, b.Setup.Files) {
		if f.Aspect != recording.Created {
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
func (r *Rerun) endsAlike(o *recording.Observation, b *subject.Batch) bool {
	if o.Outcome != r.trace.Outcome {
		r.differ("it %s, and had %s", strings.Replace(o.Outcome, recording.Skipped, "was skipped", 1), strings.Replace(r.trace.Outcome, recording.Skipped, "been skipped", 1))
		return false
	}
	for _, reason := range slices.Concat(o.Reasons, b.Setup.Reasons, b.Build.Reasons) {
		r.Error = reason.String()
	}
	return r.Error == ""
}

// FileCensus runs tests with only the files of their traces in sight. They must end as they did.
func (t *Tracer) FileCensus(ctx context.Context, steps []*spec.Step, sample Sample) (*Check, error) {
	return t.check(ctx, steps, sample, func(ctx context.Context, s *target, b *subject.Batch, r *Rerun) error {
		files, _ := r.group.Touched(r.trace, r.group.Setup)
		hide, err := s.Files.AllBut(r.group.Dir, files)
		if err != nil {
			return err
		}
		o, err := b.Run(ctx, r.Test, hide)
		if err != nil || o.Outcome == r.trace.Outcome {
			return err
		}
		control, err := b.Run(ctx, r.Test, nil)
		if err != nil {
			return err
		}
		if control.Outcome != r.trace.Outcome {
			r.Error = "it does not end as recorded even with every file in sight"
			return nil
		}
		r.differ("with only its recorded files in sight it %s", strings.Replace(o.Outcome, recording.Skipped, "was skipped", 1))
		for _, f := range missing(control.Files, files) {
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
		check.Tests = recording.Pick(check.Tests, places)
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
	r, err := t.folder.Load(step.Name)
	if r == nil || r.Refused != "" {
		return nil, err
	}
	for _, g := range r.Groups {
		for _, trace := range g.Tests {
			if len(g.Reasons(trace)) == 0 {
				complete = append(complete, &Rerun{TestID: recording.TestID{Step: step.Name, Package: g.Package, Test: trace.Name}, recording: r, group: g, trace: trace})
			}
		}
	}
	return complete, nil
}

func outdated(step *spec.Step, why string) error {
	return fmt.Errorf("the traces of %s are out of date (%s); make them again with 'tq trace record'", step.Name, why)
}

func (t *Tracer) rerunOf(ctx context.Context, step *spec.Step, byPackage map[string][]*Rerun, rerun rerunner) error {
	s, err := t.target(ctx, step)
	if err != nil {
		return fmt.Errorf("%s: %w", step.Name, err)
	}
	for _, reruns := range byPackage {
		c := reach.Compare(s.Files, s.runner, reruns[0].group, nil)
		why := cmp.Or(reach.Outside(ctx, s.Files, reruns[0].recording), c.Shared())
		for _, r := range reruns {
			why = cmp.Or(why, c.Own(r.trace))
		}
		if why != "" {
			return outdated(step, why)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byPackage)) {
		reruns := byPackage[name]
		b, err := s.runner.Alone(ctx, reruns[0].group)
		if err == nil {
			err = s.Each(ctx, len(reruns), func(ctx context.Context, i int) error { return rerun(ctx, s, b, reruns[i]) })
		}
		if err != nil {
			return fmt.Errorf("%s: %w", step.Name, err)
		}
	}
	return nil
}
