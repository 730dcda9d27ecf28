package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tq/tq/executor/journal"
)

// Ran reports whether a step was neither taken from the cache nor left undone.
func Ran(step *journal.Step) bool {
	return step.Status != journal.Cached && step.Status != journal.NotRun
}

// Took is how long a step took in this run.
func Took(step *journal.Step) time.Duration { return max(step.End-step.Start, 0) }

func stepsWhere(run *journal.Run, keep func(*journal.Step) bool) []*journal.Step {
	return slices.DeleteFunc(slices.Clone(run.Steps), func(step *journal.Step) bool { return !keep(step) })
}

// slowest gives the steps that ran, the longest first.
func slowest(run *journal.Run) []*journal.Step {
	steps := stepsWhere(run, Ran)
	slices.SortStableFunc(steps, func(a, b *journal.Step) int { return cmp.Compare(Took(b), Took(a)) })
	return steps
}

// Counts gives the closing report's line on steps and tests, without its heading.
func Counts(run *journal.Run) string { return new(printer).counts(run) }

func (p *printer) counts(run *journal.Run) string {
	byStatus := map[journal.Status]int{}
	var saved time.Duration
	var fromCI, onWorkers, tests, skipped, notReached int
	for _, step := range run.Steps {
		byStatus[step.Status]++
		if step.Status == journal.Cached {
			saved += step.Saved
			if step.FromCI {
				fromCI++
			}
		}
		if step.Remote && Ran(step) {
			onWorkers++
		}
		if step.Affected != nil {
			notReached += len(step.Affected.NotReached)
		}
		if step.Tests != nil {
			tests += step.Tests.Total()
			skipped += step.Tests.Skipped
		}
	}
	var statuses []string
	for _, status := range []journal.Status{journal.Fail, journal.Stuck, journal.Flaky, journal.NotRun, journal.Pass, journal.Cached} {
		statuses = append(statuses, countIfAny(byStatus[status], p.status(status)))
	}
	hits := countIfAny(fromCI, "from CI")
	if saved > 0 {
		hits = joinNonEmpty(", ", hits, Duration(max(saved, time.Millisecond))+" saved")
	}
	ofTests := ""
	if tests > 0 {
		ofTests = joinNonEmpty(", ", Count(tests, "test"), countIfAny(skipped, "skipped"))
	}
	return joinNonEmpty("; ", cmp.Or(joinNonEmpty(", ", statuses...), "none")+parenthesize(hits), countIfAny(onWorkers, "ran remotely"), ofTests, countIfAny(notReached, "not reached"), countIfAny(run.LeftOut, "left out"))
}

func countIfAny(n int, what string) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprint(n, " ", what)
}

// Times gives the closing report's line on time, without its heading.
func Times(run *journal.Run) string {
	var steps, cpu time.Duration
	ran, partial := false, ""
	for _, step := range run.Steps {
		if Ran(step) {
			ran, steps, cpu = true, steps+Took(step), cpu+step.CPU
			if step.Remote && step.CPU == 0 {
				partial = " here"
			}
		}
	}
	line := seconds(run.Wall) + " wall"
	if !ran {
		return line
	}
	line += ", " + seconds(steps) + " of steps"
	if cpu > 0 {
		line += ", " + seconds(cpu) + " CPU" + partial
	}
	if run.Jobs > 0 && run.Wall > 0 {
		busy, waiting := slotUse(run)
		line += fmt.Sprintf("; of %s %d%% busy, %d%% waiting on needs, %d%% idle", Count(run.Jobs, "slot"), busy, waiting, 100-busy-waiting)
	}
	return line
}

// slotUse gives two percentages of the job slots' total time: busy, and free while some step was still
// waiting for its needs.
func slotUse(run *journal.Run) (busy, waiting int) {
	type change struct {
		at               time.Duration
		running, blocked int
	}
	var changes []change
	for _, step := range run.Steps {
		if step.Slot > 0 {
			changes = append(changes, change{0, 0, +1}, change{step.Ready, 0, -1}, change{step.Start, +1, 0}, change{step.End, -1, 0})
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.at, b.at) })
	var now change
	var busyShare, waitingShare float64
	for _, c := range changes {
		at := min(c.at, run.Wall)
		share := 100 * float64(at-now.at) / float64(run.Wall) / float64(run.Jobs)
		running := min(now.running, run.Jobs)
		busyShare += share * float64(running)
		waitingShare += share * float64(min(run.Jobs-running, now.blocked))
		now = change{at, now.running + c.running, now.blocked + c.blocked}
	}
	busy = int(math.Round(busyShare))
	return busy, int(math.Round(busyShare+waitingShare)) - busy
}
