// Package observe records which paths and addresses a command uses.
//
// A seccomp filter stops every call that names one. Most go to a listener, which is quick, and
// the rest to a ptrace tracer, which also hears of forks, execs and signals. Both pass the call
// to the dispatcher. That runs the handler of the call's rule, which tells the recorder.
package observe

import (
	"time"

	"github.com/tq/tq/internal/replay"

	"github.com/tq/tq/internal/access"
)

// Options say how to observe one command.
type Options struct {
	Self      bool // the first program is this one, and is not recorded
	KeepSaves bool
	Network   bool     // it may reach addresses beyond loopback
	Profile   bool     // fill Report.Profile
	Inspect   []string // base names of the programs whose arguments are recorded
	Replays   []replay.Rules
	TraceAll  bool // send calls to the tracer even where the listener would do
}

// A Report is what the observer saw.
type Report struct {
	Trace       access.Trace
	Processes   int
	Profile     []Process
	UsedNetwork bool   // it may have changed its network namespace
	Conflict    string // why it may have behaved differently under the observer
	SetupError  string // why the observer could not start; the command did not run
}

// A Process is one process of a command, under the last program that it ran.
type Process struct {
	PID, Parent int
	Program     string
	Args        []string
	Start, End  time.Time
	CPU         time.Duration // its own, without its children's
	Peak        int64         // bytes; 0 where it could not be read
}
