// Package ctest traces the tests of CMake's ctest, each by running it alone.
package ctest

import (
	"context"
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/traces/internal/subject"
	"github.com/tq/tq/executor/traces/recording"
	"github.com/tq/tq/internal/access"
)

type runner struct {
	subject.Plain
	s *subject.Subject
}

// Fits reports whether a step runs ctest and nothing else.
func Fits(step *spec.Step) bool {
	words := subject.Words(step)
	return len(words) > 0 && path.Base(words[0]) == "ctest"
}

// New returns the runner of such a step.
func New(s *subject.Subject) (subject.Runner, error) {
	// These build, or choose tests in a way that a pattern does not replace.
	others := []string{"--build-and-test", "-S", "--script", "-D", "--dashboard", "-T", "--test-action", "-I", "--tests-information", "-U", "--union", "--rerun-failed"}
	for _, word := range subject.Words(s.Step) {
		if slices.Contains(others, word) {
			return nil, subject.Refuse("tq cannot trace ctest with the flag %s", word)
		}
	}
	return runner{s: s}, nil
}

func (runner) Unit() string { return "test" }

func (r runner) Record(ctx context.Context, _ *subject.Run) ([]*recording.Group, error) {
	batch, err := r.Alone(ctx, nil)
	if err != nil {
		return nil, err
	}
	return r.s.TraceEach(ctx, batch)
}

func (r runner) Alone(ctx context.Context, _ *recording.Group) (*subject.Batch, error) {
	list, err := r.s.MustPass(ctx, "listing its tests", &subject.Command{Args: slices.Concat(subject.Words(r.s.Step), []string{"--show-only=json-v1"})})
	if err != nil {
		return nil, err
	}
	defer list.Discard()
	out, err := list.Stdout()
	if err != nil {
		return nil, err
	}
	defer out.Close()
	var listed struct{ Tests []struct{ Name string } }
	if err := json.NewDecoder(out).Decode(&listed); err != nil {
		return nil, subject.Refuse("ctest printed something else than its tests: %w", err)
	}
	var names []string
	for _, test := range listed.Tests {
		names = append(names, test.Name)
	}
	slices.Sort(names)
	batch := r.s.ByFiles(slices.Compact(names), func(test string) []string { return r.command([]string{test}) })
	// It looks for every test's program, and only the test that runs one depends on its content.
	r.s.Observe(&batch.Setup, list, func(u subject.Use) subject.Use { return u.AsSearch(u.Did(access.Open)) })
	return batch, nil
}

func (r runner) command(tests []string) []string {
	var patterns []string
	for _, test := range tests {
		patterns = append(patterns, "^"+regexp.QuoteMeta(test)+"$")
	}
	return slices.Concat(subject.Words(r.s.Step), []string{"-R", strings.Join(patterns, "|")})
}

// maxPattern is below what CMake's regular expressions can hold.
const maxPattern = 20_000

func (r runner) Only(picks []*subject.Pick) (*subject.Command, error) {
	args := r.command(slices.Sorted(maps.Keys(picks[0].Run)))
	if len(args[len(args)-1]) > maxPattern {
		return nil, subject.Refuse("too many tests are reached to name them to ctest")
	}
	return &subject.Command{Args: args}, nil
}

func (runner) Holder(g *recording.Group, c journal.Test) string {
	if slices.Contains(g.Names(), c.Name) {
		return c.Name
	}
	return ""
}
