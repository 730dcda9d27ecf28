// Package selection chooses the steps of a run.
package selection

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/bmatcuk/doublestar/v4"
	"github.com/dustin/go-humanize/english"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/executor/internal/sched"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/internal/paths"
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

func hasAnyTag(step *spec.Step, tags []string) bool {
	return slices.ContainsFunc(step.Tags, func(tag string) bool { return slices.Contains(tags, tag) })
}

func outOfMode(mode *spec.Mode, step *spec.Step) bool {
	return len(mode.Only) > 0 && !hasAnyTag(step, mode.Only) || hasAnyTag(step, mode.Skip)
}

// Match returns the steps that a name or glob selects, or an error if there are none.
func Match(project *spec.Project, name string) ([]*spec.Step, error) {
	group := strings.TrimSuffix(strings.TrimSuffix(name, "/..."), "/")
	isGlob := strings.ContainsAny(name, "*?[{") && doublestar.ValidatePattern(group)
	var steps []*spec.Step
	var names []string
	for _, step := range project.Steps {
		names = append(names, step.Name)
		if step.Name == name || step.Name == group || holdsFile(step, name) || strings.HasPrefix(step.Name, group+"/") ||
			isGlob && (doublestar.MatchUnvalidated(group, step.Name) || doublestar.MatchUnvalidated(group+"/**", step.Name)) {
			steps = append(steps, step)
		}
	}
	if len(steps) == 0 {
		if place, err := findPlace(project, project.Root, name); err == nil && place.named {
			return nil, fmt.Errorf("no step %q, but that is a package; for its steps, add --in %s", name, shellescape.Quote(name))
		}
		for _, service := range project.Services {
			names = append(names, service.Name)
		}
		return nil, workspace.Unknown("step", name, names, "tq list shows them all")
	}
	return steps, nil
}

// holdsFile reports whether a name is SUITE/FILE for one of the files of a chunk.
func holdsFile(step *spec.Step, name string) bool {
	if step.Chunk == nil {
		return false
	}
	file, inSuite := strings.CutPrefix(name, step.Chunk.Suite+"/")
	return inSuite && slices.Contains(step.Chunk.Files, path.Join(step.Dir, file))
}

// Select returns the steps of a selection, each after those that it needs.
func Select(ctx context.Context, w *session.Session, s Selection) ([]*spec.Step, error) {
	c, err := Choose(ctx, w, w.NewCache, s)
	if err != nil {
		return nil, err
	}
	return c.Steps, nil
}

