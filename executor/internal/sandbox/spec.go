// Package sandbox runs a command apart from the machine, and reports what it
// touched. It knows nothing of steps or keys.
//
// No process of a command outlives Run, or the program that called it. Observing
// never changes what a command does: where it would, Run says so and the caller
// runs it again unobserved. The sandbox guards against accidents, not hostile code.
package sandbox

import (
	"io/fs"
	"os"
	"time"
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

	Isolated bool
	Observed bool
	// Incomplete says why Accesses may lack something. The verdict stands.
	Incomplete string
	// Conflict says why the command cannot live with the observer. It was
	// stopped, and has no verdict.
	Conflict string

	Accesses []Access // one for each path, in the order of first use
	Refused  []string // addresses beyond loopback that it tried without Network
	Private  []string // absolute folders that were its own: HOME, TMPDIR, a private /tmp

	// Changes is what it changed in the workspace, outside Binds, parents first.
	// In place, only an observed command has any.
	Changes []Change
	// Writes is the folder that holds the changed paths: the root itself in
	// place, else one whose contents the caller may move away.
	Writes string

	release func()
}

// Release frees the command's temporary folders.
func (r *Result) Release() {
	if r.release != nil {
		r.release()
	}
}

// An Op is a set of ways in which a path was used.
type Op uint8

// The ways to use a path. The first five are recorded only while the path still
// holds what it held before the command began.
const (
	Traverse Op = 1 << iota // passed on the way to another path; for a link, followed
	Stat                    // its existence, type, size or target was asked for, or decided a call's result
	Read                    // opened with its old bytes in reach, or renamed or linked elsewhere
	Exec
	List
	Write  // created, changed, renamed or removed, or an attempt at that
	Denied // a write that the sandbox refuses
)

// An Access is the use of one path, and what was there before the command changed it.
type Access struct {
	Path string // absolute and clean, with no link before its last name
	Ops  Op

	// Exists is false for the first missing name on a way. Beyond then holds a
	// few of the rests, relative to Path, that were sought below it.
	Exists bool
	Beyond []string

	// A folder's size and ctime may be those of an overlay's layer.
	Mode       fs.FileMode
	Size       int64
	ChangeTime int64  // ctime in nanoseconds
	Inode      uint64 // of a file; an overlay may set its high bits
	Target     string // of a link

	// Entries is a listed workspace folder's content, with the command's own
	// changes undone, sorted by name. It has the mount points of Binds.
	Entries []Entry
	// SHA256 is set in place only: the old content of a regular workspace file
	// that the command looked at and then changed.
	SHA256 *[32]byte
	// Unstable means that two looks at a workspace path differed, with no write
	// of the command's between them.
	Unstable bool
}

// An Entry is a name in a folder, and the type bits of its mode.
type Entry struct {
	Name string
	Type fs.FileMode
}

// A Change is a workspace path that a command wrote or removed. A file may have
// the bytes that it had, and a folder may be there only for what it holds.
type Change struct {
	Path     string // relative to the root
	Removed  bool
	Replaced bool // a folder that was made anew: nothing of the old one is left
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
