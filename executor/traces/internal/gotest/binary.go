package gotest

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sort"
	"strings"

	"golang.org/x/tools/cover"

	"github.com/tq/tq/executor/traces/internal/outline"
	"github.com/tq/tq/executor/traces/internal/subject"
	"github.com/tq/tq/executor/traces/recording"
	"github.com/tq/tq/internal/access"
)

// A testBinary is one package's tests, built with coverage counters.
type testBinary struct {
	s *subject.Subject
	*goPackage
	command *command
	path    string
	graph   *outline.Graph
	homes   map[*outline.Function]string // the files of the graph's functions
}

// build readies a package's tests.
func (r *runner) build(ctx context.Context, p *goPackage) (*subject.Batch, error) {
	s := r.s
	place, err := s.Commands.NewFolder()
	if err != nil {
		return nil, err
	}
	t := &testBinary{s: s, goPackage: p, command: r.command, path: filepath.Join(place, path.Base(p.importPath)+".test")}
	_ = os.RemoveAll(r.lastBuild) // binaries are large, and one serves at a time
	r.lastBuild = place
	flags := []string{"-cover"}
	if len(p.covered) > 0 {
		flags = append(flags, "-coverpkg="+strings.Join(p.covered, ","))
	}
	a, err := s.MustPass(ctx, "building "+p.importPath, &subject.Command{Args: r.command.compile(t.path, p.importPath, flags...)})
	if err != nil {
		return nil, err
	}
	a.Discard()
	b := &subject.Batch{Group: recording.Group{Package: p.importPath, Dir: p.dir, Entries: testEntries(s.Files, p.dir)}, Run: t.run}
	s.Observe(&b.Build, a, func(u subject.Use) subject.Use { return p.narrow(s.Files, u) })
	if p.outside != "" {
		b.Build.Doubt(recording.Unrecorded, "the package %s lies outside the workspace", p.outside)
	}
	var outlines []*outline.Outline
	t.homes = map[*outline.Function]string{}
	for _, name := range p.testFiles {
		parts, err := s.Files.Outline(name)
		if err != nil {
			return nil, subject.Refuse("%w", err)
		}
		outlines = append(outlines, parts)
		for i := range parts.Functions {
			t.homes[&parts.Functions[i]] = name
		}
	}
	t.graph = outline.NewGraph(outlines)
	return b, t.setUp(ctx, b)
}

// setUp finds the tests, and what runs whichever of them is chosen.
//
// A test binary writes its counters when the tests end, and so misses TestMain's
// clean-up. One that only lists its tests writes them as it exits, and the next run
// in the same folder takes them into its profile.
func (t *testBinary) setUp(ctx context.Context, b *subject.Batch) error {
	counters, err := os.MkdirTemp(filepath.Dir(t.path), "")
	if err != nil {
		return err
	}
	var copies int
	for _, flag := range []string{"-test.list=.", "-test.run=^$"} {
		a, err := t.s.MustPass(ctx, "the set-up of "+t.importPath, t.attempt(counters, flag))
		if err != nil {
			return err
		}
		defer a.Discard()
		t.s.Observe(&b.Setup, a, nil)
		copies += t.copies(a)
		err = lines(a, func(line string) {
			// Of examples, go test runs only some. Output of the set-up's own may stand before the name.
			_, rest, found := strings.Cut(line, "Example")
			if name := "Example" + rest; found && b.Group.Entries[name] != "" && t.command.selects(name) {
				b.Tests = append(b.Tests, name)
			}
		})
		if err != nil {
			return err
		}
	}
	for f := range t.homes {
		if f.Entry && !strings.HasPrefix(f.Name, "Example") && t.command.selects(f.Name) {
			b.Tests = append(b.Tests, f.Name)
		}
	}
	slices.Sort(b.Tests)
	b.Tests = slices.Compact(b.Tests)
	t.count(&b.Setup, counters, copies, true)
	t.reach(&b.Setup, t.graph.Shared())
	return nil
}

func (t *testBinary) attempt(counters string, flags ...string) *subject.Command {
	return &subject.Command{
		Args: slices.Concat([]string{t.path}, t.command.binary, flags, []string{"-test.gocoverdir=" + counters, "-test.coverprofile=" + filepath.Join(counters, "profile")}),
		Dir:  t.dir, Env: func(env map[string]string) { env["GOCOVERDIR"], env["PWD"] = counters, t.s.Files.Abs(t.dir) },
	}
}

