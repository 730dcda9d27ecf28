// Package access describes what a command did to files. The sandbox fills these
// values in, and the cache turns them into a key.
package access

import (
	"io/fs"
	"net/netip"

	"github.com/tq/tq/internal/paths"
)

// A Trace is what the sandbox saw of one run of a command.
type Trace struct {
	Isolated bool
	Observed bool
	// Incomplete says why Accesses may lack something. The command's verdict still counts.
	Incomplete string

	Accesses []Access // one for each path, in the order of first use
	Calls    []Call   // one for each successful exec, in order
	Refused  []string // addresses beyond loopback that it tried without being allowed the network
	Outside  []string // in place and without the network: loopback addresses at which it reached a process not its own
	// RefusedFailed is set if a process that was refused has failed. A browser's own requests fail without harm.
	RefusedFailed bool
	HostServices  []netip.AddrPort // isolated and without the network: loopback addresses that it tried, at which the host has a service
	Home          string
	Private       []string // absolute folders that were its own: HOME, TMPDIR, a private /tmp

	// Changes is what it changed in the workspace, outside caches and mounted folders, parents first.
	// In place, only an observed command has any.
	Changes []Change
	// Writes is the folder that holds the changed paths: the root itself in
	// place, else one whose contents the caller may move away.
	Writes string
}

// Found returns the absolute paths that the command found to exist, by name or in a listing.
func (t *Trace) Found() map[string]bool {
	found := map[string]bool{}
	for _, a := range t.Accesses {
		found[a.Path] = found[a.Path] || a.Exists
		for _, entry := range a.Entries {
			found[paths.Join(a.Path, entry.Name)] = true
		}
	}
	return found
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

	Open    = Read | Exec            // the command could have read the content
	Look    = Stat | Open            // it asked about the path itself
	Depends = Traverse | Look | List // it could have learned what was there
)

// An Access is the use of one path, and what was there before the command changed it.
type Access struct {
	Path string // absolute and clean, with no link before its last name
	Ops  Op     // the union of Uses
	Uses []Use  // sorted by Call

	// Exists is false for the first missing name of a path. Beyond then holds a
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
	// changes undone, sorted by name. It includes the points where folders are mounted.
	Entries []Entry
	// SHA256 is set in place only: the old content of a regular workspace file
	// that the command looked at and then changed.
	SHA256 *[32]byte
	// Unstable means that two looks at a workspace path differed, with no write
	// of the command's between them. In place, it also means that both the command
	// and someone else wrote the file, where that could be told.
	Unstable bool
}

// Did reports whether the path was used in any of these ways.
func (a *Access) Did(ops Op) bool { return a.Ops&ops != 0 }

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

// A Mount is the host folder Source at the workspace path Target.
type Mount struct{ Source, Target string }
