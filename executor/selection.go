package executor

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/executor/internal/sched"
	"github.com/tq/tq/executor/journal"
)

// A Selection chooses steps. Each of its parts narrows the choice, and the makers
// of what is chosen come along.
type Selection struct {
	Names      []string // names or globs; none means all
	Tags       []string // any of them
	Failed     bool
	Changed    bool
	ChangedRef string // "" for the default branch
	Shard      string // I/N, or "auto"
	ShardTimes string // a steps.tsv

	ExpectedTimeouts bool // keep the files of suites that are expected to time out
}

func (s Selection) words() []string {
	words := slices.Clone(s.Names)
	for _, tag := range s.Tags {
		words = append(words, "--tag="+tag)
	}
	if s.Failed {
		words = append(words, "--failed")
	}
	if s.Changed {
		words = append(words, strings.TrimSuffix("--changed="+s.ChangedRef, "="))
	}
	return words
}

// A choice is the outcome of a selection.
type choice struct {
	steps  []*actions.Step // makers before those that need them
	chosen map[*actions.Step]bool
	named  map[*actions.Step]bool // by their exact names
	shard  string
	notes  []string
}

func findMode(project *actions.Project, name string) (*actions.Mode, error) {
	if mode := project.Modes[name]; mode != nil {
		return mode, nil
	}
	if name != "" && name != "default" {
		return nil, unknown("mode", name, slices.Sorted(maps.Keys(project.Modes)), "define it with mode() in the WORKSPACE")
	}
	if mode := project.Modes["default"]; mode != nil {
		return mode, nil
	}
	return &actions.Mode{Cache: true}, nil
}

func unknown(what, name string, known []string, otherwise string) error {
	if near := workspace.Nearest(name, known); near != "" {
		return fmt.Errorf("no %s %q; did you mean %q?", what, name, near)
	}
	return fmt.Errorf("no %s %q; %s", what, name, otherwise)
}

func hasAnyTag(step *actions.Step, tags []string) bool {
	return slices.ContainsFunc(step.Tags, func(tag string) bool { return slices.Contains(tags, tag) })
}

// Match returns the steps that a name or glob selects, or an error if there are none.
func (w *Workspace) Match(name string) ([]*actions.Step, error) {
	group := strings.TrimSuffix(strings.TrimSuffix(name, "/..."), "/")
	isGlob := strings.ContainsAny(name, "*?[{") && doublestar.ValidatePattern(group)
	var steps []*actions.Step
	var names []string
	for _, step := range w.Project.Steps {
		names = append(names, step.Name)
		if step.Name == name || step.Name == group || holdsFile(step, name) || strings.HasPrefix(step.Name, group+"/") ||
			isGlob && (doublestar.MatchUnvalidated(group, step.Name) || doublestar.MatchUnvalidated(group+"/**", step.Name)) {
			steps = append(steps, step)
		}
	}
	if len(steps) == 0 {
		return nil, unknown("step", name, names, "tq list shows them all")
	}
	return steps, nil
}

// holdsFile reports whether a name is SUITE/FILE for one of the files of a chunk.
func holdsFile(step *actions.Step, name string) bool {
	if step.Chunk == nil {
		return false
	}
	file, inSuite := strings.CutPrefix(name, step.Chunk.Suite+"/")
	return inSuite && slices.Contains(step.Chunk.Files, path.Join(step.Dir, file))
}

// Select returns the steps of a selection with their makers, makers first.
func (w *Workspace) Select(ctx context.Context, s Selection) ([]*actions.Step, error) {
	c, err := w.choose(ctx, w.newCache, s)
	if err != nil {
		return nil, err
	}
	return c.steps, nil
}

func (w *Workspace) choose(ctx context.Context, cache func() *actions.Cache, s Selection) (*choice, error) {
	c := &choice{named: map[*actions.Step]bool{}}
	steps, err := w.byNameAndTag(s, c.named)
	if err == nil {
		steps, err = w.narrowSuites(steps, s, c)
	}
	if err != nil {
		return nil, err
	}
	if s.Failed {
		steps = slices.DeleteFunc(steps, func(step *actions.Step) bool { return !w.checkout.History(step.Name).Failed })
	}
	if s.Changed {
		if steps, err = w.affected(ctx, cache(), steps, s.ChangedRef); err != nil {
			return nil, err
		}
	}
	if s.Shard != "" {
		if steps, c.shard, err = w.shardOf(steps, s); err != nil {
			return nil, err
		}
	}
	c.chosen = make(map[*actions.Step]bool, len(steps))
	for _, step := range steps {
		c.chosen[step] = true
	}
	c.steps = withMakers(steps)
	return c, nil
}

func (w *Workspace) byNameAndTag(s Selection, named map[*actions.Step]bool) ([]*actions.Step, error) {
	if len(w.Project.Steps) == 0 {
		return nil, fmt.Errorf("the WORKSPACE defines no step; add one, such as %s", `step("test", cmd = "make test")`)
	}
	matched := map[*actions.Step]bool{}
	for _, name := range s.Names {
		steps, err := w.Match(name)
		if err != nil {
			return nil, err
		}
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
			return nil, unknown("step has the tag", tag, known, "tq list shows the tags")
		}
	}
	// What a person asks for in so many words beats the mode that they did not ask for.
	byMode := w.options.Mode != "" || len(s.Names) == 0 && len(s.Tags) == 0
	steps := slices.DeleteFunc(slices.Clone(w.Project.Steps), func(step *actions.Step) bool {
		outOfMode := len(w.mode.Only) > 0 && !hasAnyTag(step, w.mode.Only) || hasAnyTag(step, w.mode.Skip)
		return len(s.Names) > 0 && !matched[step] || len(s.Tags) > 0 && !hasAnyTag(step, s.Tags) || byMode && outOfMode && !named[step]
	})
	if len(steps) == 0 {
		return nil, fmt.Errorf("the names, tags and mode together select no step; tq list shows them all")
	}
	return steps, nil
}

// affected keeps the steps that the changes reach, by their own reads or through a need.
func (w *Workspace) affected(ctx context.Context, cache *actions.Cache, steps []*actions.Step, ref string) ([]*actions.Step, error) {
	changes, err := w.checkout.ChangesSince(ref, w.Policy.DefaultBranch)
	if err != nil {
		return nil, fmt.Errorf("--changed: %w", err)
	}
	reached := map[*actions.Step]bool{}
	for _, step := range withMakers(steps) {
		if reached[step] = slices.ContainsFunc(step.Needs, func(need *actions.Step) bool { return reached[need] }); !reached[step] {
			if reached[step], err = cache.Action(step).Affected(ctx, changes); err != nil {
				return nil, err
			}
		}
	}
	return slices.DeleteFunc(steps, func(step *actions.Step) bool { return !reached[step] }), nil
}

func (w *Workspace) shardOf(steps []*actions.Step, s Selection) ([]*actions.Step, string, error) {
	var index, total int
	var err error
	if s.Shard == "auto" {
		index, total, err = scope.Shard(w.options.Getenv)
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
	return slices.DeleteFunc(steps, func(step *actions.Step) bool {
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

// withMakers adds all that steps need, each before those that need it.
func withMakers(steps []*actions.Step) []*actions.Step {
	ordered, seen := make([]*actions.Step, 0, len(steps)), make(map[*actions.Step]bool, len(steps))
	var visit func(*actions.Step)
	visit = func(step *actions.Step) {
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
