// Package journal holds what a run says of itself: its events while it goes, and
// its record afterwards. Nothing here changes a verdict.
package journal

import "time"

// A Status is how a step ended.
type Status string

// The statuses of a step.
const (
	Pass   Status = "PASS"
	Cached Status = "CACHED"
	Fail   Status = "FAIL"
	Stuck  Status = "STUCK" // timed out
	Flaky  Status = "FLAKY"
	NotRun Status = "NOT RUN" // its maker failed, or the run was stopped
)

// Failed reports whether the status fails a run.
func (s Status) Failed() bool { return s == Fail || s == Stuck }

// A Run is the record of one tq run. Paths in it are relative to the root.
type Run struct {
	ID          string        `json:"id"`
	Started     time.Time     `json:"started"`
	Wall        time.Duration `json:"wall_ns"`
	Policy      string        `json:"policy"`  // in words: who runs, what it takes and where it writes
	Sandbox     string        `json:"sandbox"` // in words, such as "isolated and observed"
	Mode        string        `json:"mode,omitempty"`
	Selection   []string      `json:"selection,omitempty"` // the arguments that chose the steps
	Shard       string        `json:"shard,omitempty"`     // I/N
	Jobs        int           `json:"jobs"`
	Selected    int           `json:"selected"`
	LeftOut     int           `json:"left_out"`
	Interrupted bool          `json:"interrupted,omitempty"`
	Warnings    []string      `json:"warnings,omitempty"`
	Notes       []string      `json:"notes,omitempty"`    // of the run as a whole, such as its seed
	Services    []string      `json:"services,omitempty"` // that were named, and start if all goes well
	Steps       []*Step       `json:"steps"`
	Load        []Load        `json:"load,omitempty"` // with a profile, one for each second
}

// A Step is the record of one step. Its times count from the run's start.
type Step struct {
	Name   string   `json:"name"`
	Status Status   `json:"status"`
	Needs  []string `json:"needs,omitempty"`
	Cause  string   `json:"cause,omitempty"` // in a few words, why it ran or did not
	Key    string   `json:"key,omitempty"`
	Scope  string   `json:"scope,omitempty"` // where its result came from, or went

	FromCI bool          `json:"from_ci,omitempty"`
	Saved  time.Duration `json:"saved_ns,omitempty"` // for a hit, how long its maker took

	Ready time.Duration `json:"ready_ns"` // when its needs were done
	Start time.Duration `json:"start_ns"`
	End   time.Duration `json:"end_ns"`
	Slot  int           `json:"slot,omitempty"` // from 1; 0 where it took no job slot

	CPU       time.Duration `json:"cpu_ns,omitempty"`
	Processes int           `json:"processes,omitempty"` // 0 where they were not counted
	Attempts  int           `json:"attempts,omitempty"`  // 0 where it did not run
	Remote    bool          `json:"remote,omitempty"`    // ran on a remote worker

	Failure    string   `json:"failure,omitempty"`    // such as "exit 1" or "timed out after 15m"
	Labels     []string `json:"labels,omitempty"`     // such as RUNNER-CONTENDED
	Hints      []string `json:"hints,omitempty"`      // what the sandbox hid or refused, and what allows it
	Notes      []string `json:"notes,omitempty"`      // all else that a person should know
	Log        string   `json:"log,omitempty"`        // set where it ran
	Kept       string   `json:"kept,omitempty"`       // folder of what it wrote that stayed out of the checkout
	Displaced  []string `json:"displaced,omitempty"`  // where files that stood in its outputs' way went
	Again      []string `json:"again,omitempty"`      // a command that reruns only its failed tests
	Invocation []string `json:"invocation,omitempty"` // what followed its name: --write, and -- with arguments
	Edited     []string `json:"edited,omitempty"`     // sources that it changed without being allowed to
	Flags      []string `json:"flags,omitempty"`      // what tq run needs, beside its name, to repeat it

	// OtherVersions is set where only the versions of tools kept it from taking a result.
	OtherVersions []ToolVersion `json:"other_versions,omitempty"`

	Affected *Affected `json:"affected,omitempty"`
	Traced   *Traced   `json:"traced,omitempty"`
	Reuse    *Reuse    `json:"reuse,omitempty"`
	Tests    *Tests    `json:"tests,omitempty"`
	Profile  []Process `json:"profile,omitempty"`
}

// A ToolVersion is a tool's version on this machine, and the one that a result was made with.
type ToolVersion struct {
	Tool   string `json:"tool"`
	Here   string `json:"here"`
	Result string `json:"result"`
}

// Reuse counts a step's calls of compilers, linkers and the like that make a file.
type Reuse struct {
	Reused int      `json:"reused"`
	Total  int      `json:"total"`
	Misses []string `json:"misses,omitempty"` // why the first few of the others were not
}

// Affected is which of a step's tests were chosen by their traces.
type Affected struct {
	Whole      string   `json:"whole,omitempty"` // why all had to run; then nothing else is set
	Unit       string   `json:"unit,omitempty"`  // "test" or "test file"
	Run        int      `json:"run"`
	Chosen     []Chosen `json:"chosen,omitempty"` // all but those that only the runner could find
	NotReached []string `json:"not_reached,omitempty"`
}

// Chosen is a test, with the first reason that was found to run it.
type Chosen struct {
	Test string `json:"test"`
	Why  string `json:"why"`
}

// Traced counts the traces that a run made of a step's tests.
type Traced struct {
	Tests    int `json:"tests"`
	Complete int `json:"complete"`
}

// Tests is what a step's test reports say.
type Tests struct {
	Passed   int      `json:"passed"`
	Failed   int      `json:"failed"`
	Skipped  int      `json:"skipped"`
	Flaky    int      `json:"flaky,omitempty"`    // of those that passed, how many the runner had to retry
	Cases    []Test   `json:"cases,omitempty"`    // for a hit, may hold only the skipped ones
	Problems []string `json:"problems,omitempty"` // reports that are missing, cut off or malformed
}

// Total counts the tests, skipped ones too.
func (t *Tests) Total() int { return t.Passed + t.Failed + t.Skipped }

// An Outcome is how one test ended.
type Outcome string

// The outcomes of a test.
const (
	TestPassed  Outcome = "passed"
	TestFailed  Outcome = "failed"
	TestSkipped Outcome = "skipped"
)

// A Test is one test case.
type Test struct {
	Suite    string        `json:"suite,omitempty"` // package, class or enclosing suite
	Name     string        `json:"name"`
	File     string        `json:"file,omitempty"`
	Line     int           `json:"line,omitempty"`
	Outcome  Outcome       `json:"outcome"`
	Flaky    bool          `json:"flaky,omitempty"`       // it failed, and passed when the runner retried it
	Duration time.Duration `json:"duration_ns,omitempty"` // 0 where the report gives none
	Message  string        `json:"message,omitempty"`     // why it failed, at first or for good, or was skipped
}

// A Process is one process of a profiled step. Its times count from the run's start.
type Process struct {
	PID     int           `json:"pid"`
	Parent  int           `json:"parent"`
	Program string        `json:"program"`
	Args    []string      `json:"args"`
	Start   time.Duration `json:"start_ns"`
	End     time.Duration `json:"end_ns"`
	CPU     time.Duration `json:"cpu_ns"`               // its own, without its children's
	Peak    int64         `json:"peak_bytes,omitempty"` // 0 where it could not be read
}

// A Load is the processors in use during one second.
type Load struct {
	Run   float64 `json:"run"`
	Other float64 `json:"other"`
}
