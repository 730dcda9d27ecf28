package traces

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

	"github.com/tq/tq/cmd/tq/internal/tracecmd/gosource"
	"github.com/tq/tq/executor/adhoc"
	"github.com/tq/tq/internal/access"
)

// A testBinary is one package's tests, built with coverage counters.
type testBinary struct {
	*subject
	*goPackage
	command *goCommand
	path    string
	graph   *gosource.Graph
	homes   map[*gosource.Function]string // the files of the graph's functions
}

// buildTests readies a package's tests in the folder place.
func (s *subject) buildTests(ctx context.Context, c *goCommand, p *goPackage, place string) (*batch, error) {
	t := &testBinary{subject: s, goPackage: p, command: c, path: filepath.Join(place, path.Base(p.importPath)+".test")}
	flags := []string{"-cover"}
	if len(p.covered) > 0 {
		flags = append(flags, "-coverpkg="+strings.Join(p.covered, ","))
	}
	a, err := s.mustPass(ctx, "building "+p.importPath, attempt{cmd: c.compile(t.path, p.importPath, flags...)})
	if err != nil {
		return nil, err
	}
	a.discard()
	b := &batch{pkg: p.importPath, dir: p.dir, entries: s.tree.testEntries(p.dir), run: t.run}
	s.observe(&b.build, a, p.aspectOf)
	if p.outside != "" {
		b.build.doubt(unrecorded, "the package %s lies outside the workspace", p.outside)
	}
	var outlines []*gosource.Outline
	t.homes = map[*gosource.Function]string{}
	for _, name := range p.testFiles {
		outline, err := s.tree.outline(name)
		if err != nil {
			return nil, refusal{err}
		}
		outlines = append(outlines, outline)
		for i := range outline.Functions {
			t.homes[&outline.Functions[i]] = name
		}
	}
	t.graph = gosource.NewGraph(outlines)
	return b, t.setUp(ctx, b)
}

// testEntries returns the hashes of the tests in a folder's files, by name.
func (t *tree) testEntries(dir string) map[string]string {
	entries := map[string]string{}
	names, _ := t.entries(dir)
	for _, name := range names {
		if !strings.HasSuffix(name, "_test.go") {
			continue
		}
		// A file that does not parse has no tests to name, and fails the build if it is in it.
		if outline, err := t.outline(path.Join(dir, name)); err == nil {
			for _, f := range outline.Functions {
				if f.Entry {
					entries[f.Name] += f.Hash
				}
			}
		}
	}
	return entries
}

// setUp finds the tests, and what runs whichever of them is chosen.
//
// A test binary writes its counters when the tests end, and so misses TestMain's
// clean-up. One that only lists its tests writes them as it exits, and the next run
// in the same folder takes them into its profile.
func (t *testBinary) setUp(ctx context.Context, b *batch) error {
	counters, err := os.MkdirTemp(filepath.Dir(t.path), "")
	if err != nil {
		return err
	}
	var copies int
	for _, flag := range []string{"-test.list=.", "-test.run=^$"} {
		a, err := t.mustPass(ctx, "the set-up of "+t.importPath, t.attempt(counters, flag))
		if err != nil {
			return err
		}
		defer a.discard()
		t.observe(&b.setup, a, nil)
		copies += t.copies(a.Result)
		err = a.lines(func(line string) {
			// Of examples, go test runs only some. Output of the set-up's own may stand before the name.
			_, rest, found := strings.Cut(line, "Example")
			if name := "Example" + rest; found && b.entries[name] != "" && t.command.selects(name) {
				b.tests = append(b.tests, name)
			}
		})
		if err != nil {
			return err
		}
	}
	for f := range t.homes {
		if f.Entry && !strings.HasPrefix(f.Name, "Example") && t.command.selects(f.Name) {
			b.tests = append(b.tests, f.Name)
		}
	}
	slices.Sort(b.tests)
	b.tests = slices.Compact(b.tests)
	t.count(&b.setup, counters, copies, true)
	t.reach(&b.setup, t.graph.Shared())
	return nil
}