// Choose applies a selection. It calls cache only if it must know what steps read.
func Choose(ctx context.Context, w *session.Session, cache func() *actions.Cache, s Selection) (*Choice, error) {
	c := &Choice{Named: map[*spec.Step]bool{}}
	steps, err := byNameAndTag(w, s, c)
	if err == nil && (len(s.In) > 0 || s.Dependents) {
		steps, err = byPlace(w, steps, s, c)
	}
	if err == nil {
		steps, err = narrowSuites(w.Options, steps, s, c)
	}
	if err != nil {
		return nil, err
	}
	if s.Failed {
		steps = slices.DeleteFunc(steps, func(step *spec.Step) bool { return !w.Checkout.History(step.Name).Failed })
	}
	if s.Changed {
		if s.Invocation.Write { // a cache goes by the steps as they are when it is first used
			own := w.NewCache()
			defer own.Close()
			cache = func() *actions.Cache { return own }
		}
		if steps, err = affected(ctx, w, cache(), steps, s.ChangedRef); err != nil {
			return nil, err
		}
	}
	if s.Shard != "" {
		if steps, c.Shard, err = shardOf(w.Options.Getenv, steps, s); err != nil {
			return nil, err
		}
	}
	if s.OnlyNeeds {
		if err := checkOne(steps, c); err != nil {
			return nil, err
		}
		c.Steps = withNeeds(steps[0].Needs)
		return c, nil
	}
	return c, c.take(steps, s.Invocation)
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

// One returns the step of a selection that must choose exactly one.
func One(ctx context.Context, w *session.Session, s Selection) (*spec.Step, error) {
	c, err := Choose(ctx, w, w.NewCache, s)
	if err != nil {
		return nil, err
	}
	steps := slices.DeleteFunc(c.Steps, func(step *spec.Step) bool { return !c.Chosen[step] })
	if err := checkOne(steps, c); err != nil {
		return nil, err
	}
	return steps[0], nil
}

func checkOne(steps []*spec.Step, c *Choice) error {
	switch {
	case len(c.Services) > 0:
		return fmt.Errorf("%s is a service; name a step that needs it", c.Services[0].Name)
	case len(steps) > 1:
		return fmt.Errorf("only one step can have the terminal, and this selects %d, such as %s; name one", len(steps), steps[0].Name)
	case len(steps) == 0:
		return errors.New("this selects no step; name one")
	}
	return nil
}

// servicesCalled returns the service of a name, or those below it.
func servicesCalled(project *spec.Project, name string) []*spec.NamedService {
	group := strings.TrimSuffix(strings.TrimSuffix(name, "/..."), "/")
	return slices.DeleteFunc(slices.Clone(project.Services), func(s *spec.NamedService) bool { return !paths.Within(s.Name, group) })
}

func byNameAndTag(w *session.Session, s Selection, c *Choice) ([]*spec.Step, error) {
	matched, named := map[*spec.Step]bool{}, c.Named
	for _, name := range s.Names {
		steps, err := Match(w.Project, name)
		services := servicesCalled(w.Project, name)
		if err != nil && len(services) == 0 {
			// A glob starts services only if it can mean nothing else.
			services = slices.DeleteFunc(slices.Clone(w.Project.Services), func(s *spec.NamedService) bool { return !doublestar.MatchUnvalidated(name, s.Name) })
			if len(services) == 0 {
				return nil, err
			}
		}
		c.Services = append(c.Services, slices.DeleteFunc(services, func(s *spec.NamedService) bool { return slices.Contains(c.Services, s) })...)
		for _, step := range steps {
			matched[step], named[step] = true, named[step] || step.Name == name
		}
	}
	for _, tag := range s.Tags {
		var known []string
		for _, step := range w.Project.Steps {
			known = append(known, step.Tags...)
		}
		if !slices.Contains(known, tag) {
			return nil, workspace.Unknown("step has the tag", tag, known, "tq list shows the tags")
		}
	}
	// What a person asks for in so many words beats the mode that they did not ask for.
	byMode := w.Options.Mode != "" || len(s.Names) == 0 && len(s.Tags) == 0
	steps := slices.DeleteFunc(slices.Clone(w.Project.Steps), func(step *spec.Step) bool {
		return len(s.Names) > 0 && !matched[step] || len(s.Tags) > 0 && !hasAnyTag(step, s.Tags) || byMode && outOfMode(w.Mode, step) && !named[step]
	})
	if len(steps)+len(c.Services) == 0 {
		return nil, fmt.Errorf("the names, tags and mode together select no step; tq list shows them all")
	}
	return steps, nil
}

func shardOf(getenv func(string) string, steps []*spec.Step, s Selection) ([]*spec.Step, string, error) {
	var index, total int
	var err error
	if s.Shard == "auto" {
		index, total, err = scope.Shard(getenv)
	} else if _, scanErr := fmt.Sscanf(s.Shard+"\n", "%d/%d\n", &index, &total); scanErr != nil || index < 1 || index > total {
		err = fmt.Errorf("%q is neither auto nor I/N with I from 1 to N, such as 2/4", s.Shard)
	}
	if err != nil {
		return nil, "", fmt.Errorf("--shard: %w", err)
	}
	times, err := readTimes(s.ShardTimes)
	if err != nil {
		return nil, "", fmt.Errorf("--shard-times: %w", err)
	}
	names := make([]string, len(steps))
	for i, step := range steps {
		names[i] = step.Name
	}
	mine := sched.Shard(names, index, total, times)
	slices.Sort(mine)
	return slices.DeleteFunc(steps, func(step *spec.Step) bool {
		_, found := slices.BinarySearch(mine, step.Name)
		return !found
	}), fmt.Sprintf("%d/%d", index, total), nil
}

func readTimes(path string) (map[string]time.Duration, error) {
	if path == "" {
		return nil, nil
	}
	return journal.ReadTimes(path)
}

// withNeeds adds all that steps need, each before those that need it.
func withNeeds(steps []*spec.Step) []*spec.Step {
	ordered, seen := make([]*spec.Step, 0, len(steps)), make(map[*spec.Step]bool, len(steps))
	var visit func(*spec.Step)
	visit = func(step *spec.Step) {
		if !seen[step] {
			seen[step] = true
			for _, need := range step.Needs {
				visit(need)
			}
			ordered = append(ordered, step)
		}
	}
	for _, step := range steps {
		visit(step)
	}
	return ordered
}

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
