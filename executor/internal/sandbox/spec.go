// Package sandbox runs a command apart from the machine, and reports what it
// touched. It knows nothing of steps or keys. This package has the API and the pool
// of helper processes; package helper joins the other parts.
//
// No process of a command outlives Run, or the program that called it. Observing
// changes what a command does only where Result.Conflict says so, and Run never starts
// a command twice. The sandbox guards against accidents, not hostile code.
package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/replay"

	"github.com/tq/tq/executor/internal/sandbox/isolate"
	"github.com/tq/tq/executor/internal/sandbox/observe"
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
	Never  bool // no setting of this system gives it
}

// A Mask is the paths, relative to the root, that most commands do not see. None
// lies within another, and they need not exist. A pool recognizes a Mask by its
// address and prepares it only once, so never change one. After removing a folder
// that holds masked paths, or changing its mode, use a new Mask.
//
// Each command pays one lstat for each missing folder on the way to a masked path.
type Mask struct{ Paths []string }

// A Bind shows the host folder Source, writable, at the workspace path Target.
type Bind = isolate.Bind

// A Spec is one command.
type Spec struct {
	Args           []string // Args[0] is searched for in Env's PATH, as the command sees it, and that search is observed
	Dir            string   // relative to the root
	Env            []string // the sandbox adds an empty HOME and TMPDIR unless they are set here
	Self           bool     // the program is this one, under the name Args[0], and its file is not observed
	Stdout, Stderr *os.File // may be the same
	Stdin          *os.File // empty if nil; only for an unobserved command. A terminal becomes its controlling one
	Timeout        time.Duration

	// These apply in namespaces only. Mask hides paths, Unhide shows some of them
	// again, and then Hide hides more. A path of Unhide may be a masked path, hold
	// some or lie within one.
	Mask   *Mask
	Unhide []string
	Hide   []string
	Binds  []Bind
	Caches []Bind   // as Binds, but the command has each alone, and may remove it
	Expose []string // host paths that stay readable though they lie under the private /tmp

	// TempFlags maps a variable to an option that is put before its value, with TMPDIR appended, where /tmp cannot be written.
	TempFlags map[string]string

	Writable   []string // existing host paths
	Network    bool
	HostPorts  []int // of the host's loopback, which it reaches on its own
	KeepSaves  bool  // in place and observed, a write fails if someone else has changed the file since the command used it
	Unconfined bool  // in place, with no limit on writes or on the network
	Observe    bool
	Profile    bool     // fill Result.Profile, if the command is observed
	Inspect    []string // base names, as given to exec, of the programs whose Calls get Args, Env and Dir

	// Replays says which calls of an observed command are sought in Calls, and offered to it.
	Replays []replay.Rules
	Calls   replay.Store
}

func (s *Spec) check() error {
	if len(s.Args) == 0 {
		return errors.New("sandbox: the command is empty")
	}
	if s.Stdout == nil || s.Stderr == nil {
		return errors.New("sandbox: the command has no file for its output")
	}
	inside := slices.Concat(s.Unhide, s.Hide)
	for _, bind := range slices.Concat(s.Binds, s.Caches) {
		inside = append(inside, bind.Target)
	}
	return checkInside(inside)
}

func checkInside(paths []string) error {
	for _, path := range paths {
		if path == "." || !hostpath.IsLocal(path) || hostpath.Clean(path) != path {
			return fmt.Errorf("%q is not a clean path below the workspace's root", path)
		}
	}
	return nil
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
	// Conflict says what the command tried that does not work under the observer. It ran on
	// to its end, and the trace is Incomplete. Unobserved, its exit code may have been another.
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
type Process = observe.Process
