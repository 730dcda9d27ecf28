package spec

import (
	"slices"
	"strings"

	"github.com/tq/tq/internal/hostpath"
)

// A Chunk is the files of a suite that one step runs. Its paths are workspace paths.
type Chunk struct {
	Suite  string
	Runner []string // the step's command, without the files
	Files  []string // in the order in which they run
	Seed   string   // of that order, if it is shuffled

	Sharing      *Sharing
	Expectations string // the suite's expectations file, or ""

	// A file that is not expected to pass is a chunk by itself.
	ExpectsTimeout bool
	ExpectsFailure bool
	FailingTests   []string // the only tests that may fail; none means the file as a whole
}

// Sharing is how a suite's files run, apart and in one process.
type Sharing struct {
	List      string   // the file that names those which share a process, or ""
	Listed    []string // sorted
	Cmd       []string
	SharedCmd []string // nil if the suite has none
	Signs     []string // beyond the tools': see Tool
}

// Command returns the command that runs files from the folder dir.
func (c *Chunk) Command(dir string, files []string) []string {
	cmd := slices.Grow(slices.Clone(c.Runner), len(files))
	for _, file := range files {
		if dir != "." {
			file, _ = hostpath.Rel(dir, file)
		}
		if strings.HasPrefix(file, "-") {
			file = "./" + file
		}
		cmd = append(cmd, file)
	}
	return cmd
}

// expectation is the part of the expectations file that concerns the chunk.
func (c *Chunk) expectation() []string {
	switch {
	case c == nil:
	case c.ExpectsTimeout:
		return []string{"TIMEOUT"}
	case c.ExpectsFailure:
		return append([]string{"FAIL"}, c.FailingTests...)
	}
	return nil
}
