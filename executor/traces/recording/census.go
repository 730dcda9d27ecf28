package recording

import (
	"github.com/tq/tq/actions/spec"
)

// A Census counts the tests that have complete traces.
type Census struct {
	Met      bool         `json:"met"`
	Tests    int          `json:"tests"`
	Complete int          `json:"complete"`
	Partial  bool         `json:"partial"` // some step has tests that nobody counted
	Steps    []StepCensus `json:"steps"`
}

// A StepCensus is of one step's newest recording.
type StepCensus struct {
	Step       string       `json:"step"`
	Tests      *int         `json:"tests"` // nil where they could not be counted
	Traced     int          `json:"traced"`
	Complete   int          `json:"complete"`
	Failed     int          `json:"failed"`
	Skipped    int          `json:"skipped"`
	Untraced   string       `json:"untraced,omitempty"` // why it has no traces
	Incomplete []Incomplete `json:"incomplete,omitempty"`
}

// Incomplete is a test with the reasons of its trace.
type Incomplete struct {
	TestID
	Reasons []Reason `json:"reasons"`
}

// Census counts a recording's tests.
func (r *Recording) Census() StepCensus {
	c := StepCensus{Step: r.Step, Tests: r.Untraced}
	if r.Refused != "" {
		c.Untraced = "refused: " + r.Refused
		return c
	}
	for _, g := range r.Groups {
		for _, t := range g.Tests {
			c.Traced++
			if reasons := g.Reasons(t); len(reasons) > 0 {
				c.Incomplete = append(c.Incomplete, Incomplete{TestID{r.Step, g.Package, t.Name}, reasons})
			} else {
				c.Complete++
			}
			switch t.Outcome {
			case Failed:
				c.Failed++
			case Skipped:
				c.Skipped++
			}
		}
	}
	c.Tests = new(c.Traced)
	return c
}

// Census is met if at least percent of the steps' tests are complete, and every step
// that is known to run tests has had them counted.
func (s Folder) Census(steps []*spec.Step, holdsTests func(*spec.Step) bool, percent float64) (*Census, error) {
	all := &Census{}
	for _, step := range steps {
		r, err := s.Load(step.Name)
		if err != nil {
			return nil, err
		}
		c := StepCensus{Step: step.Name, Untraced: "it has not been recorded"}
		if r != nil {
			c = r.Census()
		}
		if c.Tests != nil {
			all.Tests, all.Complete = all.Tests+*c.Tests, all.Complete+c.Complete
		} else if holdsTests(step) {
			all.Partial = true
		}
		all.Steps = append(all.Steps, c)
	}
	all.Met = !all.Partial && all.Tests > 0 && 100*float64(all.Complete) >= percent*float64(all.Tests)
	return all, nil
}
