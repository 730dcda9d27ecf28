// Package isolate decides what a command sees of the machine, and what it may change.
// Namespaces gives it an overlay, mounts and a network of its own. InPlace is the
// fallback: it gives only temporary folders and, with Landlock, a limit on writes.
package isolate

// A Request says what one command may see and change. The fields of sandbox.Spec explain these.
type Request struct {
	NewMask             bool // Mask replaces that of the earlier commands
	Mask, Unhide, Hide  []string
	Binds, Caches       []Bind
	Expose, Writable    []string
	HostPorts           []int
	Network, Unconfined bool
}

// A Bind shows the host folder Source, writable, at the workspace path Target.
type Bind struct{ Source, Target string }

// A View is the machine as one command will see it.
type View struct {
	Enter        func() error // applies the view to the calling thread, and so to its children
	Isolated     bool         // it has namespaces and an overlay of its own
	ReadOnlyHost bool         // writes to ZoneHost are refused

	Zones        map[string]Zone // by the path at which each begins; the rest is ZoneHost
	Root, Writes string          // the workspace, and where writes to it go
	Home, Temp   string          // empty folders for HOME and TMPDIR
	Private      []string        // all the folders that are the command's alone
}

// A Zone says how the paths in a part of the file tree behave.
type Zone uint8

// Uses of paths are recorded only in the zones before ZonePrivate.
const (
	ZoneHost      Zone = iota // assumed not to change while the command runs
	ZoneWorkspace             // other processes may change it meanwhile
	ZoneShared                // writable, and other commands may write there too
	ZoneTemp                  // in place, the host's own temporary folders, which anyone may write
	ZonePrivate               // the command's own temporary folders
	ZoneSystem                // /sys, and /dev apart from /dev/shm
	ZoneProc
)
