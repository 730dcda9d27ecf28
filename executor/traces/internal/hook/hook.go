// Package hook puts a small program of tq's inside a test runner, and reads what it reports.
//
// The program divides its process's work into parts. It tells the observer when each begins, by a
// label, and at the end writes a Log beside itself. So the observer gives each part's files, and the log its functions.
package hook

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/tq/tq/executor/traces/internal/subject"
	"github.com/tq/tq/internal/hostpath"
)

// Settings is what a hook reads from settings.json.
type Settings struct {
	Root  string `json:"root"`
	Trace bool   `json:"trace"`
	List  bool   `json:"list"` // name the tests, and run none
	// Both name tests that were traced. One that is in neither is new.
	Run   []string `json:"run"`
	Leave []string `json:"leave"`
}

// A Log is one process's. Its paths are absolute.
type Log struct {
	Runner  string // set by the runner's first process
	Program string // the interpreter
	Parts   []Part
	Whole   []string // sources that count whole for every test
}

// A Part is a stretch of a process's work.
type Part struct {
	Label   string
	Test    string // that it belongs to, if only one
	Outcome string // "" for a test that did not run
	Doubt   string // why its functions may lack some
	// These count for every test. A search only seeks tests or modules, and an index also reads files to that end.
	Shared, Search, Index bool

	Uses  []string // the labels of other parts
	Loads []string // the sources that it read only to run them
	// Ran has a line of each function that ran. Idle has the first and last lines of those that did not, where all else may have.
	Ran  map[string][]int
	Idle map[string][][2]int
}

// A Hook is installed for one command.
type Hook struct{ Dir string }

// Install copies a hook's files to a folder that the step can reach.
func Install(s *subject.Subject, files fs.FS, settings Settings) (Hook, error) {
	dir, err := s.Commands.NewFolder()
	if err != nil {
		return Hook{}, err
	}
	settings.Root = s.Files.Root
	data, _ := json.Marshal(settings)
	return Hook{dir}, cmp.Or(os.CopyFS(dir, files), os.WriteFile(hostpath.Join(dir, "settings.json"), data, 0o666))
}

// Logs returns what the command's processes have reported, and empties the folder of it for another attempt.
func (h Hook) Logs() (logs []Log, _ error) {
	names, err := fs.Glob(os.DirFS(h.Dir), "*.log")
	for _, name := range names {
		var log Log
		data, err := os.ReadFile(hostpath.Join(h.Dir, name))
		if err = cmp.Or(err, json.Unmarshal(data, &log), os.Remove(hostpath.Join(h.Dir, name))); err != nil {
			return nil, subject.Refuse("what its runner reported cannot be read: %w", err)
		}
		logs = append(logs, log)
	}
	return logs, err
}

// Tests returns the names of the tests in logs, sorted.
func Tests(logs []Log) (names []string) {
	for _, log := range logs {
		for _, part := range log.Parts {
			if part.Test != "" {
				names = append(names, part.Test)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Prepend returns a change that puts a value before a variable's own.
func Prepend(name, value, separator string) func(map[string]string) {
	return func(env map[string]string) {
		env[name] = strings.TrimSuffix(value+separator+env[name], separator)
	}
}
