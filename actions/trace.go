package actions

import "io/fs"

// A Trace is what a sandbox saw of one run of a step.
type Trace struct {
	Isolated   bool
	Observed   bool
	Incomplete string // why Accesses may lack something
	Accesses   []Access
	Refused    []string // addresses
	Private    []string // host folders that were the step's own
	Changes    []Change
	Writes     string // the folder that holds the changed paths
}

// An Access is the use of one path, and what was there before the step changed it.
type Access struct {
	Path string // absolute and clean, with no link before its last name

	Passed bool // on the way to another path
	Looked bool // stat'ed, read or executed
	Opened bool // read or executed
	Ran    bool
	Listed bool
	Wrote  bool
	Denied bool

	Exists     bool
	Beyond     []string // what was sought below a path that does not exist
	Mode       fs.FileMode
	Size       int64
	ChangeTime int64
	Inode      uint64 // only its low half counts
	Target     string
	Entries    map[string]fs.FileMode // of a listed workspace folder
	SHA256     *[32]byte              // of a file that the step went on to change in place
	Unstable   bool                   // two looks differed
}

// depends reports whether the step could have learned what was at the path.
func (a *Access) depends() bool { return a.Passed || a.Looked || a.Listed }

// A Change is a workspace path that a step wrote or removed.
type Change struct {
	Path     string
	Removed  bool
	Replaced bool // a folder made anew
}
