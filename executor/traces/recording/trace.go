// Package recording is the traces of one step's tests, as data: what each test touched, at which content.
// A trace is complete or carries its reasons, and whatever cannot be laid to one test is laid to all.
package recording

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/cas"
)

// A Recording is one traced run of a step.
type Recording struct {
	Step       string    `json:"step"`
	Made       time.Time `json:"made"`
	Definition string    `json:"definition,omitempty"`
	Refused    string    `json:"refused,omitempty"`
	Untraced   *int      `json:"untraced,omitempty"` // a refused step's tests, if its report counts them

	// These count for every test: the step's inputs with the outputs of its needs, what it read
	// beyond the sources, and the files of tools and of the platform on the machine that made it.
	Inputs  cas.Digest     `json:"inputs,omitzero"`
	Outside []readset.Read `json:"outside,omitempty"`
	Machine string         `json:"machine,omitempty"`
	Stamps  cas.Digest     `json:"stamps,omitzero"`

	Groups []*Group `json:"groups,omitempty"`
}

// A Group is the tests of one Go package, or else all of a step's. Its traces point into its tables.
type Group struct {
	Package string `json:"package,omitempty"`
	Dir     string `json:"dir"`
	// Program is the runner or the interpreter, where the step's command does not tell.
	Program   string     `json:"program,omitempty"`
	Files     []File     `json:"files"`
	Functions []Function `json:"functions,omitempty"`
	// Parts is work that a process did once for several tests: an import, a fixture, or a test that left something behind.
	Parts []Trace `json:"parts,omitempty"`
	Build Trace   `json:"build"`
	Setup Trace   `json:"setup"`
	Tests []Trace `json:"tests"` // each without what Setup has
	// Entries is the hash of all tests in a Go package's folder, traced or not, by name.
	Entries map[string]string `json:"entries,omitempty"`
}

// A Trace is what one test, a part, a set-up or a build touched. It is complete if it has no reasons.
type Trace struct {
	Name      string   `json:"name,omitempty"`
	Outcome   string   `json:"outcome,omitempty"`
	Cases     int      `json:"cases,omitempty"` // at least so many passes in a test report are its own
	Reasons   []Reason `json:"reasons,omitempty"`
	Parts     []int    `json:"parts,omitempty"`
	Files     []int    `json:"files,omitempty"`
	Functions []int    `json:"functions,omitempty"`
}

// The outcomes of a test.
const (
	Passed  = "passed"
	Skipped = "skipped"
	Failed  = "failed"
)

// A Reason says why a trace may lack something.
type Reason struct {
	Kind   string `json:"kind"`
	Detail string `json:"detail"`
}

func (r Reason) String() string { return r.Kind + ": " + r.Detail }

// The kinds of Reason.
const (
	DidNotPass  = "did not pass"
	Killed      = "killed"
	Moved       = "a source changed meanwhile"
	Unfollowed  = "a process could not be followed"
	NotIsolated = "not isolated"
	Unrecorded  = "a file could not be recorded"
)

// A File is one aspect of a workspace path.
type File struct {
	Path   string `json:"path"`
	Aspect string `json:"aspect"`
	Value  string `json:"value"`
	// Content is the whole of a source of which only a part counts.
	Content string `json:"content,omitempty"`
}

// The aspects of a File.
const (
	Content      = "content" // or its absence, its being a folder, its target
	Created      = "created" // as Content, of a path that the test went on to make
	Skimmed      = "type"    // of a document that a tool only passed by
	Listing      = "listing"
	Search       = "searched names" // a listing in which the runner sought tests or modules
	Declarations = "declarations"
	Header       = "header"
)

// Read returns the read that gives the file's value or, for a part of a source, its Content.
func (f File) Read() readset.Read {
	switch f.Aspect {
	case Listing, Search:
		return readset.File.ListingOf(f.Path)
	case Skimmed:
		return readset.Skimmed.Of(f.Path)
	}
	return readset.File.Of(f.Path)
}

// A Function is a function at its content hash.
type Function struct {
	File string `json:"file"`
	Name string `json:"name"`
	Hash string `json:"hash"`
}

func (f Function) String() string { return f.File + ": " + f.Name }

