package subject

import (
	"context"

	"github.com/tq/tq/executor/traces/recording"
)

// A Batch is a group's tests, ready to run one at a time.
type Batch struct {
	Group        recording.Group // without tables or traces
	Build, Setup recording.Observation
	Tests        []string
	// Run traces one test. hide is as for a Command.
	Run func(ctx context.Context, test string, hide []string) (*recording.Observation, error)
	// Together is set if the tests were traced in one process, so that a trace may hold more than its test touches alone.
	Together bool
}

// TraceEach traces every test of a batch.
func (s *Subject) TraceEach(ctx context.Context, batch *Batch) ([]*recording.Group, error) {
	g := new(batch.Group)
	b := recording.NewBuilder(g)
	g.Tests = make([]recording.Trace, len(batch.Tests))
	g.Build = b.Trace("", &batch.Build)
	g.Setup = b.Trace("", &batch.Setup)
	return []*recording.Group{g}, s.Each(ctx, len(batch.Tests), func(ctx context.Context, i int) error {
		o, err := batch.Run(ctx, batch.Tests[i], nil)
		if err == nil {
			g.Tests[i] = b.Trace(batch.Tests[i], o)
		}
		return err
	})
}

// ByFiles returns a batch whose tests each have a command, and are traced by the files that it reads.
func (s *Subject) ByFiles(tests []string, command func(test string) []string) *Batch {
	return &Batch{Group: recording.Group{Dir: s.Step.Dir}, Tests: tests, Run: func(ctx context.Context, test string, hide []string) (*recording.Observation, error) {
		r, err := s.Try(ctx, &Command{Args: command(test), Report: s.Step.TestReport, Hide: hide})
		if err != nil {
			return nil, err
		}
		defer r.Discard()
		o := &recording.Observation{}
		s.Observe(o, r, nil)
		return o, nil
	}}
}
