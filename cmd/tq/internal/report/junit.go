package report

import (
	"cmp"
	"encoding/xml"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/tq/tq/executor/journal"
)

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
	Skipped  int `xml:"skipped,attr"`
}

type junitRun struct {
	XMLName xml.Name `xml:"testsuites"`
	Name    string   `xml:"name,attr"`
	junitCounts
	Time   string       `xml:"time,attr"`
	Suites []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Time       string          `xml:"time,attr"`
	Timestamp  string          `xml:"timestamp,attr"`
	Properties []junitProperty `xml:"properties>property"`
	Cases      []junitCase     `xml:"testcase"`
	Remarks    string          `xml:"system-err,omitempty"`
}

type junitProperty struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	File    string        `xml:"file,attr,omitempty"`
	Line    int           `xml:"line,attr,omitempty"`
	Time    string        `xml:"time,attr,omitempty"`
	Failure *junitMessage `xml:"failure"`
	Error   *junitMessage `xml:"error"`
	Skipped *junitMessage `xml:"skipped"`
}

type junitMessage struct {
	Message string `xml:"message,attr,omitempty"`
	Text    string `xml:",chardata"`
}

func (n *junitCounts) add(c junitCase) {
	n.Tests++
	switch {
	case c.Failure != nil:
		n.Failures++
	case c.Error != nil:
		n.Errors++
	case c.Skipped != nil:
		n.Skipped++
	}
}

// JUnit writes a run as JUnit XML, a suite for each step. It holds a failure or an
// error for exactly the steps that fail the run.
func JUnit(w io.Writer, run *journal.Run, root string) error {
	doc := junitRun{Name: "tq", Time: junitTime(run.Wall)}
	for _, step := range run.Steps {
		suite := junitSuite{
			Name:       Label(step.Name),
			Time:       junitTime(Took(step)),
			Timestamp:  run.Started.Add(step.Start).UTC().Format("2006-01-02T15:04:05"),
			Properties: []junitProperty{{"status", string(step.Status)}},
			Cases:      append(junitCases(run, step, root), notReached(step)...),
			Remarks:    strings.Join(Remarks(step), "\n"),
		}
		for _, label := range step.Labels {
			suite.Properties = append(suite.Properties, junitProperty{"label", label})
		}
		for _, c := range suite.Cases {
			suite.add(c)
			doc.add(c)
		}
		doc.Suites = append(doc.Suites, suite)
	}
	if _, err := io.WriteString(w, xml.Header); err != nil {
		return err
	}
	encoder := xml.NewEncoder(w)
	encoder.Indent("", "  ")
	if err := encoder.Encode(doc); err != nil {
		return err
	}
	_, err := io.WriteString(w, "\n")
	return err
}

// junitCases gives a case for each of a step's tests. It adds one for the step itself if the tests are
// incomplete or do not explain its status.
func junitCases(run *journal.Run, step *journal.Step, root string) []junitCase {
	tests := cmp.Or(step.Tests, &journal.Tests{})
	var cases []junitCase
	failed := false
	for _, test := range tests.Cases {
		c := junitCase{Class: Label(cmp.Or(test.Suite, step.Name)), Name: Label(test.Name), File: test.File, Line: test.Line}
		if test.Duration > 0 {
			c.Time = junitTime(test.Duration)
		}
		text := Plain(test.Message)
		headline, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
		switch {
		case test.Outcome == journal.TestSkipped:
			c.Skipped = &junitMessage{Message: text}
		case test.Outcome != journal.TestFailed:
		case step.Status.Failed():
			c.Failure, failed = &junitMessage{truncate(headline, maxLineBytes), text}, true
		default:
			c.Skipped = &junitMessage{"failed, in a step that is " + string(step.Status), text}
		}
		cases = append(cases, c)
	}

	whole := junitCase{Class: "tq", Name: Label(step.Name), Time: junitTime(Took(step))}
	verdict := func() *junitMessage {
		return &junitMessage{string(step.Status) + parenthesize(cmp.Or(Verdict(step), step.Cause)), strings.Join(Excerpt(run, step, root, 16<<10), "\n")}
	}
	switch {
	case step.Status == journal.Stuck:
		whole.Error = verdict()
	case step.Status == journal.Fail && !failed:
		whole.Failure = verdict()
	case step.Status == journal.Flaky || step.Status == journal.NotRun:
		whole.Skipped = verdict()
	case failed || len(cases) > 0 && len(cases) >= tests.Total():
		return cases
	}
	return append(cases, whole)
}

// notReached gives a skipped case for each test that the step left out by its trace.
func notReached(step *journal.Step) (cases []junitCase) {
	for _, test := range cmp.Or(step.Affected, &journal.Affected{}).NotReached {
		cases = append(cases, junitCase{Class: Label(step.Name), Name: Label(test), Skipped: &junitMessage{Message: "not reached by any change"}})
	}
	return cases
}

func junitTime(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', 3, 64) }
