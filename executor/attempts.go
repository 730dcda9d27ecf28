package executor

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tq/tq/executor/internal/host"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/outcomes"
	"github.com/tq/tq/internal/testlist"
)

// The labels that a step's verdict can carry.
const (
	labelInfrastructure = "INFRASTRUCTURE"
	labelContended      = "RUNNER-CONTENDED"
)

const (
	// contendedRatio is how much slower than usual a machine must be to take the blame for a timeout.
	contendedRatio = 2.5

	historyFactor = 4
	shortestLimit = 2 * time.Second
)

// attempts is one step's way to a verdict, through as many runs of its command as that takes.
// No later attempt turns a failure into a plain pass, but for one that came from outside.
type attempts struct {
	*job
	run     *run
	logPath string
	flaked  []journal.Test // what failed in attempts that did not settle the verdict
}

func (r *run) attemptAll(ctx context.Context, j *job, logPath string) {
	a := &attempts{job: j, run: r, logPath: logPath}
	s, chunk := &j.record, j.step.Chunk
	j.budgetScale = r.TimeoutScale
	switch {
	case r.bisection != nil && r.choice.chosen[j.step]:
		r.bisection.search(ctx, a)
		return
	case r.Repeat > 1 && r.choice.chosen[j.step]:
		a.repeat(ctx, r.Repeat)
	case chunk != nil && chunk.Expectations != "" && r.options.UpdateExpectations:
		a.survey(ctx)
	case chunk != nil && chunk.Seed == "" && r.mode.HistoryLimits:
		a.withSecondChances(ctx)
	default:
		a.retry(ctx, j.step.Retries)
	}
	if s.Status == journal.Flaky && s.Tests != nil {
		s.Tests.Cases = append(s.Tests.Cases, a.flaked...)
	}
	if s.Status.Failed() && j.step.Flaky {
		// What needs its outputs cannot go on without them.
		s.Status, j.usable = journal.Flaky, len(j.step.Outputs) == 0 && !j.step.AutoOutputs
	}
	if chunk != nil && chunk.Seed != "" {
		a.suggestBisect()
	}
}

// once runs the command, and again at once if it is the first to be killed from outside,
// or if its caches failed under it.
func (a *attempts) once(ctx context.Context) {
	s := &a.record
	for {
		s.Attempts++
		if a.extraEnv["TQ_TIMINGS"] != "" {
			a.extraEnv["TQ_TIMINGS_ATTEMPT"] = strconv.Itoa(s.Attempts)
		}
		a.run.emit(journal.StepStarted{Name: a.step.Name, Cause: s.Cause, Log: a.logPath, Attempt: s.Attempts})
		a.judged = false
		usesStore := !a.run.cachesDropped.Load()
		a.attempt(ctx)
		s.Notes = distinct(s.Notes)
		if s.Status == journal.Fail && ctx.Err() == nil && usesStore && a.run.dropFailingCaches() {
			s.Labels = distinct(append(s.Labels, labelInfrastructure))
			a.say("%s, which may be the store's fault; trying once more with empty caches", s.Failure)
			continue
		}
		if !s.Status.Failed() || !a.killed || ctx.Err() != nil || slices.Contains(s.Labels, labelInfrastructure) {
			return
		}
		s.Labels = append(s.Labels, labelInfrastructure)
		if a.someTestFailed() {
			a.holdAgainst()
		}
		a.say("%s, from outside; trying once more", s.Failure)
	}
}

// dropFailingCaches reports whether the caches in the store are deleted or full, and then does without them.
func (r *run) dropFailingCaches() bool {
	err := r.Store.CheckCaches()
	if err != nil {
		r.warn(err.Error() + "; the rest of this run has empty caches")
		r.scratch.holdsCaches.Store(true)
		r.cache.DropCaches()
		r.cachesDropped.Store(true)
	}
	return err != nil
}

func distinct(texts []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(texts, func(text string) bool {
		defer func() { seen[text] = true }()
		return seen[text]
	})
}

// someTestFailed reports whether a test failed before the command was stopped.
func (a *attempts) someTestFailed() bool {
	return slices.ContainsFunc(failures(a.record.Tests), func(test journal.Test) bool { return !outcomes.CutShort(test) })
}

// holdAgainst makes any later pass a flaky one.
func (a *attempts) holdAgainst() {
	a.failedBefore, a.flaked = a.record.Failure, failures(a.record.Tests)
}

// settled reports whether there is no point in trying again.
func (a *attempts) settled(ctx context.Context) bool {
	s := &a.record
	if s.Status == journal.Stuck && !s.Remote && a.contended() {
		s.Labels = distinct(append(s.Labels, labelContended))
		return true
	}
	return !s.Status.Failed() || ctx.Err() != nil
}

func (a *attempts) contended() bool {
	ratio, ok := host.Slowdown(a.options.Getenv)
	return ok && ratio >= contendedRatio
}

// retry reports whether the verdict is settled, and not just out of retries.
func (a *attempts) retry(ctx context.Context, retries int) bool {
	for ; ; retries-- {
		if a.once(ctx); a.settled(ctx) {
			return true
		}
		if retries == 0 {
			return false
		}
		a.holdAgainst()
		a.say("attempt %d: %s; trying again", a.record.Attempts, a.record.Failure)
	}
}

