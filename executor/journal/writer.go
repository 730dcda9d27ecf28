package journal

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// A Writer keeps one run in .tq/runs/ID. Until Finish has written the whole record
// the run is not listed, and .tq/last leads to the one before, so a killed tq
// leaves no half of a run to be read.
type Writer struct {
	root, id, dir string
	expired       []string // ids of the runs that this one pushes out
	stems         stems
}

// Begin makes the folder of a new run, and .tq if need be.
func Begin(root string, started time.Time) (*Writer, error) {
	root, err := hostpath.Abs(root)
	if err != nil {
		return nil, err
	}
	if err := Prepare(root); err != nil {
		return nil, err
	}
	w := &Writer{root: root}
	if err := w.makeFolder(started); err != nil {
		return nil, fmt.Errorf("making a folder for this run: %w", err)
	}
	return w, nil
}

func (w *Writer) makeFolder(started time.Time) error {
	runs := hostpath.Join(w.root, runsDir)
	if info, err := os.Stat(runs); err != nil || !info.IsDir() {
		_ = os.Remove(runs) // whatever is in the way; MkdirAll says if it still is
		if err := os.MkdirAll(runs, 0o700); err != nil {
			return err
		}
	}
	ids, err := begun(w.root)
	if err != nil {
		return err
	}
	w.expired = ids[min(len(ids), keptRuns-1):]
	next := int64(1)
	if len(ids) > 0 {
		next = number(ids[0]) + 1
	}
	for ; ; next++ {
		w.id = fmt.Sprintf("%d-%s", next, started.UTC().Format("20060102-150405"))
		w.dir = hostpath.Join(runs, w.id)
		switch err := os.Mkdir(w.dir, 0o777); {
		case err == nil:
			return os.Mkdir(hostpath.Join(w.dir, "logs"), 0o777)
		case !errors.Is(err, fs.ErrExist):
			return err
		}
	}
}

// ID is the run's number in this checkout and its start in UTC, as in 42-20260301-093000.
func (w *Writer) ID() string { return w.id }

// LogPath says where a step's log goes, and how the record and people name it:
// under .tq/last. No two steps get one file. It is safe for concurrent use.
func (w *Writer) LogPath(step string) (abs, shown string) { return w.path(step, ".log") }

// KeptPath is like LogPath, for a folder beside the log. It does not create it.
func (w *Writer) KeptPath(step string) (abs, shown string) { return w.path(step, ".kept") }

func (w *Writer) path(step, suffix string) (abs, shown string) {
	name := "/logs/" + w.stems.of(step) + suffix
	return w.dir + name, lastLink + name
}

// Finish writes the run's files, points .tq/last at them, and deletes the oldest runs.
func (w *Writer) Finish(run *Run, report []byte) error {
	if err := w.finish(run, report); err != nil {
		return fmt.Errorf("keeping the record of this run: %w", err)
	}
	return nil
}

func (w *Writer) finish(run *Run, report []byte) error {
	// A step with no sandbox may have deleted .tq, as git clean does.
	if _, err := os.Stat(w.dir); err != nil {
		if err := errors.Join(Prepare(w.root), os.MkdirAll(w.dir, 0o777)); err != nil {
			return err
		}
	}
	// Encoding the record takes as long as all the rest, so they overlap.
	rest := make(chan error, 1)
	go func() {
		for _, id := range w.expired {
			removeRun(hostpath.Join(w.root, runsDir, id))
		}
		rest <- cmp.Or(
			os.WriteFile(hostpath.Join(w.dir, "report.txt"), report, 0o666),
			os.WriteFile(hostpath.Join(w.dir, "failed.txt"), failedList(run), 0o666),
			os.WriteFile(hostpath.Join(w.dir, "steps.tsv"), stepsTable(run), 0o666),
		)
	}()
	record := hostpath.Join(w.dir, recordFile)
	if err := cmp.Or(writeRecord(record+".new", run), <-rest); err != nil {
		return err
	}
	if err := fsutil.Rename(record+".new", record); err != nil {
		return err
	}
	return w.switchLast()
}

func writeRecord(path string, run *Run) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return cmp.Or(json.NewEncoder(file).Encode(run), file.Close())
}

func failedList(run *Run) (list []byte) {
	for _, step := range run.Steps {
		if step.Status.Failed() {
			list = append(append(list, step.Name...), '\n')
		}
	}
	return list
}

func (w *Writer) switchLast() error {
	// Made in the run's folder, the link is never left lying about by a kill.
	link, last := hostpath.Join(w.dir, "last"), hostpath.Join(w.root, lastLink)
	if fsutil.Symlink("runs/"+w.id, link, func() bool { return true }) != nil {
		// Windows allows links only to some users.
		removeRun(last)
		return fsutil.Copy(w.dir, last)
	}
	if fsutil.Rename(link, last) == nil {
		return nil
	}
	// It is a folder, as after a copy that followed links.
	removeRun(last)
	return fsutil.Rename(link, last)
}
