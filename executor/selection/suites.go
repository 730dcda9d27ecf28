package selection

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/session"
)

// narrowSuites leaves out the files that are expected to time out, and refuses a flag that would do nothing.
func narrowSuites(o session.Options, steps []*spec.Step, s Selection, c *Choice) ([]*spec.Step, error) {
	all := len(steps)
	has := func(holds func(*spec.Chunk) bool) bool {
		return slices.ContainsFunc(steps, func(step *spec.Step) bool { return step.Chunk != nil && holds(step.Chunk) })
	}
	switch {
	case o.Shuffle != "" && !has(func(c *spec.Chunk) bool { return c.Seed != "" }):
		return nil, errors.New("--shuffle: no suite that is selected has files that can share a process; name a suite, or add to its shared list")
	case o.UpdateExpectations && !has(func(c *spec.Chunk) bool { return c.Expectations != "" }):
		return nil, errors.New(`--update-expectations: no suite that is selected has an expectations file; name one with expectations = "FILE"`)
	case o.Shuffle != "":
		c.Notes = append(c.Notes, fmt.Sprintf("shuffle: seed %s; --shuffle=%[1]s gives this order again", o.Shuffle))
	}
	if !s.ExpectedTimeouts && !o.UpdateExpectations {
		steps = slices.DeleteFunc(steps, func(step *spec.Step) bool { return step.Chunk != nil && step.Chunk.ExpectsTimeout && !c.Named[step] })
	}
	if n := all - len(steps); n > 0 {
		c.Notes = append(c.Notes, fmt.Sprintf("left out: %s expected to time out, which --expected-timeouts runs", english.Plural(n, "file", "")))
	}
	return steps, nil
}
