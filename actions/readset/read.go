// Package readset is the record of what a step read and what it found: the part of a key
// that no one declares. Package classify makes read sets, and package fingerprint fills in their values.
package readset

import (
	"path"
	"strings"

	"github.com/tq/tq/internal/hostpath"
)

// A Kind says how the path of a read is to be found on any machine.
type Kind string

// The kinds of read. Their names are stored.
const (
	File     Kind = "file"     // a path in the workspace
	Skimmed  Kind = "skimmed"  // a document in the workspace, without its content
	Written  Kind = "written"  // a workspace path that was only written: whether a file can go there
	Above    Kind = "above"    // a name in any of the folders above the root
	Nearby   Kind = "nearby"   // a host path, relative to the root
	Host     Kind = "host"     // a host path
	Program  Kind = "program"  // a name in PATH
	Tool     Kind = "tool"     // a tool, by its version
	Package  Kind = "package"  // a file of an installed package: see InTool
	Download Kind = "download" // whether a tool's download is there: see InTool
	Git      Kind = "git"      // the answer to a read-only git command, or GitPlace
	Unhashed Kind = "unhashed" // the sources that a tool's own cache does not check, by the tool's name
	View     Kind = "view"     // a part of all that an unobserved step could see
	How      Kind = "how"      // how the step was run
	Stamp    Kind = "stamp"    // a host path by its size and times, which count on one machine only
)

// The paths of View.
const (
	Sources      = "sources"
	VisiblePaths = "visible paths"
	NeedsOutputs = "outputs of needs"
	LinkTargets  = "targets of links"
	Repository   = "rest of the repository"
	Programs     = "programs in PATH"
	Packages     = "installed packages"
)

// GitPlace is the path of the Git read that says whether there is a repository, and where the root lies in it.
const GitPlace = "repository"

// The paths of How.
const (
	InPlace      = "in place"
	Unobserved   = "unobserved"
	Unobservable = "unobservable"      // it cannot live with the observer
	CheckoutPath = "checkout path"     // its outputs hold that path
	Machine      = "machine"           // what it did holds on this machine only, so its result is never uploaded
	Secrets      = "secrets"           // the values of those that reached it
	Unneeded     = "needed by no step" // it left files that a hit does not bring back
)

// kinds has an entry for each kind.
var kinds = map[Kind]struct {
	validPath func(string) bool // guards against a read set from a remote that points anywhere
	// editable is set if work in the checkout changes such a read, so that --watch and --changed must look at it.
	editable bool
}{
	File: {isLocal, true}, Skimmed: {isLocal, false}, Written: {isLocal, false},
	Host: {isAbsolute, false}, Stamp: {isAbsolute, false},
	Above: {isName, false}, Program: {isName, false}, Nearby: {isText, false},
	Tool: {isText, false}, Package: {isText, false}, Download: {isText, false}, How: {isText, false},
	Git: {isText, true}, Unhashed: {isText, true}, View: {isText, true},
}

// Editable reports whether work in the checkout changes reads of this kind.
func (k Kind) Editable() bool { return kinds[k].editable }

func isLocal(p string) bool    { return path.Clean(p) == p && hostpath.IsLocal(p) }
func isAbsolute(p string) bool { return path.Clean(p) == p && path.IsAbs(p) }
func isName(p string) bool     { return !strings.Contains(p, "/") && p != "." && p != ".." }
func isText(string) bool       { return true }

// A Read is one thing that a step depends on, and what it found there.
type Read struct {
	Kind    Kind   `json:"kind"`
	Listing bool   `json:"listing,omitempty"` // of the names in a folder
	Path    string `json:"path"`
	Value   string `json:"value"`
}

// Of returns a read of this kind, without a value.
func (k Kind) Of(path string) Read { return Read{Kind: k, Path: path} }

// ListingOf is Of for the names in a folder.
func (k Kind) ListingOf(path string) Read { return Read{Kind: k, Path: path, Listing: true} }

// InWorkspace reports whether Path is a path in the workspace.
func (r Read) InWorkspace() bool { return r.Kind == File || r.Kind == Skimmed || r.Kind == Written }

// Subject is the read without its value.
func (r Read) Subject() Read {
	r.Value = ""
	return r
}

// Valid reports whether a read from an untrusted source is of a known kind, with a path that suits it.
func (r Read) Valid() bool {
	valid := kinds[r.Kind].validPath
	return valid != nil && r.Path != "" && len(r.Path) <= 1<<16 && !strings.ContainsRune(r.Path, 0) && valid(r.Path)
}

// InTool is the path of a Package or a Download: a tool, one of its folder templates, and a path within that.
func InTool(tool, template, inside string) string { return tool + " " + template + "//" + inside }

// SplitInTool undoes InTool.
func SplitInTool(path string) (tool, template, inside string) {
	tool, rest, _ := strings.Cut(path, " ")
	template, inside, _ = strings.Cut(rest, "//")
	return tool, template, inside
}
