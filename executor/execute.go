package executor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/executor/internal/host"
	"github.com/tq/tq/executor/journal"
)

// The labels that a step's verdict can carry.
const (
	labelInfrastructure = "INFRASTRUCTURE"
	labelContended      = "RUNNER-CONTENDED"
)

// contendedRatio is how much slower than usual a machine must be to take the blame for a timeout.
const contendedRatio = 2.5

// execute runs a step until it has a verdict.
func (r *run) execute(ctx context.Context, t *task) {
	if t.fatal = r.sandboxReady(); t.fatal != nil {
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
	j.timeout = time.Duration(min(float64(t.step.Timeout)*r.TimeoutScale, 1<<62))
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

// attemptAll retries as the step allows. No retry turns a failure into a plain pass,
// but for one that came from outside.
func (r *run) attemptAll(ctx context.Context, j *job, logPath string) {
	s, retries := &j.record, j.step.Retries
	for {
		s.Attempts++
		if j.extraEnv["TQ_TIMINGS"] != "" {
			j.extraEnv["TQ_TIMINGS_ATTEMPT"] = strconv.Itoa(s.Attempts)
		}
		r.emit(journal.StepStarted{Name: j.step.Name, Cause: s.Cause, Log: logPath, Attempt: s.Attempts})
		j.attempt(ctx)
		switch {
		case !s.Status.Failed():
			return
		case s.Status == journal.Stuck && r.contended():
			s.Labels = append(s.Labels, labelContended)
		case ctx.Err() != nil:
		case j.killed && !slices.Contains(s.Labels, labelInfrastructure):
			s.Labels = append(s.Labels, labelInfrastructure)
			j.say("%s, from outside; trying once more", s.Failure)
			continue
		case retries > 0:
			retries--
			j.failedBefore = s.Failure
			j.say("attempt %d: %s; trying again", s.Attempts, s.Failure)
			continue
		}
		if j.step.Flaky {
			// What needs its outputs cannot go on without them.
			s.Status, j.usable = journal.Flaky, len(j.step.Outputs) == 0 && !j.step.AutoOutputs
		}
		return
	}
}

func (r *run) contended() bool {
	ratio, ok := host.Slowdown(r.options.Getenv)
	return ok && ratio >= contendedRatio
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
