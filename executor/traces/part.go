package traces

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/internal/runner"
	"github.com/tq/tq/executor/internal/verdict"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/traces/recording"
)

// A Part is a run of only those tests of a step that changes reach.
type Part struct {
	// Report says which they are. If it has a reason in Whole, or leaves nothing out, the step runs as usual.
	Report *journal.Affected
	// Extras make the step's command run just those. They are nil if it need not start.
	Extras *runner.Extras
	// LeftOut is how many passes in a test report the other tests stand for.
	LeftOut int

	count func() int
}

// IsWhole reports whether the step must run as usual.
func (p *Part) IsWhole() bool { return len(p.Report.NotReached) == 0 }

// Ran brings the report up to date after the command has run.
func (p *Part) Ran() {
	if p.count != nil {
		p.Report.Run = p.count()
	}
}

func whole(why string) *Part { return &Part{Report: &journal.Affected{Whole: why}} }

// Part chooses among the tests of a step, by the nearest traces that the run may take. Trouble makes all of them run.
func (t *Tracer) Part(ctx context.Context, step *spec.Step) *Part {
	target, c, err := t.chooseFor(ctx, step, forARun)
	if err != nil {
		return whole(err.Error())
	}
	if c.runsNothing() {
		return &Part{Report: c.report(target.runner.Unit())}
	}
	command, err := target.runner.Only(c.picks)
	if err != nil {
		return whole(err.Error())
	}
	extras, err := t.commands.Extras(command.Args, command.Env)
	if err != nil {
		return whole(err.Error())
	}
	left, _ := c.cases()
	return &Part{c.report(target.runner.Unit()), &extras, left, command.Count}
}

// Forecast says what Part would choose, as far as that can be told without running anything. It is nil for a step with no traces.
func (t *Tracer) Forecast(ctx context.Context, step *spec.Step) *journal.Affected {
	if target, err := t.target(ctx, step); err != nil || len(target.Files.Recordings(ctx)) == 0 {
		return nil
	}
	target, c, err := t.chooseFor(ctx, step, runNothing)
	if err != nil {
		return whole(err.Error()).Report
	}
	return c.report(target.runner.Unit())
}

// chooseFor returns an error where all the step's tests must run.
func (t *Tracer) chooseFor(ctx context.Context, step *spec.Step, care care) (*target, *choice, error) {
	if step.HasOutputs() {
		return nil, nil, errors.New("it has outputs")
	}
	target, err := t.target(ctx, step)
	if err != nil {
		return nil, nil, err
	}
	r, whyNone := target.nearest(ctx, target.Files.Recordings(ctx))
	if r == nil {
		return nil, nil, errors.New(whyNone)
	}
	also, err := t.failedLastTime(target, r)
	if err != nil {
		return nil, nil, err
	}
	c, err := target.choose(ctx, r, question{care: care, also: also})
	if err != nil {
		return nil, nil, err
	}
	if len(c.newGroups) > 0 {
		return nil, nil, fmt.Errorf("%s has no traces", c.newGroups[0])
	}
	if _, all := c.cases(); all < step.MinTests {
		return nil, nil, errors.New("its traces cannot show that min_tests is met")
	}
	return target, c, nil
}

// A failure is what a checkout remembers of a step that failed.
type failure struct {
	Cases []journal.Test
	// Among has the tests in which the failure lies, where that is known without a report.
	Among []string
}

func failureNote(step *spec.Step) string { return "failed tests of " + step.Title() }

// maxFailures bounds what is remembered. After more, all the tests run.
const maxFailures = 1000

// NoteFailure remembers the tests of a step that failed, so that a run of a part has them. among may be nil.
func (t *Tracer) NoteFailure(step *spec.Step, cases []journal.Test, among []string) {
	f := failure{Among: among}
	for _, c := range cases {
		f.Cases = append(f.Cases, journal.Test{Suite: c.Suite, Name: c.Name, File: c.File})
	}
	if len(cases)+len(among) > maxFailures {
		f = failure{}
	}
	text, _ := json.Marshal(f)
	t.session.Checkout.SetNote(failureNote(step), string(text))
}

func (t *Tracer) failedLastTime(target *target, r *recording.Recording) (func(*recording.Group, string) string, error) {
	if history := t.session.Checkout.History(target.Step.Title()); !history.Failed {
		return noOtherReason, nil
	}
	var f failure
	_ = json.Unmarshal([]byte(t.session.Checkout.Note(failureNote(target.Step))), &f) // with none, all run
	failed, complete := target.holders(r, f.Cases)
	if !complete && len(f.Among) == 0 {
		return nil, errors.New("it failed last time, and no report said in which tests")
	}
	return func(g *recording.Group, test string) string {
		if failed[[2]string{g.Package, test}] {
			return "it failed last time"
		} else if !complete && (slices.Contains(f.Among, test) || slices.Contains(f.Among, g.Package+" "+test)) {
			return "it ran when the step failed last time"
		}
		return ""
	}, nil
}

// holders returns the tests that a report's cases belong to, by package and name, and whether there are some and each has one.
func (t *target) holders(r *recording.Recording, cases []journal.Test) (tests map[[2]string]bool, complete bool) {
	tests, complete = map[[2]string]bool{}, len(cases) > 0
	for _, c := range cases {
		found := false
		for _, g := range r.Groups {
			if test := t.runner.Holder(g, c); test != "" {
				tests[[2]string{g.Package, test}], found = true, true
			}
		}
		complete = complete && found
	}
	return tests, complete
}

// CheckFailure is for a step that has failed in a whole run. If the last traces of the run's own scope would have hidden that,
// it withdraws them and says what they missed. cases is the failures of its report, and traced those that a trace of the run saw.
func (t *Tracer) CheckFailure(ctx context.Context, step *spec.Step, cases []journal.Test, traced []string) (missed string) {
	target, err := t.target(ctx, step)
	if err != nil || step.HasOutputs() {
		return ""
	}
	stored := target.Files.OwnRecordings(ctx)
	r, _ := target.nearest(ctx, stored[:min(len(stored), 1)])
	if r == nil {
		return ""
	}
	c, err := target.choose(ctx, r, question{care: forAList, also: noOtherReason})
	if err != nil || len(c.newGroups) > 0 {
		return ""
	}
	failed, _ := target.holders(r, cases)
	var names []string
	for _, p := range c.picks {
		for _, test := range p.Leave {
			if failed[[2]string{p.Group.Package, test}] || slices.Contains(traced, test) {
				names = append(names, c.nameOf(p.Group, test))
			}
		}
	}
	if len(names) == 0 && !c.runsNothing() {
		return ""
	}
	_ = target.Files.WithdrawRecordings(ctx) // the run has been warned
	return cmp.Or(verdict.Some(names), "all its tests")
}
