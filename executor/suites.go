package executor

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/internal/testlist"
)

// narrowSuites leaves out the files that are expected to time out, and refuses a flag that would do nothing.
func (w *Workspace) narrowSuites(steps []*actions.Step, s Selection, c *choice) ([]*actions.Step, error) {
	o, all := w.options, len(steps)
	has := func(holds func(*actions.Chunk) bool) bool {
		return slices.ContainsFunc(steps, func(step *actions.Step) bool { return step.Chunk != nil && holds(step.Chunk) })
	}
	switch {
	case o.Shuffle != "" && !has(func(c *actions.Chunk) bool { return c.Seed != "" }):
		return nil, errors.New("--shuffle: no suite that is selected has files that can share a process; name a suite, or add to its shared list")
	case o.UpdateExpectations && !has(func(c *actions.Chunk) bool { return c.Expectations != "" }):
		return nil, errors.New(`--update-expectations: no suite that is selected has an expectations file; name one with expectations = "FILE"`)
	case o.Shuffle != "":
		c.notes = append(c.notes, fmt.Sprintf("shuffle: seed %s; --shuffle=%[1]s gives this order again", o.Shuffle))
	}
	if !s.ExpectedTimeouts && !o.UpdateExpectations {
		steps = slices.DeleteFunc(steps, func(step *actions.Step) bool { return step.Chunk != nil && step.Chunk.ExpectsTimeout && !c.named[step] })
	}
	if n := all - len(steps); n > 0 {
		c.notes = append(c.notes, fmt.Sprintf("left out: %s expected to time out, which --expected-timeouts runs", count(n, "file")))
	}
	return steps, nil
}

// findings is how test files ended, by their expectations file and their name in it.
type findings struct {
	mu    sync.Mutex
	lists map[string]map[string]testlist.Expectation
}

func (f *findings) add(file string, step *actions.Step, found testlist.Expectation) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lists == nil {
		f.lists = map[string]map[string]testlist.Expectation{}
	}
	list := step.Chunk.Expectations
	if f.lists[list] == nil {
		f.lists[list] = map[string]testlist.Expectation{}
	}
	f.lists[list][listedAs(file, step)] = found
}

func listedAs(file string, step *actions.Step) string {
	name, _ := filepath.Rel(step.Dir, file)
	return name
}

// endSuites says what the run has to say of its suites, and updates their expectations if it was asked to.
func (r *run) endSuites() {
	r.record.Notes = r.choice.notes
	if !r.options.UpdateExpectations || r.record.Interrupted || r.fatal != nil {
		return
	}
	files := map[string]map[string]bool{} // of each suite that was selected
	for step := range r.choice.chosen {
		if step.Chunk != nil && step.Chunk.Expectations != "" {
			files[step.Chunk.Expectations] = map[string]bool{}
		}
	}
	for _, step := range r.Project.Steps {
		if step.Chunk != nil && files[step.Chunk.Expectations] != nil {
			for _, file := range step.Chunk.Files {
				files[step.Chunk.Expectations][listedAs(file, step)] = true
			}
		}
	}
	for _, list := range slices.Sorted(maps.Keys(files)) {
		if err := r.updateList(list, files[list]); err != nil {
			r.fatal = errors.Join(r.fatal, fmt.Errorf("--update-expectations: %w", err))
		}
	}
}

// updateList reads the file anew, so that an edit made during the run stays.
func (r *run) updateList(list string, files map[string]bool) error {
	path := filepath.Join(r.Project.Root, list)
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	old, err := os.ReadFile(path)
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !missing {
		return err
	}
	known, err := testlist.Expectations(list, old)
	if err != nil {
		return err
	}
	found := map[string]testlist.Expectation{}
	maps.Copy(found, r.findings.lists[list])
	for file := range known {
		if !files[file] {
			found[file] = testlist.Expectation{}
		}
	}
	updated, added, removed, err := testlist.Update(list, old, found)
	if err == nil && (added+removed > 0 || missing) {
		err = replaceWhole(path, updated)
	}
	if err == nil {
		r.record.Notes = append(r.record.Notes, fmt.Sprintf("expectations: %s: %s added, %d removed", list, count(added, "line"), removed))
	}
	return err
}

// replaceWhole writes a file of the user's by rename, and keeps its mode.
func replaceWhole(path string, data []byte) error {
	temp := fmt.Sprintf("%s.%d.tmp", path, os.Getpid())
	defer os.Remove(temp)
	err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(temp, data, 0o666))
	if info, statErr := os.Stat(path); err == nil && statErr == nil {
		err = os.Chmod(temp, info.Mode())
	}
	if err != nil {
		return err
	}
	return os.Rename(temp, path)
}
