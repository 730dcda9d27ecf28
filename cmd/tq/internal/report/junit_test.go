package report

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"testing"

	"github.com/tq/tq/executor/journal"
)

func junitOf(t *testing.T, l logs, steps ...*journal.Step) (doc junitRun) {
	var b bytes.Buffer
	must(t, JUnit(&b, l.run(steps...), l.root))
	must(t, xml.Unmarshal(b.Bytes(), &doc))
	return doc
}

func TestJUnitFailsWhereTheRunDoes(t *testing.T) {
	l := newLogs(t)
	with := func(name string, status journal.Status, total int, outcomes ...journal.Outcome) *journal.Step {
		step := &journal.Step{Name: name, Status: status, Tests: &journal.Tests{Passed: total}}
		for _, outcome := range outcomes {
			step.Tests.Cases = append(step.Tests.Cases, journal.Test{Name: "T", Outcome: outcome})
		}
		return step
	}
	doc := junitOf(t, l,
		&journal.Step{Name: "plain", Status: journal.Pass},
		with("passes", journal.Pass, 2, journal.TestPassed, journal.TestSkipped),
		with("fails", journal.Fail, 2, journal.TestPassed, journal.TestFailed),
		with("crashes", journal.Fail, 1, journal.TestPassed),
		with("hangs", journal.Stuck, 1, journal.TestFailed),
		with("flakes", journal.Flaky, 1, journal.TestFailed),
		with("expected", journal.Pass, 1, journal.TestFailed),
		with("hit", journal.Cached, 9, journal.TestSkipped),
		&journal.Step{Name: "late", Status: journal.NotRun},
	)
	got := fmt.Sprintln("all", doc.junitCounts)
	for _, suite := range doc.Suites {
		got += fmt.Sprintln(suite.Name, suite.junitCounts)
	}
	// Tests, failures, errors and skips.
	same(t, got, `all {15 3 1 6}
plain {1 0 0 0}
passes {2 0 0 1}
fails {2 1 0 0}
crashes {2 1 0 0}
hangs {2 1 1 0}
flakes {2 0 0 2}
expected {1 0 0 1}
hit {2 0 0 1}
late {1 0 0 1}
`)
}

func TestJUnitIsWellFormedWhateverTheLogHolds(t *testing.T) {
	const junk = "\x00\x08\x1b[31m]]><a b=\"&\xff\ufffe"
	l := newLogs(t)
	tested := l.failed("tested", "")
	tested.Tests = &journal.Tests{Failed: 1, Problems: []string{junk}, Cases: []journal.Test{
		{Suite: junk, Name: junk, File: junk, Message: junk, Outcome: journal.TestFailed}}}
	for _, suite := range junitOf(t, l, l.failed(junk, junk), tested).Suites {
		same(t, suite.Cases[0].Failure.Text, "]]><a b=\"&\ufffd\ufffd")
	}
}