// withSecondChances runs a chunk under a limit from its history. What fails or runs
// out gets the whole limit: together, and then each file alone.
func (a *attempts) withSecondChances(ctx context.Context) {
	s, whole, last := &a.record, a.timeout, a.checkout.History(a.step.Name)
	if last.Duration > 0 && !last.Failed && !a.run.choice.named[a.step] && !a.step.Chunk.ExpectsTimeout {
		a.timeout = min(whole, scaled(max(historyFactor*last.Duration, shortestLimit), a.run.TimeoutScale))
	}
	a.once(ctx)
	ranOut := s.Status == journal.Stuck && a.timeout < whole
	if a.timeout = whole; !ranOut && a.settled(ctx) {
		return
	}
	if ranOut && !a.someTestFailed() {
		a.note("it %s, a limit from its history, and ran again with its whole limit", s.Failure)
	} else {
		a.holdAgainst()
	}
	a.say("%s; trying again with the whole limit", s.Failure)
	// A failure that no single file can show must not be cleared by them.
	if a.retry(ctx, a.step.Retries) || len(a.step.Chunk.Files) == 1 || !a.judged || a.actual.Kind == "" && !a.byLimit {
		return
	}
	a.eachAlone(ctx, func(string) bool { return false })
}

// eachAlone runs each file of a chunk that has failed by itself. Only those
// that fail then, and that excused does not accept, fail the step.
func (a *attempts) eachAlone(ctx context.Context, excused func(file string) bool) {
	s := &a.record
	together, wall, status := s.Failure, a.wall, journal.Flaky
	a.flaked, a.failedBefore, a.provisional = failures(s.Tests), "", "its files ran one at a time"
	defer func() { a.part, a.wall = nil, wall }()
	var all journal.Tests
	var regressed, hints []string
	for _, file := range a.step.Chunk.Files {
		a.part = []string{file}
		a.say("running %s alone", file)
		if a.once(ctx); s.Status == journal.NotRun {
			return
		}
		a.settled(ctx)
		if excused(file) {
			if status == journal.Flaky {
				status = journal.Pass
			}
		} else if s.Status.Failed() {
			if status != journal.Fail {
				status = s.Status
			}
			regressed, hints = append(regressed, file), append(hints, s.Hints...)
		}
		if t := s.Tests; t != nil {
			all = journal.Tests{Passed: all.Passed + t.Passed, Failed: all.Failed + t.Failed, Skipped: all.Skipped + t.Skipped,
				Cases: append(all.Cases, t.Cases...), Problems: append(all.Problems, t.Problems...)}
		}
		a.failedBefore = ""
	}
	if s.Status, s.Failure, s.Hints, s.Again, a.usable = status, "", distinct(hints), nil, !status.Failed(); a.step.TestReport != "" {
		s.Tests = &all
	}
	switch {
	case status.Failed():
		s.Failure, a.part = "alone too: "+some(regressed), regressed
		a.suggestRerun()
	case status == journal.Flaky && all.Passed < a.step.MinTests:
		a.fail(fmt.Sprintf("%s ran, and min_tests is %d", count(all.Passed, "test"), a.step.MinTests))
	case status == journal.Flaky:
		s.Failure = together + " together, and each file passes alone"
	}
}

func some(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// repeat runs the command n times, and keeps the evidence of the first failure.
func (a *attempts) repeat(ctx context.Context, n int) {
	s := &a.record
	var first journal.Step
	failed, done, usable := 0, 0, false
	for ; done < n; done++ {
		if a.provisional, a.failedBefore = "", ""; done < n-1 || failed > 0 {
			a.provisional = "not all of its repeats passed"
		}
		if a.once(ctx); s.Status == journal.NotRun {
			break
		}
		a.settled(ctx)
		if usable = usable || a.usable; s.Status != journal.Pass {
			a.say("run %d of %d: %s", done+1, n, s.Failure)
			if failed++; failed == 1 {
				first = *s
			}
		}
	}
	if failed == 0 {
		return
	}
	s.Status, s.Tests, s.Hints, s.Again, a.usable = first.Status, first.Tests, first.Hints, first.Again, usable
	if s.Failure = fmt.Sprintf("failed %d of %s, first with %s", failed, count(done, "run"), first.Failure); failed < done {
		s.Status = journal.Flaky
	}
}

// survey finds how each file of a chunk ends, for --update-expectations.
func (a *attempts) survey(ctx context.Context) {
	s, c := &a.record, a.step.Chunk
	notes := len(s.Notes)
	record := func(file string) bool {
		// A machine's trouble says nothing of the file, nor does a runner that cannot start.
		if !a.judged || a.killed || a.exitCode == 126 || a.exitCode == 127 ||
			a.actual.Kind == testlist.Timeout && slices.Contains(s.Labels, labelContended) {
			return false
		}
		found := a.actual
		if c.ExpectsFailure && c.FailingTests == nil {
			found.Tests = nil // as its author chose
		}
		a.run.findings.add(file, a.step, found)
		if found.Kind != "" {
			a.excuse()
		}
		return found.Kind != ""
	}
	a.retry(ctx, a.step.Retries)
	switch {
	case s.Status == journal.NotRun || !a.judged:
	case len(c.Files) == 1:
		record(c.Files[0])
		s.Notes = slices.Concat(s.Notes[:notes], slices.DeleteFunc(s.Notes[notes:], func(note string) bool { return strings.Contains(note, "--update-expectations") }))
	case a.actual.Kind != "":
		a.eachAlone(ctx, record)
	}
}
