// Package traces records what each test of a step touches, checks those records, and chooses the tests that a change reaches.
//
// The package recording has the data, and internal/subject the interface behind which each test runner has a package.
package traces

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/internal/adhoc"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/executor/traces/internal/ctest"
	"github.com/tq/tq/executor/traces/internal/gotest"
	"github.com/tq/tq/executor/traces/internal/nodetest"
	"github.com/tq/tq/executor/traces/internal/pytest"
	"github.com/tq/tq/executor/traces/internal/subject"
	"github.com/tq/tq/executor/traces/internal/suite"
	"github.com/tq/tq/executor/traces/recording"
)

// A kind is one test runner that tq knows.
type kind struct {
	fits func(*spec.Step) bool
	new  func(*subject.Subject) (subject.Runner, error)
}

var kinds = []kind{{suite.Fits, suite.New}, {gotest.Fits, gotest.New}, {ctest.Fits, ctest.New}, {pytest.Fits, pytest.New}, {nodetest.Fits, nodetest.New}}

func kindOf(step *spec.Step) int {
	return slices.IndexFunc(kinds, func(k kind) bool { return k.fits(step) })
}

// Knows reports whether a step seems to run a test runner that tq can trace.
func Knows(step *spec.Step) bool { return kindOf(step) >= 0 }

// HoldsTests reports whether a step is known to run tests, traceable or not.
func HoldsTests(step *spec.Step) bool { return step.TestReport != "" || Knows(step) }

// A Cost is the processor time of some commands, and the peak memory of their largest process.
type Cost = subject.Cost

// A Tracer works on the steps of one session. It is safe for concurrent use.
type Tracer struct {
	session  *session.Session
	cache    *actions.Cache
	commands *adhoc.Runner
	folder   recording.Folder
	jobs     int
}

// New returns a tracer that runs up to jobs tests of a step at once. Only one whose session is from OpenForRun may run anything.
func New(s *session.Session, cache *actions.Cache, jobs int) *Tracer {
	return &Tracer{s, cache, adhoc.New(s, cache), recording.FolderOf(s.Project.Root, s.Options.Getenv), jobs}
}

// A target is one step with its runner.
type target struct {
	*subject.Subject
	runner subject.Runner
}

// target returns a refusal if the step cannot be traced, as far as is known without running it.
func (t *Tracer) target(ctx context.Context, step *spec.Step) (*target, error) {
	i := kindOf(step)
	if i < 0 {
		return nil, subject.Refuse("it runs none of go test, pytest, node --test, Jest, Vitest and CTest, and is no step of a suite()")
	}
	if err := t.commands.Admits(step); err != nil {
		return nil, subject.Refuse("%w", err)
	}
	today, err := actions.TodayOf(ctx, actions.Plan(t.cache, step))
	if err != nil {
		return nil, err
	}
	s := &subject.Subject{
		Step: step, Files: &subject.Files{Today: today, Root: t.session.Project.Root},
		Commands: t.commands, Jobs: t.jobs, Explain: t.session.Options.Words.Cause,
	}
	runner, err := kinds[i].new(s)
	return &target{s, runner}, err
}

// Record traces every test of a step whose needs have been made, and keeps the recording. That of a step
// which cannot be traced says why, and is not kept.
func (t *Tracer) Record(ctx context.Context, step *spec.Step) (*recording.Recording, error) {
	target, err := t.target(ctx, step)
	var r *recording.Recording
	if err == nil {
		r, err = target.runAndRecord(ctx)
	}
	if err == nil {
		err = t.keep(ctx, target, r)
	}
	if subject.IsRefusal(err) {
		return Refuse(step, err.Error()), nil
	}
	return r, err
}

// Refuse returns the recording of a step that cannot be traced.
func Refuse(step *spec.Step, why string) *recording.Recording {
	r := &recording.Recording{Step: step.Name, Made: time.Now().UTC(), Refused: why}
	if step.Chunk != nil {
		r.Untraced = new(len(step.Chunk.Files))
	}
	return r
}

func (t *target) runAndRecord(ctx context.Context) (*recording.Recording, error) {
	command, err := t.runner.Tracing()
	var own *subject.Run
	if err == nil && command != nil {
		if own, err = t.Try(ctx, command); err == nil {
			defer own.Discard()
		}
	}
	if err != nil {
		return nil, err
	}
	return t.record(ctx, own)
}

func (t *target) record(ctx context.Context, own *subject.Run) (*recording.Recording, error) {
	groups, err := t.runner.Record(ctx, own)
	if err != nil {
		return nil, err
	}
	r := &recording.Recording{Step: t.Step.Name, Made: time.Now().UTC(), Definition: t.Files.Definition.String(), Inputs: t.Files.Inputs, Groups: groups}
	r.Outside, _ = t.Outside()
	return r, nil
}

// keep stores a recording where the step's pass would go, and in the checkout's folder for the checks.
func (t *Tracer) keep(ctx context.Context, target *target, r *recording.Recording) (err error) {
	_, stamps := target.Outside()
	if r.Machine, r.Stamps, err = target.Files.SaveStamps(ctx, stamps); err != nil {
		return err
	}
	data, _ := json.Marshal(r)
	if target.Files.HoldsSecret(data) {
		return subject.Refuse("a secret is in the name of a test, or of a file that one used")
	}
	return cmp.Or(target.Files.SaveRecording(ctx, data, r.State(), r.Outside), t.folder.Save(r))
}
