package verdict

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/cause"
	"github.com/tq/tq/internal/outcomes"
	"github.com/tq/tq/internal/testlist"
)

// ending says how the attempt ended, as an expectations file would.
func ending(v *Verdict) testlist.Expectation {
	switch {
	case v.Status == journal.Pass:
		return testlist.Expectation{}
	case v.Status == journal.Stuck:
		return testlist.Expectation{Kind: testlist.Timeout}
	case !v.ExplainedByTests():
		return testlist.Expectation{Kind: testlist.Fail}
	}
	var names []string
	for _, test := range v.Failures() {
		names = append(names, outcomes.FullName(test))
	}
	slices.Sort(names)
	// A line for one of two tests with the same name would excuse the other.
	if len(slices.Compact(slices.Clone(names))) < len(names) {
		names = nil
	}
	return testlist.Expectation{Kind: testlist.Fail, Tests: names}
}

// applyExpectation leaves only a regression failed. What has changed for the better
// is not stored, so that every run reports it until the file is brought up to date.
func applyExpectation(v *Verdict, c *spec.Chunk, updating bool) {
	outdated := func(what string) {
		v.NotStored = cause.ExpectationOutdated.Of()
		if !updating {
			v.Notes = append(v.Notes, fmt.Sprintf("%s; update %s, as 'tq run --update-expectations' does", what, c.Expectations))
		}
	}
	switch {
	case c.ExpectsTimeout && v.Status == journal.Stuck:
		excuse(v)
		v.NotStored, v.Notes = cause.TimedOut.Of(), append(v.Notes, "it timed out, as expected")
	case c.ExpectsTimeout && v.Status == journal.Fail:
		outdated("it was expected to time out, and failed (" + v.Failure + ")")
		excuse(v)
	case c.ExpectsTimeout:
		outdated("it was expected to time out, and now passes")
	case !c.ExpectsFailure || v.Status == journal.Stuck:
	case v.Status == journal.Pass:
		outdated("it was expected to fail, and now passes")
	case c.FailingTests == nil:
		excuse(v)
	case v.Actual.Tests == nil:
		v.Failure += ", not just in the tests expected to fail"
	default:
		if fixed := without(c.FailingTests, v.Actual.Tests); len(fixed) > 0 {
			outdated("expected to fail, and no longer failing: " + strings.Join(fixed, ", "))
		}
		if regressed := without(v.Actual.Tests, c.FailingTests); len(regressed) == 0 {
			excuse(v)
		} else {
			excuseTests(v.Tests, regressed)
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
func excuse(v *Verdict) {
	v.Status, v.Failure, v.Usable = journal.Pass, "", true
	excuseTests(v.Tests, nil)
	if tests := v.Tests; tests != nil {
		tests.Problems = nil
	}
}

// excuseTests counts the failed tests as skipped, but for the sorted regressed ones.
func excuseTests(tests *journal.Tests, regressed []string) {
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
