// Package spec is what the user declared: a project's steps, tools and modes, as plain data.
package spec

import "time"

// A Project is a loaded WORKSPACE. Its steps have distinct names, form no cycle,
// and have outputs that cannot overlap.
type Project struct {
	Root          string // absolute, with no link in it
	DefaultBranch string
	Remote        string
	Instance      string
	Platform      map[string]string
	Pools         map[string]int
	Steps         []*Step // in the order of their definition
	Services      []*NamedService
	Packages      []Package
	Modes         map[string]*Mode
	Tools         []*Tool
}

// A Step is a command and what it may touch.
//
// Workspace paths are clean, use "/", and are relative to the root, which is
// ".". Patterns are such paths in doublestar's syntax; "!" starts an exclusion.
type Step struct {
	Name string
	Pos  string   // FILE:LINE of the definition
	Cmd  []string // a string in the WORKSPACE arrives as sh -ec STRING
	Dir  string
	// AdHoc is set for a command outside any WORKSPACE. With automatic outputs it works on the checkout as it is.
	AdHoc      bool
	Invocation Invocation

	Inputs        []string // patterns
	Reads         []string // folders and files, if the step promises to read no other sources
	Outputs       []string // patterns
	AutoOutputs   bool     // whatever else it changes is an output too
	Edits         bool     // it changes sources; it also has AutoOutputs
	Needs         []*Step
	Services      []Service // started in this order, before its command
	Visible       []string  // patterns
	Caches        []string  // workspace paths
	UnkeyedInputs []string  // patterns, or absolute host paths
	Writable      []string  // absolute host paths, or ones that start with "~/"

	Env        map[string]string
	PassEnv    []string // names, or globs of names; likewise the next two
	UnkeyedEnv []string
	Secrets    []string

	Network     bool
	HostPorts   []int // of the host's loopback, which it may reach
	Cache       bool
	TTL         time.Duration
	Timeout     time.Duration
	Portable    bool
	Relocatable bool
	Shareable   bool // its outputs and log hold nothing of a secret that reached it
	Sandbox     bool
	Observe     bool
	Local       bool // never on a worker

	Tags     []string
	Estimate time.Duration
	Light    bool
	Pool     string

	TestReport string // "go", "tap", or a format, a colon and a pattern
	MinTests   int
	TestBudget time.Duration // for each test
	Flaky      bool
	Retries    int
	Ports      int
	Chunk      *Chunk // for a step of a suite
}

// NewStep returns a step with every argument at its default.
func NewStep(name string, cmd []string) *Step {
	return &Step{
		Name: name, Cmd: cmd, Dir: ".",
		Cache: true, Sandbox: true, Observe: true,
		TTL: 7 * 24 * time.Hour, Timeout: 15 * time.Minute,
	}
}

// HasEffects reports whether running the command twice could do something twice, beyond the checkout.
func (s *Step) HasEffects() bool { return !s.Cache || !s.Sandbox || s.Network || len(s.Writable) > 0 }

// HasOutputs reports whether the step declares any.
func (s *Step) HasOutputs() bool { return s.AutoOutputs || len(s.Outputs) > 0 }

// A Mode is a selection of steps by their tags.
type Mode struct {
	Name  string
	Only  []string
	Skip  []string
	Env   map[string]string
	Cache bool

	Affected      bool // of a step with traces, only the tests that changes reach are run
	HistoryLimits bool // a suite's chunks get limits from their history, and second chances
}
