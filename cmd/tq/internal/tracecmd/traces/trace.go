// Package traces records what each test touches, checks those records, and says which
// tests a change reaches.
//
// Each test runs in a process of its own. A trace is complete or carries its reasons,
// and whatever cannot be laid to one test is laid to all. No result is read or written
// for a traced step.
package traces

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/tq/tq/actions/spec"
)

// A Recording is the newest traced run of one step.
type Recording struct {
	Step       string            `json:"step"`
	Made       time.Time         `json:"made"`
	Definition string            `json:"definition,omitempty"`
	Makers     map[string]string `json:"makers,omitempty"` // the keys of all that it needs
	Refused    string            `json:"refused,omitempty"`
	Untraced   *int              `json:"untraced,omitempty"` // a refused step's tests, if its report counts them
	Groups     []*Group          `json:"groups,omitempty"`
}

// A Group is the tests of one Go package, or the files of a suite. Its traces point into its tables.
type Group struct {
	Package   string     `json:"package,omitempty"`
	Dir       string     `json:"dir"`
	Files     []File     `json:"files"`
	Functions []Function `json:"functions,omitempty"`
	Build     Trace      `json:"build"`
	Setup     Trace      `json:"setup"`
	Tests     []Trace    `json:"tests"` // each without what Setup has
	// Entries is the hash of all tests in the package's folder, traced or not, by name.
	Entries map[string]string `json:"entries,omitempty"`
}

// A Trace is what one test, a set-up or a build touched. It is complete if it has no reasons.
type Trace struct {
	Name      string   `json:"name,omitempty"`
	Outcome   string   `json:"outcome,omitempty"`
	Reasons   []Reason `json:"reasons,omitempty"`
	Files     []int    `json:"files,omitempty"`
	Functions []int    `json:"functions,omitempty"`
}

// The outcomes of a test.
const (
	passed  = "passed"
	skipped = "skipped"
	failed  = "failed"
)

// A Reason says why a trace may lack something.
type Reason struct {
	Kind   string `json:"kind"`
	Detail string `json:"detail"`
}

func (r Reason) String() string { return r.Kind + ": " + r.Detail }

// The kinds of Reason.
const (
	didNotPass  = "did not pass"
	killed      = "killed"
	moved       = "a source changed meanwhile"
	unfollowed  = "a process could not be followed"
	notIsolated = "not isolated"
	unrecorded  = "a file could not be recorded"
)

// A File is one aspect of a workspace path.
type File struct {
	Path   string `json:"path"`
	Aspect string `json:"aspect"`
	Value  string `json:"value"`
	// Content is the whole of a Go file of which only the declarations count.
	Content string `json:"content,omitempty"`
}

// The aspects of a File.
const (
	content      = "content" // or its absence, its being a folder, its target
	created      = "created" // as content, of a path that the test went on to make
	listing      = "listing"
	declarations = "declarations"
	header       = "header"
)

// A Function is a Go function at its content hash.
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

// reasons returns a test's own, and those that it inherits.
func (g *Group) reasons(t Trace) []Reason {
	return slices.Concat(t.Reasons, g.Setup.Reasons, g.Build.Reasons)
}

func (g *Group) files(t Trace) []File         { return pick(g.Files, t.Files) }
func (g *Group) functions(t Trace) []Function { return pick(g.Functions, t.Functions) }

func pick[T any](table []T, places []int) []T {
	items := make([]T, len(places))
	for i, place := range places {
		items[i] = table[place]
	}
	return items
}

// An observation is a trace before it joins a group.
type observation struct {
	outcome   string
	reasons   []Reason
	files     []File
	functions []Function
}

func (o *observation) doubt(kind, format string, args ...any) {
	if !slices.ContainsFunc(o.reasons, func(r Reason) bool { return r.Kind == kind }) {
		o.reasons = append(o.reasons, Reason{kind, fmt.Sprintf(format, args...)})
	}
}

// A table gives each distinct item a place.
type table[T comparable] struct {
	items  []T
	places map[T]int
}

// add returns the sorted places of items, but for those in the sorted list less.
func (t *table[T]) add(items []T, less []int) (places []int) {
	if t.places == nil {
		t.places = map[T]int{}
	}
	for _, item := range items {
		place, known := t.places[item]
		if !known {
			place = len(t.items)
			t.places[item], t.items = place, append(t.items, item)
		}
		if _, shared := slices.BinarySearch(less, place); !shared {
			places = append(places, place)
		}
	}
	slices.Sort(places)
	return slices.Compact(places)
}

// definition is the hash of the arguments that can change what a test does.
func (t *Tracer) definition(step *spec.Step) string {
	cmd := step.Cmd
	if step.Chunk != nil {
		cmd = step.Chunk.Runner
	}
	var needs []string
	for _, need := range step.Needs {
		needs = append(needs, need.Name)
	}
	data, _ := json.Marshal([]any{
		cmd, step.Dir, needs, step.Env, t.ModeEnv, step.PassEnv, step.UnkeyedEnv, step.Secrets, step.Caches, step.Writable,
		step.Network, step.Sandbox, step.Ports, step.TestReport,
	})
	return hash(data)
}

func hash(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
