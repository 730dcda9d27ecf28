package subject

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/traces/recording"
)

// A Runner is what tq knows of one step's test runner.
type Runner interface {
	// Unit is what has a trace: "test" or "test file".
	Unit() string

	// Tracing returns the step's command in a form that traces its tests as they run, or nil if it has none.
	Tracing() (*Command, error)
	// Record traces every test. own is a run of the command from Tracing, if there is one.
	Record(ctx context.Context, own *Run) ([]*recording.Group, error)
	// Alone readies the tests of a group to be traced one at a time.
	Alone(ctx context.Context, g *recording.Group) (*Batch, error)

	// Tests returns a group's tests as they are today, as far as can be told without running anything.
	// With stale, its traces are of another build.
	Tests(g *recording.Group, stale bool) []string
	// NewGroups returns the packages that the step has gained.
	NewGroups(ctx context.Context, r *recording.Recording) ([]string, error)
	// Harmless reports whether a name can come to or leave a searched folder and change no traced test.
	// A folder's name ends in a slash. If the name may bring new tests, the command must run.
	Harmless(name string) (harmless, bringsTests bool)
	// Broken says why edited sources cannot be loaded, by path. An edit can do that from a function that no test runs.
	Broken(ctx context.Context, g *recording.Group, edited []string) (map[string]string, error)

	// Only returns a command that leaves out what is not picked.
	Only(picks []*Pick) (*Command, error)
	// Holder returns the test of a group that a report's case belongs to, or "".
	Holder(g *recording.Group, c journal.Test) string
}

// A Pick divides the tests of a group.
type Pick struct {
	Group *recording.Group
	Run   map[string]string // each with the reason
	Leave []string
}

// A Refusal says why a step cannot be traced.
type Refusal struct{ error }

// Refuse returns a Refusal.
func Refuse(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }

// IsRefusal reports whether an error is one.
func IsRefusal(err error) bool {
	_, is := errors.AsType[Refusal](err)
	return is
}

// Plain gives a Runner the answers that suit tests which are traced by their files alone.
type Plain struct{}

// Tracing returns no command.
func (Plain) Tracing() (*Command, error) { return nil, nil }

// Tests returns those that were traced.
func (Plain) Tests(g *recording.Group, _ bool) []string { return g.Names() }

// NewGroups returns none.
func (Plain) NewGroups(context.Context, *recording.Recording) ([]string, error) { return nil, nil }

// Harmless holds for no name.
func (Plain) Harmless(string) (bool, bool) { return false, false }

// Broken finds nothing.
func (Plain) Broken(context.Context, *recording.Group, []string) (map[string]string, error) {
	return nil, nil
}

// Words returns those of a step that runs one command with no need of a shell, and else nil.
func Words(step *spec.Step) []string {
	if len(step.Cmd) != 3 || step.Cmd[0] != "sh" || step.Cmd[1] != "-ec" {
		return step.Cmd
	}
	if script := strings.TrimSpace(step.Cmd[2]); !strings.ContainsAny(script, "\n|&;<>()$`\\\"'*?[#~") {
		return strings.Fields(script)
	}
	return nil
}

// Mentions reports whether a step's command has one of some words, by itself or as the end of a path.
// What follows "install" in a simple command does not count, as in pip install pytest.
func Mentions(step *spec.Step, words ...string) bool {
	split := func(text, at string) []string {
		return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(at, r) })
	}
	for _, command := range split(strings.ReplaceAll(strings.Join(step.Cmd, " "), "\\\n", " "), "\n;&|") {
		for _, word := range split(command, " \t/()'\"") {
			if word == "install" {
				break
			} else if slices.Contains(words, word) {
				return true
			}
		}
	}
	return false
}
