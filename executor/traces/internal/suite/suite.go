// Package suite traces the files of a suite(), each by running it alone.
package suite

import (
	"context"
	"slices"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/traces/internal/subject"
	"github.com/tq/tq/executor/traces/recording"
	"github.com/tq/tq/internal/outcomes"
)

type runner struct {
	subject.Plain
	s *subject.Subject
}

// Fits reports whether a step is one of a suite.
func Fits(step *spec.Step) bool { return step.Chunk != nil }

// New returns the runner of such a step.
func New(s *subject.Subject) (subject.Runner, error) {
	if chunk := s.Step.Chunk; chunk.ExpectsFailure || chunk.ExpectsTimeout {
		return nil, subject.Refuse("it is not expected to pass")
	}
	return runner{s: s}, nil
}

func (runner) Unit() string { return "test file" }

func (r runner) Record(ctx context.Context, _ *subject.Run) ([]*recording.Group, error) {
	batch, _ := r.Alone(ctx, nil)
	return r.s.TraceEach(ctx, batch)
}

func (r runner) Alone(context.Context, *recording.Group) (*subject.Batch, error) {
	step := r.s.Step
	return r.s.ByFiles(step.Chunk.Files, func(file string) []string { return step.Chunk.Command(step.Dir, []string{file}) }), nil
}

func (r runner) Tests(*recording.Group, bool) []string { return r.s.Step.Chunk.Files }

func (r runner) Only(picks []*subject.Pick) (*subject.Command, error) {
	step := r.s.Step
	files := slices.DeleteFunc(slices.Clone(step.Chunk.Files), func(file string) bool { return picks[0].Run[file] == "" })
	return &subject.Command{Args: step.Chunk.Command(step.Dir, files)}, nil
}

func (r runner) Holder(_ *recording.Group, c journal.Test) string {
	return outcomes.FileOf(c, r.s.Step.Chunk.Files)
}
