package classify

import (
	"os"
	"slices"

	"github.com/tq/tq/actions/internal/toolchain"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// Input is one run of a step, with what it takes to make sense of its paths.
type Input struct {
	Trace   *access.Trace
	View    *view.View // of the step when it is isolated, whether or not it was
	Tools   toolchain.Finder
	Unkeyed []string // host paths that the step was given outside its key
	Opened  OpenedDocuments
}

// Reads is a step's accesses by what they mean for its key.
type Reads struct {
	Keyed     []readset.Read
	Stamps    []readset.Read   // files of tools and of the platform, which count on this machine only
	Downloads []readset.Read   // what a step with network touched among downloads, the shallowest first
	Checked   []*access.Access // those whose path must not have changed during the run
}

// OpenedDocuments remembers which documents a step has ever opened. A tool's own cache may
// stand in for them next time, so the record lies in that cache's folder, and goes with it.
type OpenedDocuments struct {
	Dir  string
	Step string // identifies the step and its checkout
}

func (o OpenedDocuments) marker(path string) string {
	return hostpath.Join(o.Dir, ".opened", cas.Sum([]byte(o.Step+"\x00"+path)).Hex())
}

func (o OpenedDocuments) has(path string) bool {
	_, err := os.Lstat(o.marker(path))
	return !os.IsNotExist(err)
}

// Add records the documents that a run opened, whether or not it passed.
func (o OpenedDocuments) Add(trace *access.Trace, root string, tools []*spec.Tool) {
	var globs []string
	for _, tool := range tools {
		globs = append(globs, tool.Skims...)
	}
	slices.Sort(globs)
	globs = slices.Compact(globs)
	for _, a := range trace.Accesses {
		if path, inside := paths.Rel(root, a.Path); inside && a.Did(access.Open) && a.Exists && paths.MatchesName(globs, paths.Base(path)) {
			// Where no marker can be written, no tool could write its cache.
			_ = os.MkdirAll(hostpath.Dir(o.marker(path)), 0o777)
			_ = os.WriteFile(o.marker(path), nil, 0o666)
		}
	}
}
