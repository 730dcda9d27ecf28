package selection

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/bmatcuk/doublestar/v4"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/internal/paths"
)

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
