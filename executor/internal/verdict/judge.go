// Package verdict judges a run of a command, and decides whether there is another. It is pure: it touches no file and no clock.
package verdict

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/dustin/go-humanize/english"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/cause"
	"github.com/tq/tq/internal/command"
	"github.com/tq/tq/internal/outcomes"
	"github.com/tq/tq/internal/testlist"
)

// An Exit is how a command ended.
type Exit struct {
	Code, Signal        int
	TimedOut, Cancelled bool
	Limit, Wall         time.Duration
}

// A Report is what the command's test reports said.
type Report struct {
	Tests   *journal.Tests // nil if the step has none
	Untimed int            // the tests that passed in no stated time
}

// Rules say what counts as a pass.
type Rules struct {
	Step      *spec.Step
	Files     []string // the files that ran, if they were not the step's whole chunk
	LeftOut   int      // how many tests that passed when they were traced do not run now
	TimeScale float64  // stretches the tests' budget
	Updating  bool     // the expectations file is being brought up to date
}

// Args returns the command that the rules are for.
func (r Rules) Args() []string {
	if r.Files != nil {
		return r.Step.Chunk.Command(r.Step.Dir, r.Files)
	}
	return r.Step.Cmd
}

// A Verdict is what an attempt, or all of a step's attempts, came to.
type Verdict struct {
	Status       journal.Status
	Failure      string
	Usable       bool // what needs the step may go on
	ExitCode     int  // as a shell would pass it on
	Wall         time.Duration
	Tests        *journal.Tests
	Notes, Hints []string
	Again        []string    // a command that reruns only the failed tests, from the root
	NotStored    cause.Cause // why a pass must leave no result

	Judged     bool                 // the command ran to its end
	Killed     bool                 // from outside
	OverBudget bool                 // it failed only by a test's time
	Actual     testlist.Expectation // how it ended, whatever was expected
}

// Fail turns the verdict into a failure.
func (v *Verdict) Fail(why string) { v.Status, v.Failure, v.Usable = journal.Fail, why, false }

// Failures returns the tests that failed by themselves.
func (v *Verdict) Failures() []journal.Test {
	if v.Tests == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(v.Tests.Cases), func(test journal.Test) bool { return !outcomes.FailedItself(test) })
}

// passedOnRunnersRetry reports whether the command passed only because its test runner retried a test.
func (v *Verdict) passedOnRunnersRetry() bool {
	return v.Status == journal.Pass && v.Tests != nil && v.Tests.Flaky > 0
}

// ExplainedByTests reports whether a complete report accounts for the failure.
func (v *Verdict) ExplainedByTests() bool {
	return v.Status == journal.Fail && v.ExitCode <= 128 && len(v.Failures()) > 0 &&
		len(v.Tests.Problems) == 0 && !slices.ContainsFunc(v.Tests.Cases, outcomes.IsFileFailure)
}

// Judge gives the verdict of one attempt. The verdict takes over the report's tests.
func Judge(rules Rules, exit Exit, report Report) Verdict {
	v := Verdict{ExitCode: exit.Code, Wall: exit.Wall}
	if exit.Signal != 0 {
		v.ExitCode = 128 + exit.Signal
	}
	if exit.Cancelled {
		v.Status = journal.NotRun
		return v
	}
	v.Judged, v.Tests = true, report.Tests
	v.Killed = !exit.TimedOut && slices.Contains([]syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGHUP}, syscall.Signal(v.ExitCode-128))
	switch {
	case exit.TimedOut:
		v.Status, v.Failure = journal.Stuck, "timed out after "+exit.Limit.Round(time.Millisecond).String()
	case exit.Signal != 0:
		v.Fail("killed by " + command.SignalName(exit.Signal))
	case exit.Code != 0:
		v.Fail("exit " + strconv.Itoa(exit.Code))
	case v.Tests != nil && v.Tests.Failed > 0:
		v.Fail("exit 0, but tests failed")
	case v.Tests != nil && len(v.Tests.Problems) > 0: // tests that it does not mention may have failed, or never have started
		v.Fail("exit 0, but its test report is incomplete")
	default:
		v.Status, v.Usable = journal.Pass, true
	}
	v.Actual = ending(&v)
	step := rules.Step
	if step.Chunk != nil && !v.Killed {
		applyExpectation(&v, step.Chunk, rules.Updating)
	}
	switch {
	case v.Status != journal.Pass || v.Tests == nil:
	case v.Tests.Passed+rules.LeftOut < step.MinTests && rules.Files == nil && v.Actual.Kind == "":
		v.Fail(tooFewTests(v.Tests, step))
	case step.TestBudget > 0:
		applyBudget(&v, step.TestBudget, rules.TimeScale, report.Untimed)
	}
	if v.passedOnRunnersRetry() {
		v.NotStored = cause.PassedOnRetry.Of()
	}
	if v.Status.Failed() {
		v.Again = rerunCommand(rules, v.Tests)
	}
	return v
}

func tooFewTests(tests *journal.Tests, step *spec.Step) string {
	return fmt.Sprintf("%s ran, and min_tests is %d", english.Plural(tests.Passed, "test", ""), step.MinTests)
}

// applyBudget fails the tests that passed too slowly.
func applyBudget(v *Verdict, budget time.Duration, scale float64, untimed int) {
	tests, allowed := v.Tests, Scaled(budget, max(scale, 1))
	for i := range tests.Cases {
		switch test := &tests.Cases[i]; {
		case test.Outcome != journal.TestPassed || test.Duration <= budget:
		case test.Duration <= allowed:
			v.NotStored = cause.BudgetScaled.Of()
		default:
			test.Outcome, test.Message = journal.TestFailed, fmt.Sprintf("it took %s, and test_budget is %s", test.Duration.Round(time.Microsecond), allowed)
			tests.Passed, tests.Failed = tests.Passed-1, tests.Failed+1
		}
	}
	if tests.Failed > 0 {
		v.Fail(english.Plural(tests.Failed, "test", "") + " over budget")
		v.OverBudget = true
	} else if untimed > 0 {
		v.Notes = append(v.Notes, fmt.Sprintf("test_budget could not be applied to %s, for which the report gives no time", english.Plural(untimed, "test", "")))
	}
}

// Scaled multiplies a duration, without overflow.
func Scaled(d time.Duration, factor float64) time.Duration {
	return time.Duration(min(float64(d)*factor, 1<<62))
}

func rerunCommand(rules Rules, tests *journal.Tests) []string {
	if tests == nil {
		return nil
	}
	format, _, _ := strings.Cut(rules.Step.TestReport, ":")
	again := outcomes.Rerun(format, rules.Args(), tests)
	if dir := rules.Step.Dir; again != nil && dir != "." {
		return []string{"sh", "-c", "cd " + shellescape.Quote(dir) + " && " + shellescape.QuoteCommand(again)}
	}
	return again
}
