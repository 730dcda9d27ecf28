// Package nodetest traces the test files of node --test, Jest and Vitest, by a script that every Node process
// of the step loads first. The first starts a process for each file, and is traced as it runs. The others
// share work between files, so each file runs once more, alone.
package nodetest

import (
	"cmp"
	"context"
	"embed"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/traces/internal/hook"
	"github.com/tq/tq/executor/traces/internal/subject"
	"github.com/tq/tq/executor/traces/recording"
	"github.com/tq/tq/internal/outcomes"
	"github.com/tq/tq/internal/paths"
)

//go:embed preload.cjs
var files embed.FS

// The runners, as the script names them.
const (
	builtIn = "node"
	vitest  = "vitest"
)

type runner struct {
	subject.Plain
	s   *subject.Subject
	own hook.Hook
}

// Fits reports whether a step's command names one of the runners, or a package's script for tests.
func Fits(step *spec.Step) bool {
	return subject.Mentions(step, "jest", "vitest", "--test") ||
		subject.Mentions(step, "npm", "pnpm", "yarn") && slices.ContainsFunc(strings.Fields(strings.Join(step.Cmd, " ")), func(word string) bool { return strings.HasPrefix(word, "test") })
}

// New returns the runner of such a step.
func New(s *subject.Subject) (subject.Runner, error) { return &runner{s: s}, nil }

func (*runner) Unit() string { return "test file" }

func (r *runner) command(settings hook.Settings) (*subject.Command, hook.Hook, error) {
	h, err := hook.Install(r.s, files, settings)
	option := "--require " + strconv.Quote(filepath.Join(h.Dir, "preload.cjs"))
	return &subject.Command{Args: r.s.Step.Cmd, Env: hook.Prepend("NODE_OPTIONS", option, " ")}, h, err
}

func (r *runner) Tracing() (c *subject.Command, err error) {
	c, r.own, err = r.command(hook.Settings{Trace: true})
	return c, err
}

func (r *runner) Record(ctx context.Context, own *subject.Run) ([]*recording.Group, error) {
	logs, err := r.own.Logs()
	if err != nil {
		return nil, err
	}
	var runners []string
	for _, log := range logs {
		if log.Runner != "" {
			runners = append(runners, log.Runner)
		}
	}
	if len(runners) != 1 {
		return nil, subject.Refuse("it starts node --test, Jest or Vitest %d times, and tq can trace a step that does so once", len(runners))
	}
	if runners[0] == vitest {
		if logs, err = r.list(ctx); err != nil {
			return nil, err
		}
	}
	tests := hook.Tests(logs)
	if len(tests) == 0 {
		return nil, subject.Refuse("its runner named no test file in the workspace")
	}
	if runners[0] != builtIn {
		return r.s.TraceEach(ctx, r.batch(runners[0], tests))
	}
	g := hook.Group(r.s, own, logs)
	g.Program = builtIn
	return []*recording.Group{g}, nil
}

func (r *runner) list(ctx context.Context) ([]hook.Log, error) {
	c, h, err := r.command(hook.Settings{List: true})
	if err != nil {
		return nil, err
	}
	run, err := r.s.MustPass(ctx, "vitest list, which needs Vitest 3 or later,", c)
	if err != nil {
		return nil, err
	}
	run.Discard()
	return h.Logs()
}

func (r *runner) Alone(_ context.Context, g *recording.Group) (*subject.Batch, error) {
	return r.batch(g.Program, g.Names()), nil
}

func (r *runner) batch(program string, tests []string) *subject.Batch {
	return &subject.Batch{
		Group: recording.Group{Dir: r.s.Step.Dir, Program: program}, Tests: tests, Together: program == builtIn,
		Run: func(ctx context.Context, test string, hide []string) (*recording.Observation, error) {
			others := slices.DeleteFunc(slices.Clone(tests), func(name string) bool { return name == test })
			c, h, err := r.command(hook.Settings{Trace: true, Run: []string{test}, Leave: others})
			if c.Hide, c.Report = hide, r.s.Step.TestReport; err != nil {
				return nil, err
			}
			return h.Alone(ctx, r.s, c, test)
		},
	}
}

// Harmless holds for what is neither a test nor a mock.
func (*runner) Harmless(name string) (bool, bool) {
	return paths.MatchesName([]string{"*.md", "*.txt", "*.json", "*.y*ml", "*.snap"}, name) && name != "package.json", false
}

func (r *runner) Broken(ctx context.Context, _ *recording.Group, edited []string) (map[string]string, error) {
	broken := map[string]string{}
	for _, name := range edited {
		why, err := r.s.WhyFails(ctx, "node --check", &subject.Command{Args: []string{"node", "--check", r.s.Files.Abs(name)}})
		if broken[name] = why; err != nil {
			return nil, err
		}
	}
	return broken, nil
}

func (r *runner) Only(picks []*subject.Pick) (*subject.Command, error) {
	c, _, err := r.command(hook.Settings{Run: slices.Sorted(maps.Keys(picks[0].Run)), Leave: picks[0].Leave})
	return c, err
}

func (*runner) Holder(g *recording.Group, c journal.Test) string {
	// Vitest's JUnit report gives the file as the class.
	return cmp.Or(outcomes.FileOf(c, g.Names()), outcomes.FileOf(journal.Test{File: c.Suite}, g.Names()))
}
