package executor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/executor/journal"
)

// execute runs a step until it has a verdict.
func (r *run) execute(ctx context.Context, t *task) {
	if !r.place(ctx, t) {
		return
	}
	if !t.record.Remote {
		t.fatal = r.sandboxReady()
	}
	if t.fatal != nil {
		t.record.Status, t.record.Cause = journal.NotRun, stoppedCause
		return
	}
	logPath, shown := r.writer.LogPath(t.step.Name)
	log, err := os.OpenFile(logPath, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		t.fail(fmt.Sprintf("its log cannot be written: %v", err))
		return
	}
	defer log.Close()
	t.record.Log = shown
	j := &job{Workspace: r.Workspace, task: t, whole: r.whole, stdout: log, stderr: log, profile: r.Profile, coldCaches: &r.coldCaches}
	j.timeout = scaled(t.step.Timeout, r.TimeoutScale)
	j.kept, j.keptShown = r.writer.KeptPath(t.step.Name)
	if r.Timings {
		if err := r.askForTimings(j, logPath); err != nil {
			t.note("no timings: %v", err)
		}
	}
	r.attemptAll(ctx, j, logPath)
	if s := &t.record; s.Status != journal.NotRun && (s.Status != journal.Pass || s.Key == "") {
		r.checkout.SetHistory(t.step.Name, actions.History{Duration: j.wall, Failed: s.Status.Failed()})
	}
}

func (t *task) fail(why string) {
	t.record.Status, t.record.Failure, t.usable = journal.Fail, why, false
}

// askForTimings gives a step a place for its phase timings, outside its key.
func (r *run) askForTimings(j *job, logPath string) error {
	folder := filepath.Join(filepath.Dir(filepath.Dir(logPath)), "timings")
	j.extraEnv = map[string]string{
		"TQ_TIMINGS": "1", "TQ_TIMINGS_RUN_ID": r.record.ID,
		"TQ_TIMINGS_FILE": filepath.Join(folder, filepath.Base(logPath[:len(logPath)-len(filepath.Ext(logPath))])),
	}
	j.extraWritable = []string{folder}
	return os.MkdirAll(folder, 0o777)
}
