// Package process starts a command, and supervises it until its last process is gone.
// On Unix it reaps every child of the calling program, which can run only one command at a time.
package process

import (
	"errors"
	"fmt"
	"time"
)

// StopGrace is the time from asking a command to stop to killing it.
const StopGrace = 3 * time.Second

// A Command says what to run.
type Command struct {
	Args, Env []string
	Dir       string // relative to the workspace
	Timeout   time.Duration
	Self      bool // execute this program, under the name Args[0]
	NoSearch  bool // execute Args[0] without first checking that it exists
}

// An Exit says how a command ended.
type Exit struct {
	Code, Signal        int
	TimedOut, Cancelled bool
	Wall, CPU           time.Duration
}

var errNotFound = errors.New("command not found")

// ReportFailure logs why a command could not start, and returns the exit code that a shell would give.
func (j *Job) ReportFailure(err error) int {
	fmt.Fprintf(j.Stderr, "tq: %v\n", err)
	if errors.Is(err, errNotFound) {
		return 127
	}
	return 126
}