func (t *testBinary) attempt(counters string, flags ...string) attempt {
	return attempt{
		cmd: slices.Concat([]string{t.path}, t.command.binary, flags, []string{"-test.gocoverdir=" + counters, "-test.coverprofile=" + filepath.Join(counters, "profile")}),
		dir: t.dir, env: map[string]string{"GOCOVERDIR": counters, "PWD": t.tree.abs(t.dir)},
	}
}

func (t *testBinary) run(ctx context.Context, test string, hide []string) (*observation, error) {
	counters, err := os.MkdirTemp(filepath.Dir(t.path), "")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(counters)
	try := t.attempt(counters, "-test.v=test2json", "-test.run=^"+test+"$")
	try.hide = hide
	a, err := t.try(ctx, try)
	if err != nil {
		return nil, err
	}
	defer a.discard()
	o := &observation{}
	t.observe(o, a, nil)
	t.reach(o, t.graph.From(test))
	if o.outcome != passed {
		return o, nil
	}
	t.count(o, counters, t.copies(a.Result), false)
	ended := false
	err = a.lines(func(line string) {
		// The testing package marks its own lines with ^V.
		if mark := strings.LastIndexByte(line, '\x16'); mark >= 0 {
			switch words := append(strings.Fields(line[mark+1:]), "", "", ""); {
			case words[1] == "RUN" && strings.Split(words[2], "/")[0] != test:
				o.doubt(notIsolated, "%s ran too", words[2])
			case words[1] == "FAIL:":
				o.outcome = failed
				o.doubt(didNotPass, "exit 0, but %s failed", words[2])
			case words[2] == test && words[1] == "SKIP:" && o.outcome == passed:
				o.outcome, ended = skipped, true
			case words[2] == test && words[1] == "PASS:":
				ended = true
			}
		}
	})
	if !ended && o.outcome == passed {
		o.doubt(notIsolated, "it did not run when chosen alone")
	}
	return o, err
}

func (t *testBinary) reach(o *observation, functions []*gosource.Function) {
	for _, f := range functions {
		o.functions = append(o.functions, Function{t.homes[f], f.Name, f.Hash})
	}
}

// copies counts the processes that ran the test binary, each of which must leave its counters.
func (t *testBinary) copies(f *adhoc.Result) (n int) {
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
func (t *testBinary) count(o *observation, counters string, copies int, uncountedToo bool) {
	if len(t.profiled) == 0 {
		return
	}
	profiles, err := cover.ParseProfiles(filepath.Join(counters, "profile"))
	if err != nil {
		o.doubt(unfollowed, "the test binary left no coverage profile")
		return
	}
	entries, _ := os.ReadDir(counters)
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !strings.HasPrefix(e.Name(), "covcounters.") })
	if len(entries) < copies && len(profiles) > 0 {
		o.doubt(unfollowed, "%d of %d processes of the test binary left no coverage counters", copies-len(entries), copies)
	}
	blocks := map[string][]cover.ProfileBlock{}
	for _, profile := range profiles {
		blocks[profile.FileName] = profile.Blocks
	}
	for _, profiled := range slices.Sorted(maps.Keys(t.profiled)) {
		name, blocks := t.profiled[profiled], blocks[profiled]
		outline, err := t.tree.outline(name)
		if err != nil || outline.Indivisible { // the build's trace has the reason, or the whole file
			continue
		}
		for _, f := range outline.Functions {
			from := func(line int) int {
				return sort.Search(len(blocks), func(i int) bool { return blocks[i].StartLine >= line })
			}
			own := blocks[from(f.First):from(f.Last+1)]
			if uncountedToo && len(own) == 0 || slices.ContainsFunc(own, func(b cover.ProfileBlock) bool { return b.Count > 0 }) {
				o.functions = append(o.functions, Function{name, f.Name, f.Hash})
			}
		}
	}
}

// lines calls each for the lines of standard output; for a long one, with its parts.
func (a *attempted) lines(each func(string)) error {
	file, err := os.Open(filepath.Join(a.logs, "stdout"))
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
