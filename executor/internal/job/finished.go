package job

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/executor/internal/redact"
	"github.com/tq/tq/executor/internal/reports"
	"github.com/tq/tq/executor/internal/runner"
	"github.com/tq/tq/executor/internal/verdict"
	"github.com/tq/tq/executor/internal/writes"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/cause"
)

// finished is a command that has ended, and is still to be judged, recorded and delivered.
type finished struct {
	job     *Job
	launch  *actions.Launch
	attempt *runner.Attempt
	trace   *access.Trace
	written writes.Run
}

func (f *finished) conclude(try verdict.Try) (o verdict.Outcome) {
	j, s := f.job, f.job.Env.session
	disturbed := f.disturbance()
	f.launch.Release()
	if try.Restartable && !f.hadEffects() {
		o.Void = disturbed
	} else if disturbed.Kind == cause.Conflict {
		j.note("the observer may have disturbed it, and its next run is unobserved: %s", disturbed.Subject)
	}
	if !o.Void.None() {
		if err := f.undo(); err != nil {
			o.Void = cause.Cause{}
			o.Verdict.Fail(err.Error())
		}
		return o
	}
	f.attempt.AddCost(j.Record, s.Opened)
	if why := f.launch.Unobserved; why.Kind == cause.Conflict {
		j.note("it ran unobserved, keyed by the whole tree: %s", s.Options.Words.Cause(why))
	}
	v := verdict.Judge(try.Rules, f.attempt.Exit(), reports.Read(j.Action.Step.TestReport, f.attempt))
	if j.OnVerdict != nil && v.Judged {
		j.OnVerdict(f.attempt, v)
	}
	j.Record.Notes = append(j.Record.Notes, v.Notes...)
	j.Record.Edited = j.Action.Claim().EditedSources(f.trace)
	// A fixer fails for what it could not fix, and its other changes are still wanted.
	delivered := v.Status == journal.Fail && j.Action.Step.Edits && !v.Killed && f.recordAndDeliver(nil, cause.FailedLastTime.Of()) == nil
	if v.Status == journal.Pass {
		if err := f.recordAndDeliver(v.Tests, cmp.Or(try.NotStored, v.NotStored, disturbed)); err != nil {
			v.Fail(redact.Replacer(j.Action.Secrets()).Replace(err.Error()))
		}
	}
	if v.Status != journal.Pass && !delivered {
		f.reject()
	}
	if v.Status.Failed() {
		v.Hints = f.hints()
	}
	// Only a failure of the whole step, by itself, disproves an earlier pass on the same inputs.
	if v.Status == journal.Fail && !v.Killed && !v.OverBudget && disturbed.None() && try.Rules.Files == nil && try.NotStored.Kind != cause.SomeTestsRan {
		f.withdraw()
	}
	return verdict.Outcome{Verdict: v}
}

// disturbance returns a cause if the run says nothing of the step: the observer had to stop it, or it saw another step's output.
func (f *finished) disturbance() cause.Cause {
	action, result := f.launch.Action, f.attempt.Result
	if result.Conflict != "" {
		action.SetConflict(result.Conflict)
		return cause.Conflict.Of(result.Conflict)
	}
	if !action.Step.Cache || result.Cancelled || result.TimedOut {
		return cause.Cause{}
	}
	if path := f.launch.SawUndeclaredOutput(f.trace); path != "" {
		return cause.SawOutput.Of(path)
	}
	return cause.Cause{}
}

// hadEffects reports whether the command may have done something that a second start would do again.
func (f *finished) hadEffects() bool {
	a := f.launch.Action
	if !f.launch.InPlace {
		return a.Step.HasEffects()
	}
	return a.Step.HasEffects() || a.Step.AutoOutputs || a.Claim().Undeclared(f.trace) != ""
}

// undo drops the run's log and outputs.
func (f *finished) undo() error {
	f.job.Log.Rewind(f.attempt.LogStart)
	trash, err := f.job.Env.session.Scratch.Name("")
	if err == nil {
		_, err = f.written.Reject(f.trace, trash)
	}
	return err
}

