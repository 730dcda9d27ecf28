// Package sandbox runs a command apart from the machine, and reports what it
// touched. It knows nothing of steps or keys.
//
// No process of a command outlives Run, or the program that called it. Observing
// never changes what a command does: where it would, Run says so and the caller
// runs it again unobserved. The sandbox guards against accidents, not hostile code.
package sandbox

import (
	"os"
	"time"

	"github.com/tq/tq/internal/access"
)

// Options hold for all the commands of a Pool.
type Options struct {
	Root      string // the workspace: absolute, with no link in it
	Scratch   string // an existing folder that is the pool's alone; it may lie in Root
	InPlace   bool   // use no namespaces
	NoObserve bool
}

// Abilities says what this machine can do for a workspace.
type Abilities struct {
	Isolate  Ability // namespaces and an overlay
	Observe  Ability
	Landlock Ability
}

// An Ability that is missing has a cause and a one-line remedy.
type Ability struct {
	OK     bool
	Cause  string
	Remedy string
}

// A Mask is the paths, relative to the root, that most commands do not see. None
// lies within another, and they need not exist. It is never changed, so a pool
// knows it by its address and prepares it once. After removing a folder that holds
// masked paths, or changing its mode, use a new Mask.
//
// Each command pays one lstat for each missing folder on the way to a masked path.
type Mask struct{ Paths []string }

// A Bind shows the host folder Source, writable, at the workspace path Target.
type Bind struct{ Source, Target string }

// A Spec is one command.
type Spec struct {
	Args           []string // Args[0] is sought in Env's PATH, as the command sees it, and that search is observed
	Dir            string   // relative to the root
	Env            []string // the sandbox adds an empty HOME and TMPDIR unless they are set here
	Stdout, Stderr *os.File // may be the same; standard input is empty
	Timeout        time.Duration

	// These apply in namespaces only. The command does not see Mask less Unhide,
	// nor Hide, which may lie within paths of Unhide. A path of Unhide may also hold
	// masked paths, or lie within one.
	Mask   *Mask
	Unhide []string
	Hide   []string
	Binds  []Bind
	Expose []string // host paths that stay readable though they lie under the private /tmp

	Writable   []string // existing host paths
	Network    bool
	Unconfined bool // in place, with no limit on writes or on the network
	Observe    bool
	Profile    bool // fill Result.Profile, if the command is observed
}

// A Result is what a command did. Call Release when done with it.
type Result struct {
	ExitCode  int // 127 or 126, with a line in Stderr, where it could not start; -1 after a signal
	Signal    int // the signal that ended it, else 0
	TimedOut  bool
	Cancelled bool
	Started   time.Time // before its first instruction
	Wall, CPU time.Duration
	Processes int // 0 where they were not counted
	Profile   []Process

	access.Trace
	// Conflict says why the command cannot live with the observer. It was
	// stopped, and has no verdict.
	Conflict string

	release func()
}

// Release frees the command's temporary folders.
func (r *Result) Release() {
	if r.release != nil {
		r.release()
	}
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
