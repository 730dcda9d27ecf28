package spec

import (
	"github.com/tq/tq/internal/replay"
)

// A Tool is a set of programs that is known by its version and not by its files.
// It counts as installed when one of its programs is in PATH.
//
// In Env, Folders, Packages, Downloads, Unkeyed and ChosenBy, $NAME stands for one of
// Locations, for HOME (the user's), for CACHE (a folder that tq keeps for the
// tool), or else for a name that Locate prints. An entry with an empty one is dropped.
type Tool struct {
	Name     string
	Pos      string
	Programs []string // names, or globs of names
	Version  []string // prints the version, in the step's folder

	Locations []Location // passed to every step, outside its key
	Locate    []string   // prints NAME=value lines; the values of those in NetworkEnv are never stored
	ChosenBy  []string   // files that select the version: absolute, or sought from the step's folder upwards

	Folders   []string // known by the version
	Packages  []string // known by content; a bare name means any folder so named within Folders
	Downloads []string // pinned by a lock file; a step with network may fill them
	Unkeyed   []string // the tool's own locks, logs and credentials: in no key

	Env        map[string]string
	Flags      map[string]string // as Env, but put before the step's own value
	TempFlags  map[string]string // as Flags, but with TMPDIR appended, and only where /tmp is shared
	NetworkEnv []string          // names or globs that a step with network gets, outside its key

	When    []string // Visible and Caches apply beside each such file in the step's folder or above; empty means always
	Visible []string // patterns
	Caches  []string // relative paths, which start empty
	Leaves  []string // globs of the ignored files, or with a final slash folders, in which its builds keep their work

	Unhashed []string // globs of the names of sources that its $CACHE depends on, and does not check
	Mirrors  []string // folders in its $CACHE that have a file for each source at the source's own path, and trust file times
	Skims    []string // globs of the names of documents that it stats, unread, when it scans a folder

	Replays *replay.Rules // its calls that can be stored and repeated, if any
	Travels []string      // globs of the files in its $CACHE that are named by their content

	// GitOptions maps an argument of one of its git commands to an option that leaves out of the answer what it does not use.
	GitOptions map[string]string

	// Seeks maps the name of a program that lists every folder above its own to the names that it looks for there.
	Seeks map[string][]string

	// Signs are regular expressions for the lines of a test file that would disturb others in its process.
	Signs []string

	HoldsRoot []string // globs of NAME or FOLDER/NAME: files in Visible into which an installer writes the checkout's path
	Ignores   []string // globs of names that do not count in the listing of a host folder
}

// A Location is a variable of the user's, with its value for when it is unset.
type Location struct {
	Name    string
	Default string // may use $HOME and earlier locations; empty leaves it unset
}
