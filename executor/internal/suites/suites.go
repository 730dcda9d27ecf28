// Package suites keeps the lists of test suites up to date: their expectations, and the files that share a process.
package suites

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/dustin/go-humanize/english"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/testlist"
)

// Findings is how test files ended in a run. It is safe for concurrent use.
type Findings struct {
	mu    sync.Mutex
	lists map[string]map[string]testlist.Expectation // by expectations file, and by a file's name in it
}

// Add notes how one of a step's files ended.
func (f *Findings) Add(file string, step *spec.Step, found testlist.Expectation) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lists == nil {
		f.lists = map[string]map[string]testlist.Expectation{}
	}
	list := step.Chunk.Expectations
	if f.lists[list] == nil {
		f.lists[list] = map[string]testlist.Expectation{}
	}
	f.lists[list][ListedAs(file, step)] = found
}

// ListedAs returns a file as a suite's lists name it.
func ListedAs(file string, step *spec.Step) string {
	name, _ := hostpath.Rel(step.Dir, file)
	return name
}

// Update rewrites the expectations files of the chosen steps, and says what changed in each.
func (f *Findings) Update(project *spec.Project, chosen map[*spec.Step]bool) (notes []string, err error) {
	files := map[string]map[string]bool{} // of each suite that was selected
	for step := range chosen {
		if step.Chunk != nil && step.Chunk.Expectations != "" {
			files[step.Chunk.Expectations] = map[string]bool{}
		}
	}
	for _, step := range project.Steps {
		if step.Chunk != nil && files[step.Chunk.Expectations] != nil {
			for _, file := range step.Chunk.Files {
				files[step.Chunk.Expectations][ListedAs(file, step)] = true
			}
		}
	}
	for _, list := range slices.Sorted(maps.Keys(files)) {
		note, listErr := updateList(project.Root, list, files[list], f.lists[list])
		if listErr != nil {
			err = errors.Join(err, fmt.Errorf("--update-expectations: %w", listErr))
		} else {
			notes = append(notes, note)
		}
	}
	return notes, err
}

// updateList reads the file anew, so that an edit made during the run stays.
func updateList(root, list string, files map[string]bool, ended map[string]testlist.Expectation) (note string, _ error) {
	path := hostpath.Join(root, list)
	if target, err := hostpath.EvalSymlinks(path); err == nil {
		path = target
	}
	old, err := os.ReadFile(path)
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !missing {
		return "", err
	}
	known, err := testlist.Expectations(list, old)
	if err != nil {
		return "", err
	}
	found := map[string]testlist.Expectation{}
	maps.Copy(found, ended)
	for file := range known {
		if !files[file] {
			found[file] = testlist.Expectation{}
		}
	}
	updated, added, removed, err := testlist.Update(list, old, found)
	if err == nil && (added+removed > 0 || missing) {
		err = replaceWhole(path, updated)
	}
	return fmt.Sprintf("expectations: %s: %s added, %d removed", list, english.Plural(added, "line", ""), removed), err
}

// replaceWhole writes a file of the user's by rename, and keeps its mode.
func replaceWhole(path string, data []byte) error {
	temp := fmt.Sprintf("%s.%d.tmp", path, os.Getpid())
	defer os.Remove(temp)
	err := errors.Join(os.MkdirAll(hostpath.Dir(path), 0o777), os.WriteFile(temp, data, 0o666))
	if info, statErr := os.Stat(path); err == nil && statErr == nil {
		err = os.Chmod(temp, info.Mode())
	}
	if err != nil {
		return err
	}
	return fsutil.Rename(temp, path)
}
