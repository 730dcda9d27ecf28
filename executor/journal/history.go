package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/tq/tq/internal/hostpath"
)

// ErrNoRuns says that no run has finished in this checkout.
var ErrNoRuns = errors.New("no run has finished here yet; start one with 'tq run'")

// List returns the ids of the finished runs, newest first.
func List(root string) ([]string, error) {
	if _, err := checkFormat(root); err != nil {
		return nil, err
	}
	ids, err := begun(root)
	return slices.DeleteFunc(ids, func(id string) bool {
		_, err := os.Stat(hostpath.Join(root, runsDir, id, recordFile))
		return err != nil
	}), err
}

// Read returns the record of a finished run: the newest for "" or "last", else the
// one with that number, id or prefix of an id. Log and Kept lead into the run's own
// folder. Read writes nothing.
func Read(root, id string) (*Run, error) {
	id, err := resolve(root, id)
	if err != nil {
		return nil, err
	}
	dir := hostpath.Join(root, runsDir, id)
	record, err := os.ReadFile(hostpath.Join(dir, recordFile))
	if err != nil {
		return nil, err
	}
	run := new(Run)
	if err = json.Unmarshal(record, run); err == nil && slices.Contains(run.Steps, nil) {
		err = errors.New("a step is null")
	}
	if err != nil {
		return nil, fmt.Errorf("the record of run %s is damaged (%w); run again, or delete %s", id, err, dir)
	}
	run.ID = id
	for _, step := range run.Steps {
		step.Log, step.Kept = run.Own(step.Log), run.Own(step.Kept)
	}
	return run, nil
}

// Own turns a path under .tq/last into one under the run's own folder, which is
// right before the run has finished and after the next has. Others stay as they are.
func (r *Run) Own(path string) string {
	if rest, ok := strings.CutPrefix(path, lastLink+"/"); ok && r.ID != "" {
		return runsDir + "/" + r.ID + "/" + rest
	}
	return path
}

func resolve(root, want string) (string, error) {
	ids, err := List(root)
	switch {
	case err != nil:
		return "", err
	case len(ids) == 0:
		return "", ErrNoRuns
	case want == "" || want == "last":
		return ids[0], nil
	}
	prefix := want
	if !strings.Contains(want, "-") {
		prefix += "-" // a number is whole: run 4 may be gone while run 41 is kept
	}
	if i := slices.IndexFunc(ids, func(id string) bool { return strings.HasPrefix(id, prefix) }); i >= 0 {
		return ids[i], nil
	}
	return "", fmt.Errorf("no run %q is kept; they go from %s to %s, and 'tq report --list' shows them", want, ids[len(ids)-1], ids[0])
}
