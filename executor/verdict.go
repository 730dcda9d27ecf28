package executor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/outcomes"
	"github.com/tq/tq/internal/testlist"
)

// A trial is what sets one attempt apart from a plain run of the step, and what it showed.
type trial struct {
	part        []string // the files to run, in place of the whole chunk
	provisional string   // why no pass of this attempt may be stored
	budgetScale float64

	judged   bool                 // the command ran to a verdict
	unstored string               // why its pass is not stored
	byLimit  bool                 // it failed by a limit of tq's, and not by itself
	untimed  int                  // the tests that passed in no stated time
	actual   testlist.Expectation // how it ended, whatever was expected
}

func (j *job) args() []string {
	if j.part != nil {
		return j.step.Chunk.Command(j.step.Dir, j.part)
	}
	return j.step.Cmd
}

// failedItself reports whether the failure disproves an earlier pass on the same inputs.
func (j *job) failedItself() bool { return !j.killed && !j.byLimit && j.part == nil }

// judgeTests settles a verdict in the light of the step's reports and expectations.
func (j *job) judgeTests() {
	s := &j.record
	j.judged, j.unstored, j.byLimit = true, j.provisional, false
	if s.Status == journal.Pass && s.Tests != nil && len(s.Tests.Problems) > 0 {
		// Tests that it does not mention may have failed, or never have started.
		j.fail("exit 0, but its test report is incomplete")
	}
	j.actual = j.ending()
	if j.step.Chunk != nil && !j.killed {
		j.applyExpectation()
	}
	if s.Status != journal.Pass || s.Tests == nil {
		return
	}
	if s.Tests.Passed < j.step.MinTests && j.part == nil && j.actual.Kind == "" {
		j.fail(fmt.Sprintf("%s ran, and min_tests is %d", count(s.Tests.Passed, "test"), j.step.MinTests))
	} else if j.step.TestBudget > 0 {
		j.applyBudget()
	}
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// ending says how the attempt ended, as an expectations file would.
func (j *job) ending() testlist.Expectation {
	s := &j.record
	switch {
	case s.Status == journal.Pass:
		return testlist.Expectation{}
	case s.Status == journal.Stuck:
		return testlist.Expectation{Kind: testlist.Timeout}
	case !j.testsExplainFailure():
		return testlist.Expectation{Kind: testlist.Fail}
	}
	var names []string
	for _, test := range failures(s.Tests) {
		names = append(names, outcomes.FullName(test))
	}
	// A line for one of two namesakes would excuse the other.
	if slices.Sort(names); len(slices.Compact(slices.Clone(names))) < len(names) {
		names = nil
	}
	return testlist.Expectation{Kind: testlist.Fail, Tests: names}
}

// testsExplainFailure reports whether a complete report accounts for the failure.
func (j *job) testsExplainFailure() bool {
	tests := j.record.Tests
	return j.record.Status == journal.Fail && j.exitCode <= 128 && len(failures(tests)) > 0 &&
		len(tests.Problems) == 0 && !slices.ContainsFunc(tests.Cases, outcomes.Broke)
}

func failures(tests *journal.Tests) []journal.Test {
	if tests == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(tests.Cases), func(test journal.Test) bool { return !outcomes.FailedItself(test) })
}

// applyExpectation leaves only a regression failed. What has changed for the better
// is not stored, so that every run reports it until the file is brought up to date.
func (j *job) applyExpectation() {
	s, c := &j.record, j.step.Chunk
	outdated := func(what string) {
		j.unstored = "its expectation is out of date"
		j.note("%s; update %s, as 'tq run --update-expectations' does", what, c.Expectations)
	}
	switch {
	case c.ExpectsTimeout && s.Status == journal.Stuck:
		j.excuse()
		j.unstored = "it timed out"
		j.note("it timed out, as expected")
	case c.ExpectsTimeout && s.Status == journal.Fail:
		outdated("it was expected to time out, and failed (" + s.Failure + ")")
		j.excuse()
	case c.ExpectsTimeout:
		outdated("it was expected to time out, and now passes")
	case !c.ExpectsFailure || s.Status == journal.Stuck:
	case s.Status == journal.Pass:
		outdated("it was expected to fail, and now passes")
	case c.FailingTests == nil:
		j.excuse()
	case j.actual.Tests == nil:
		s.Failure += ", not just in the tests expected to fail"
	default:
		if fixed := without(c.FailingTests, j.actual.Tests); len(fixed) > 0 {
			outdated("expected to fail, and no longer failing: " + strings.Join(fixed, ", "))
		}
		if regressed := without(j.actual.Tests, c.FailingTests); len(regressed) == 0 {
			j.excuse()
		} else {
			j.excuseTests(regressed)
		}
	}
}

// without returns the names that are not in the sorted others.
func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, found := slices.BinarySearch(others, name)
		return found
	})
}

// excuse makes a pass of a failure that was expected.
func (j *job) excuse() {
	j.record.Status, j.record.Failure, j.usable = journal.Pass, "", true
	j.excuseTests(nil)
	if tests := j.record.Tests; tests != nil {
		tests.Problems = nil
	}
}

// excuseTests counts the failed tests as skipped, but for the sorted regressed ones.
func (j *job) excuseTests(regressed []string) {
	tests := j.record.Tests
	if tests == nil {
		return
	}
	for i := range tests.Cases {
		test := &tests.Cases[i]
		if _, found := slices.BinarySearch(regressed, outcomes.FullName(*test)); test.Outcome == journal.TestFailed && !found {
			test.Outcome, test.Message = journal.TestSkipped, "expected to fail"
			tests.Failed, tests.Skipped = tests.Failed-1, tests.Skipped+1
		}
	}
}

// applyBudget fails the tests that passed too slowly.
func (j *job) applyBudget() {
	tests, budget := j.record.Tests, j.step.TestBudget
	allowed := scaled(budget, max(j.budgetScale, 1))
	for i := range tests.Cases {
		switch test := &tests.Cases[i]; {
		case test.Outcome != journal.TestPassed || test.Duration <= budget:
		case test.Duration <= allowed:
			j.unstored = "a test kept to its budget only by --timeout-scale"
		default:
			test.Outcome, test.Message = journal.TestFailed, fmt.Sprintf("it took %s, and test_budget is %s", test.Duration.Round(time.Microsecond), allowed)
			tests.Passed, tests.Failed = tests.Passed-1, tests.Failed+1
		}
	}
	if tests.Failed > 0 {
		j.fail(count(tests.Failed, "test") + " over budget")
		j.byLimit = true
	} else if j.untimed > 0 {
		j.note("test_budget could not be applied to %s, for which the report gives no time", count(j.untimed, "test"))
	}
}

func scaled(d time.Duration, factor float64) time.Duration {
	return time.Duration(min(float64(d)*factor, 1<<62))
}
