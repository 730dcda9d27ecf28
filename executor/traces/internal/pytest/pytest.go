// Package pytest traces pytest's tests in one process, by the plugin in the folder "plugin".
package pytest

import (
	"context"
	"embed"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/traces/internal/hook"
	"github.com/tq/tq/executor/traces/internal/subject"
	"github.com/tq/tq/executor/traces/recording"
	"github.com/tq/tq/internal/paths"
)

//go:embed plugin/tq_trace.py plugin/tq_trace-1.dist-info
var files embed.FS

type runner struct {
	subject.Plain
	s   *subject.Subject
	own hook.Hook
}

// Fits reports whether a step's command names pytest.
func Fits(step *spec.Step) bool { return subject.Mentions(step, "pytest", "py.test") }

// New returns the runner of such a step.
func New(s *subject.Subject) (subject.Runner, error) { return &runner{s: s}, nil }

func (*runner) Unit() string { return "test" }

// command puts the plugin on Python's path, where pytest finds it by its entry point. If something
// takes it off again, pytest runs all tests as usual.
func (r *runner) command(settings hook.Settings) (*subject.Command, hook.Hook, error) {
	plugin, _ := fs.Sub(files, "plugin")
	h, err := hook.Install(r.s, plugin, settings)
	args := slices.Clone(r.s.Step.Cmd)
	if len(args) >= 3 && args[0] == "sh" && args[1] == "-ec" {
		args[2] = regexp.MustCompile(`(^|[\s;&(])PYTHONPATH=`).ReplaceAllStringFunc(args[2], func(assignment string) string {
			return assignment + shellescape.Quote(h.Dir) + ":"
		})
	}
	return &subject.Command{Args: args, Env: hook.Prepend("PYTHONPATH", h.Dir, ":")}, h, err
}

func (r *runner) Tracing() (c *subject.Command, err error) {
	c, r.own, err = r.command(hook.Settings{Trace: true})
	return c, err
}

func (r *runner) Record(_ context.Context, own *subject.Run) ([]*recording.Group, error) {
	logs, err := r.own.Logs()
	if err != nil {
		return nil, err
	}
	g := hook.Group(r.s, own, logs)
	if len(g.Tests) == 0 {
		return nil, subject.Refuse("pytest reported no test to tq's plugin, which it finds by PYTHONPATH unless it loads no plugins by itself")
	}
	g.Program = "python3"
	if name, inside := paths.Rel(r.s.Files.Root, logs[0].Program); inside {
		g.Program = name
	}
	return []*recording.Group{g}, nil
}

func (r *runner) Alone(_ context.Context, g *recording.Group) (*subject.Batch, error) {
	return &subject.Batch{Group: recording.Group{Dir: g.Dir}, Together: true, Run: func(ctx context.Context, test string, hide []string) (*recording.Observation, error) {
		c, h, err := r.command(hook.Settings{Trace: true, Run: []string{test}, Leave: slices.DeleteFunc(g.Names(), func(name string) bool { return name == test })})
		if c.Hide = hide; err != nil {
			return nil, err
		}
		return h.Alone(ctx, r.s, c, test)
	}}, nil
}

// Harmless holds for what no import can find in place of something else.
func (*runner) Harmless(name string) (harmless, bringsTests bool) {
	importable := paths.MatchesName([]string{"*.py", "*.pyc", "*.so", "*.pyd", "*.pth", "*.zip", "*.egg*"}, name) || strings.HasSuffix(name, "/")
	return !importable || paths.MatchesName([]string{"test_*.py", "*_test.py"}, name), true
}

func (r *runner) Broken(ctx context.Context, g *recording.Group, edited []string) (map[string]string, error) {
	program, broken := g.Program, map[string]string{}
	if strings.Contains(program, "/") {
		program = r.s.Files.Abs(program)
	}
	const check = "import sys\nfor name in sys.argv[1:]: compile(open(name, 'rb').read(), name, 'exec')"
	why, err := r.s.WhyFails(ctx, "compiling it", &subject.Command{Args: append([]string{program, "-I", "-S", "-c", check}, edited...), Dir: "."})
	for _, name := range edited {
		broken[name] = why
	}
	return broken, err
}

func (r *runner) Only(picks []*subject.Pick) (*subject.Command, error) {
	c, h, err := r.command(hook.Settings{Run: slices.Collect(maps.Keys(picks[0].Run)), Leave: picks[0].Leave})
	c.Count = func() int {
		logs, err := h.Logs()
		if err != nil || len(logs) == 0 {
			return len(picks[0].Run)
		}
		return len(hook.Tests(logs))
	}
	return c, err
}

// Holder undoes what pytest's JUnit report makes of a test's ID.
func (*runner) Holder(g *recording.Group, c journal.Test) string {
	for _, t := range g.Tests {
		id, parameters, _ := strings.Cut(t.Name, "[")
		id = strings.NewReplacer(".py::", ".", "::", ".", "/", ".").Replace(strings.TrimSuffix(id, ".py"))
		if strings.TrimSuffix(id+"["+parameters, "[") == strings.TrimPrefix(c.Suite+"."+c.Name, ".") {
			return t.Name
		}
	}
	return ""
}
