// Package helper runs commands in a second process: tq itself, started again. Isolating
// and supervising change a process for good, and the helper is still there to end
// its command when tq is killed. Client is tq's end, and Main is the helper's.
//
// On Windows a job object does all that, and a Client runs commands itself.
package helper

import (
	"time"

	"github.com/tq/tq/executor/internal/sandbox/isolate"
	"github.com/tq/tq/executor/internal/sandbox/observe"
	"github.com/tq/tq/executor/internal/sandbox/process"
)

// A Command says what to run, what it may see and whether to observe it.
type Command struct {
	Process   process.Command
	View      isolate.Request
	TempFlags map[string]string
	Observe   bool
	Observer  observe.Options
}

// An Outcome is what a command did.
type Outcome struct {
	Started time.Time
	Exit    process.Exit
	Report  observe.Report // if it was not observed, only the Trace says anything
}
