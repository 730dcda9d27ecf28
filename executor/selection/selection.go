// Package selection chooses the steps of a run.
package selection

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tq/tq/actions/spec"
)

// A Selection chooses steps. Each of its parts narrows the choice, and whatever
// the chosen steps need comes along.
type Selection struct {
	Names      []string // names or globs; none means all
	Tags       []string // any of them
	In         []string // folders or packages; any of them
	Dependents bool     // also what needs the steps of In or, without that, the named ones
	Failed     bool
	Changed    bool
	ChangedRef string // "" for the default branch
	Shard      string // I/N, or "auto"
	ShardTimes string // a steps.tsv

	ExpectedTimeouts bool // keep the files of suites that are expected to time out

	Invocation spec.Invocation // for the chosen steps
	OnlyNeeds  bool            // one step must be chosen, and it is left out
}

// Words returns the selection as it would be typed.
func (s Selection) Words() []string {
	words := slices.Clone(s.Names)
	for _, tag := range s.Tags {
		words = append(words, "--tag="+tag)
	}
	for _, place := range s.In {
		words = append(words, "--in="+place)
	}
	if s.Dependents {
		words = append(words, "--dependents")
	}
	if s.Failed {
		words = append(words, "--failed")
	}
	if s.Changed {
		words = append(words, strings.TrimSuffix("--changed="+s.ChangedRef, "="))
	}
	return append(words, s.Invocation.Words()...)
}

// A Choice is the outcome of a selection.
type Choice struct {
	Steps    []*spec.Step         // each after those that it needs
	Chosen   map[*spec.Step]bool  // the others come along as needs
	Named    map[*spec.Step]bool  // by their exact names
	Services []*spec.NamedService // that were named; their needs are among Steps
	Shard    string
	Notes    []string
}

// take makes steps the chosen ones.
func (c *Choice) take(steps []*spec.Step, in spec.Invocation) error {
	if len(c.Services) > 0 && in.Write {
		return errors.New("--write is for steps; a service works on the checkout as it is")
	}
	c.Chosen = make(map[*spec.Step]bool, len(steps))
	for _, step := range steps {
		c.Chosen[step] = true
		if err := step.Invoke(in); err != nil {
			return fmt.Errorf("%s: step %q: %w", step.Pos, step.Name, err)
		}
	}
	for _, named := range c.Services {
		steps = append(steps, named.Needs...)
		if own := &named.Services[len(named.Services)-1]; len(in.Args) > 0 {
			cmd, err := spec.TakingArguments(own.Cmd)
			if err != nil {
				return fmt.Errorf("%s: service %q: %w", named.Pos, named.Name, err)
			}
			own.Cmd = slices.Concat(cmd, in.Args)
		}
	}
	// Steps that edit sources go first, so that the others find what they have written.
	editors := slices.DeleteFunc(withNeeds(steps), func(step *spec.Step) bool { return !step.Edits })
	c.Steps = withNeeds(append(editors, steps...))
	return nil
}