func (t *testBinary) run(ctx context.Context, test string, hide []string) (*recording.Observation, error) {
	counters, err := os.MkdirTemp(filepath.Dir(t.path), "")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(counters)
	try := t.attempt(counters, "-test.v=test2json", "-test.run=^"+test+"$")
	try.Hide = hide
	a, err := t.s.Try(ctx, try)
	if err != nil {
		return nil, err
	}
	defer a.Discard()
	o := &recording.Observation{}
	t.s.Observe(o, a, nil)
	t.reach(o, t.graph.From(test))
	if o.Outcome != recording.Passed {
		return o, nil
	}
	t.count(o, counters, t.copies(a), false)
	ended, subtests := false, 0
	err = lines(a, func(line string) {
		// The testing package marks its own lines with ^V.
		if mark := strings.LastIndexByte(line, '\x16'); mark >= 0 {
			switch words := append(strings.Fields(line[mark+1:]), "", "", ""); {
			case words[1] == "RUN" && strings.Split(words[2], "/")[0] != test:
				o.Doubt(recording.NotIsolated, "%s ran too", words[2])
			case words[1] == "PASS:" && words[2] != test:
				subtests++
			case words[1] == "FAIL:":
				o.Outcome = recording.Failed
				o.Doubt(recording.DidNotPass, "exit 0, but %s failed", words[2])
			case words[2] == test && words[1] == "SKIP:" && o.Outcome == recording.Passed:
				o.Outcome, ended = recording.Skipped, true
			case words[2] == test && words[1] == "PASS:":
				ended = true
			}
		}
	})
	if o.Outcome == recording.Passed {
		o.Cases = 1 + subtests
	}
	if !ended && o.Outcome == recording.Passed {
		o.Doubt(recording.NotIsolated, "it did not run when chosen alone")
	}
	return o, err
}

func (t *testBinary) reach(o *recording.Observation, functions []*outline.Function) {
	for _, f := range functions {
		o.Functions = append(o.Functions, recording.Function{File: t.homes[f], Name: f.Name, Hash: f.Hash})
	}
}

// copies counts the processes that ran the test binary, each of which must leave its counters.
func (t *testBinary) copies(f *subject.Run) (n int) {
	args := map[int][]string{}
	opened := slices.ContainsFunc(f.Trace.Accesses, func(a access.Access) bool { return a.Path == t.path && a.Did(access.Read) })
	for _, p := range f.Profile {
		args[p.PID] = p.Args
		_, err := os.Stat(p.Program)
		mayBeCopy := opened && err != nil // made from it, in a temporary folder
		// A process with its parent's command line is a fork that ran nothing, as os/exec makes.
		if (p.Program == t.path || mayBeCopy) && !slices.Equal(p.Args, args[p.Parent]) {
			n++
		}
	}
	return n
}

// count adds the functions that the counters show to have run and, for the set-up, those that have none.
func (t *testBinary) count(o *recording.Observation, counters string, copies int, uncountedToo bool) {
	if len(t.profiled) == 0 {
		return
	}
	profiles, err := cover.ParseProfiles(filepath.Join(counters, "profile"))
	if err != nil {
		o.Doubt(recording.Unfollowed, "the test binary left no coverage profile")
		return
	}
	entries, _ := os.ReadDir(counters)
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !strings.HasPrefix(e.Name(), "covcounters.") })
	if len(entries) < copies && len(profiles) > 0 {
		o.Doubt(recording.Unfollowed, "%d of %d processes of the test binary left no coverage counters", copies-len(entries), copies)
	}
	blocks := map[string][]cover.ProfileBlock{}
	for _, profile := range profiles {
		blocks[profile.FileName] = profile.Blocks
	}
	for _, profiled := range slices.Sorted(maps.Keys(t.profiled)) {
		name, blocks := t.profiled[profiled], blocks[profiled]
		parts, err := t.s.Files.Outline(name)
		if err != nil || parts.Indivisible { // the build's trace has the reason, or the whole file
			continue
		}
		for _, f := range parts.Functions {
			from := func(line int) int {
				return sort.Search(len(blocks), func(i int) bool { return blocks[i].StartLine >= line })
			}
			own := blocks[from(f.First):from(f.Last+1)]
			if uncountedToo && len(own) == 0 || slices.ContainsFunc(own, func(b cover.ProfileBlock) bool { return b.Count > 0 }) {
				o.Functions = append(o.Functions, recording.Function{File: name, Name: f.Name, Hash: f.Hash})
			}
		}
	}
}

// lines calls each for the lines of standard output; for a long one, with its parts.
func lines(a *subject.Run, each func(string)) error {
	file, err := a.Stdout()
	if err != nil {
		return fmt.Errorf("reading a test's output: %w", err)
	}
	defer file.Close()
	for reader := bufio.NewReaderSize(file, 1<<16); ; {
		line, _, err := reader.ReadLine()
		if err != nil {
			return nil
		}
		each(string(line))
	}
}
