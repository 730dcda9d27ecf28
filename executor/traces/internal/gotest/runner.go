// Package gotest traces go test: each test runs alone, in a binary with coverage counters.
package gotest

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/traces/internal/subject"
	"github.com/tq/tq/executor/traces/recording"
)

type runner struct {
	s         *subject.Subject
	command   *command
	lastBuild string
}

// New returns the runner of a step that Fits.
func New(s *subject.Subject) (subject.Runner, error) {
	c, err := parseCommand(s.Step)
	if err != nil {
		return nil, subject.Refuse("%w", err)
	}
	return &runner{s: s, command: c}, nil
}

func (*runner) Unit() string { return "test" }

func (*runner) Tracing() (*subject.Command, error) { return nil, nil }

func (r *runner) Record(ctx context.Context, _ *subject.Run) (groups []*recording.Group, _ error) {
	packages, err := r.packages(ctx, r.command.patterns)
	if err != nil {
		return nil, err
	}
	for _, p := range packages {
		batch, err := r.build(ctx, p)
		if err != nil {
			return nil, err
		}
		traced, err := r.s.TraceEach(ctx, batch)
		if groups = append(groups, traced...); err != nil {
			return nil, err
		}
	}
	return groups, os.RemoveAll(r.lastBuild)
}

func (r *runner) Alone(ctx context.Context, g *recording.Group) (*subject.Batch, error) {
	packages, err := r.packages(ctx, []string{g.Package})
	if err != nil || len(packages) == 0 {
		return nil, cmp.Or(err, subject.Refuse("%s has no tests any more", g.Package))
	}
	return r.build(ctx, packages[0])
}

// testEntries returns the hashes of the tests in a folder's files, by name.
func testEntries(files *subject.Files, dir string) map[string]string {
	entries := map[string]string{}
	for _, name := range files.Names(dir) {
		if !strings.HasSuffix(name, "_test.go") {
			continue
		}
		// A file that does not parse has no tests to name, and fails the build if it is in it.
		if parts, err := files.Outline(path.Join(dir, name)); err == nil {
			for _, f := range parts.Functions {
				if f.Entry {
					entries[f.Name] += f.Hash
				}
			}
		}
	}
	return entries
}

func (r *runner) Tests(g *recording.Group, stale bool) []string {
	now, tests := testEntries(r.s.Files, g.Dir), map[string]bool{}
	for name, hash := range now {
		if hash != g.Entries[name] && r.command.selects(name) {
			tests[name] = true
		}
	}
	for _, t := range g.Tests {
		// Where the build is in doubt, so is the absence of a test.
		if now[t.Name] != "" || stale {
			tests[t.Name] = true
		}
	}
	return slices.Sorted(maps.Keys(tests))
}

func (r *runner) NewGroups(ctx context.Context, recorded *recording.Recording) (gained []string, _ error) {
	if patterns := r.command.patterns; len(patterns) == len(recorded.Groups) && !strings.Contains(strings.Join(patterns, ""), "...") {
		return nil, nil
	}
	packages, err := r.packages(ctx, r.command.patterns)
	for _, p := range packages {
		if !slices.ContainsFunc(recorded.Groups, func(g *recording.Group) bool { return g.Package == p.importPath }) {
			gained = append(gained, p.importPath)
		}
	}
	return gained, err
}

// Harmless is asked of the folders of imported packages.
func (*runner) Harmless(name string) (bool, bool) {
	return strings.HasSuffix(name, "_test.go") || strings.HasSuffix(name, ".md") || strings.HasSuffix(name, "/"), false
}

// Broken builds the package's tests, which also runs go test's vet.
func (r *runner) Broken(ctx context.Context, g *recording.Group, edited []string) (map[string]string, error) {
	place, err := r.s.Commands.NewFolder()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(place)
	why, err := r.s.WhyFails(ctx, "its build", &subject.Command{Args: r.command.compile(filepath.Join(place, "check.test"), g.Package)})
	return map[string]string{edited[0]: why}, err
}

// maxPattern is below the 128 KiB that Linux allows for one argument.
const maxPattern = 120 << 10

// Only gives go test one pattern, so a test runs with any of the same name in another package.
func (r *runner) Only(picks []*subject.Pick) (*subject.Command, error) {
	names, args := map[string]bool{}, slices.Concat([]string{r.command.program, "test"}, r.command.others)
	picks = slices.DeleteFunc(slices.Clone(picks), func(p *subject.Pick) bool { return len(p.Run) == 0 })
	for _, p := range picks {
		for name := range p.Run {
			names[name] = true
		}
	}
	for _, p := range picks {
		args = append(args, p.Group.Package)
		p.Leave = slices.DeleteFunc(p.Leave, func(name string) bool {
			if names[name] {
				p.Run[name] = "a test of that name is chosen in another package"
			}
			return names[name]
		})
	}
	pattern := "-run=^(" + strings.Join(slices.Sorted(maps.Keys(names)), "|") + ")$"
	if len(pattern) > maxPattern {
		return nil, subject.Refuse("too many tests are reached to name them to go test")
	}
	return &subject.Command{Args: append(args, pattern)}, nil
}

func (*runner) Holder(g *recording.Group, c journal.Test) string {
	if name, _, _ := strings.Cut(c.Name, "/"); c.Suite == g.Package && g.Entries[name] != "" {
		return name
	}
	return ""
}