// recordAndDeliver stores a pass, unless notStored says why not, and delivers its outputs. Its error fails the step.
func (f *finished) recordAndDeliver(tests *journal.Tests, notStored cause.Cause) error {
	j, ctx := f.job, f.job.Env.whole
	made, err := actions.Collect(ctx, f.launch, f.trace)
	if err != nil {
		return err
	}
	var hit *actions.Hit
	if notStored.None() {
		hit, notStored = actions.Record(ctx, f.launch, f.pass(tests, made))
		if !notStored.None() {
			j.note("not stored: %s%s", j.Env.session.Options.Words.Cause(notStored), f.remedy(notStored))
		}
	}
	if !notStored.None() {
		j.Action.SetNotStored(notStored)
	}
	report, err := f.written.Deliver(ctx, f.trace, made, j.Kept)
	addReport(j.Record, j.Action, report)
	if err != nil {
		return fmt.Errorf("its outputs could not be delivered: %w", err)
	}
	if len(f.trace.Changes) > 0 {
		f.redactKept()
	}
	if path := j.Action.Claim().HiddenSource(); path != "" {
		j.note("its outputs take in %s, which it did not make; no step sees that until git tracks it", path)
	}
	j.Record.Notes = append(j.Record.Notes, f.launch.MissingNeeds(f.trace)...)
	if hit != nil {
		j.Record.Key, j.Record.Scope = cas.Digest(hit.Result.Key).Hex(), string(hit.Result.Scope)
		actions.SaveMemo(ctx, j.Action, hit)
	}
	return nil
}

// remedy adds what to do where an unobserved step may have rewritten an ignored file that tq takes for the user's.
func (f *finished) remedy(why cause.Cause) string {
	if why.Kind != cause.FileChanged || !f.launch.InPlace || f.launch.Unobserved.None() || !f.job.Action.Claim().IsUsersIgnored(why.Subject) {
		return ""
	}
	return "; if the step writes it, delete what your own build left there, once"
}

func (f *finished) pass(tests *journal.Tests, made *actions.Outputs) actions.Pass {
	log, result := f.job.Log, f.attempt.Result
	pass := actions.Pass{Trace: f.trace, Outputs: made, Log: log.Stdout.Name(), Duration: result.Wall, CPU: result.CPU, Processes: result.Processes}
	if log.Stderr != log.Stdout {
		pass.Stderr = log.Stderr.Name()
	}
	if tests != nil {
		pass.Report, _ = json.Marshal(tests)
		pass.Tests, _ = json.Marshal(reports.Summary(tests))
	}
	return pass
}

func (f *finished) reject() {
	report, err := f.written.Reject(f.trace, f.job.Kept)
	addReport(f.job.Record, f.job.Action, report)
	if err != nil {
		f.job.note("its old outputs could not be put back: %v", err)
	}
	f.redactKept()
}

// redactKept masks the secrets in the kept files, and names their folder in the record.
func (f *finished) redactKept() {
	if _, err := os.Lstat(f.job.Kept); err == nil {
		f.job.Record.Kept = f.job.KeptShown
		redact.Folder(f.job.Kept, f.job.Action.Secrets())
	}
}

// logTail is how much of a failed step's log is searched for the names of what it lacked.
const logTail = 16 << 10

func (f *finished) hints() (hints []string) {
	mask := redact.Replacer(f.job.Action.Secrets())
	for _, hint := range f.launch.Hints(f.job.Env.whole, f.trace, f.attempt.Tail(logTail)) {
		hints = append(hints, mask.Replace(hint))
	}
	return hints
}

func (f *finished) withdraw() {
	if key, found := actions.Withdraw(f.job.Env.whole, f.launch, f.trace); found {
		f.job.Record.Key = cas.Digest(key).Hex()
		f.job.note("it passed before on the same inputs, and that pass is withdrawn: it is flaky, or has an input that tq cannot see")
	}
}