// A TestID names a test. With no Test it stands for all of a package, or of a step.
type TestID struct {
	Step    string `json:"step"`
	Package string `json:"package,omitempty"`
	Test    string `json:"test,omitempty"`
}

// Reasons returns a test's own, and those that it inherits.
func (g *Group) Reasons(t Trace) []Reason {
	return slices.Concat(t.Reasons, g.Setup.Reasons, g.Build.Reasons)
}

// Names returns those of the group's tests.
func (g *Group) Names() (names []string) {
	for _, t := range g.Tests {
		names = append(names, t.Name)
	}
	return names
}

// Touched returns the files and functions of traces, with those of the parts that they use.
func (g *Group) Touched(traces ...Trace) (files []File, functions []Function) {
	seen := map[int]bool{}
	for queue := slices.Clone(traces); len(queue) > 0; queue = queue[1:] {
		t := queue[0]
		files, functions = append(files, Pick(g.Files, t.Files)...), append(functions, Pick(g.Functions, t.Functions)...)
		for _, part := range t.Parts {
			if !seen[part] {
				seen[part], queue = true, append(queue, g.Parts[part])
			}
		}
	}
	return files, functions
}

// Spread returns a function that gives the first text which own gives for a trace, or for any part that it uses.
func (g *Group) Spread(own func(Trace) string) func(Trace) string {
	texts, users := make([]string, len(g.Parts)), make([][]int, len(g.Parts))
	var queue []int
	for i, part := range g.Parts {
		if texts[i] = own(part); texts[i] != "" {
			queue = append(queue, i)
		}
		for _, used := range part.Parts {
			users[used] = append(users[used], i)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, user := range users[queue[0]] {
			if texts[user] == "" {
				texts[user], queue = texts[queue[0]], append(queue, user)
			}
		}
	}
	return func(t Trace) string { return cmp.Or(own(t), cmp.Or(Pick(texts, t.Parts)...)) }
}

// Pick returns the items at some places of a table.
func Pick[T any](table []T, places []int) []T {
	items := make([]T, len(places))
	for i, place := range places {
		items[i] = table[place]
	}
	return items
}

// State differs between recordings of different sources.
func (r *Recording) State() string {
	var facts []string
	for _, g := range r.Groups {
		for _, f := range g.Files {
			if f.Value != readset.Absent {
				facts = append(facts, f.Path+" "+cmp.Or(f.Content, f.Value))
			}
		}
	}
	slices.Sort(facts)
	return cas.Sum(fmt.Append(nil, r.Inputs, slices.Compact(facts))).Hex()[:32]
}

// Decode reads a recording that need not be trusted.
func Decode(data []byte) (*Recording, error) {
	r := &Recording{}
	if err := json.Unmarshal(data, r); err != nil {
		return nil, err
	}
	if r.Step == "" || slices.Contains(r.Groups, nil) {
		return nil, errors.New("a part is missing")
	}
	beyond := func(places []int, size int) bool {
		return slices.ContainsFunc(places, func(place int) bool { return place < 0 || place >= size })
	}
	reads := slices.Clone(r.Outside)
	for _, g := range r.Groups {
		for _, t := range slices.Concat([]Trace{g.Build, g.Setup}, g.Tests, g.Parts) {
			if beyond(t.Files, len(g.Files)) || beyond(t.Functions, len(g.Functions)) || beyond(t.Parts, len(g.Parts)) {
				return nil, errors.New("a trace points beyond its tables")
			}
		}
		reads = append(reads, readset.File.Of(g.Dir))
		for _, f := range g.Files {
			reads = append(reads, f.Read())
		}
		for _, f := range g.Functions {
			reads = append(reads, readset.File.Of(f.File))
		}
	}
	if i := slices.IndexFunc(reads, func(read readset.Read) bool { return !read.Valid() }); i >= 0 {
		return nil, fmt.Errorf("it names %.80q", reads[i].Path)
	}
	return r, nil
}

// Failed returns the names of the tests that failed. The recording may be nil.
func (r *Recording) Failed() (names []string) {
	for _, g := range cmp.Or(r, &Recording{}).Groups {
		for _, t := range g.Tests {
			if t.Outcome == Failed {
				names = append(names, t.Name)
			}
		}
	}
	return names
}
