package outcomes

import (
	"cmp"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tq/tq/executor/journal"
)

// pytest ends a traceback with the place that raised.
var pytestLocation = lazyRegexp(`\n(\S+\.py):(\d+): \w+\s*$`)

// A junitSuite is a testsuite or testsuites element.
type junitSuite struct {
	path     string
	file     string
	declared int         // failures and errors, by its attributes
	before   junitCounts // at its start
}

type junitCounts struct {
	failures int // failure and error elements
	retried  int // failed attempts of tests that passed in the end
}

type junitReader struct {
	rep    *report
	suites []junitSuite
	seen   junitCounts

	test      *Case // the testcase element being read
	testDepth int
	status    string // its status attribute, if that has no known meaning
	todo      bool
	pending   *Case // a failed test, held back because the next testcase may add to it

	summary   string // of the open failure, error or skipped element
	details   excerpt
	inOutcome bool
}

func readJUnit(r io.Reader, rep *report) error {
	j := &junitReader{rep: rep, suites: []junitSuite{{}}}
	err := walkXML(r, j, "testsuites", "testsuite")
	if j.test != nil && j.test.Outcome == journal.TestFailed {
		j.endOutcome()
		j.endTest()
	}
	j.flushPending()
	return err
}

func (j *junitReader) suite() junitSuite { return j.suites[len(j.suites)-1] }

func (j *junitReader) start(path []string, attrs attributes) {
	element := path[len(path)-1]
	failure := element == "failure" || element == "error"
	switch {
	case j.test == nil && isJUnitSuite(element):
		j.startSuite(element, attrs)
	case j.test == nil && element == "testcase":
		j.startTest(attrs, len(path))
	case j.test == nil && failure && isJUnitSuite(path[len(path)-2]):
		j.startTest(nil, len(path))
		j.test.Name = suiteCase
		j.startOutcome(journal.TestFailed, attrs)
	case j.test == nil || path[len(path)-2] != "testcase":
	case failure:
		j.startOutcome(journal.TestFailed, attrs)
	case element == "flakyFailure" || element == "flakyError": // Surefire and nextest
		j.seen.retried++
		j.test.Flaky, j.test.Message = true, cmp.Or(j.test.Message, attrs.get("message"), attrs.get("type"))
	case element == "skipped" && len(path) == j.testDepth+1:
		j.startOutcome(journal.TestSkipped, attrs)
	}
}

func isJUnitSuite(element string) bool { return element == "testsuite" || element == "testsuites" }

// junitStatus reads a status attribute, which no schema restricts. It returns "" for an unknown word.
func junitStatus(status string) journal.Outcome {
	switch strings.ToLower(strings.NewReplacer(" ", "", "_", "", "-", "").Replace(status)) {
	case "", "run", "pass", "passed", "ok", "success", "successful", "succeeded", "completed", "done", "0":
		return journal.TestPassed
	case "notrun", "disabled", "skip", "skipped", "pending", "ignored", "untested":
		return journal.TestSkipped
	case "fail", "failed", "failure", "error", "errored", "broken", "panicked", "aborted", "interrupted", "timeout", "timedout":
		return journal.TestFailed
	}
	return ""
}

func (j *junitReader) startSuite(element string, attrs attributes) {
	s := junitSuite{
		path:     j.suite().path,
		file:     cmp.Or(attrs.get("file"), j.suite().file),
		declared: attrs.number("failures") + attrs.number("errors"),
		before:   j.seen,
	}
	if element == "testsuite" { // the name of testsuites is that of the runner
		s.path = joinSuites(s.path, attrs.get("name"))
	}
	if junitStatus(attrs.get("status")) == journal.TestFailed {
		s.declared = max(s.declared, 1)
	}
	j.suites = append(j.suites, s)
}

func (j *junitReader) endSuite() {
	s := j.suite()
	j.suites = j.suites[:len(j.suites)-1]
	// Up to 3.5.4, Surefire counts the failed attempts of a flaky test as failures.
	if j.seen.failures > s.before.failures || s.declared <= j.seen.retried-s.before.retried {
		return
	}
	j.seen.failures++ // the suites around it need not say so again
	if s.path == "" {
		j.rep.problem("counts %d failures and lists none", s.declared)
	} else {
		j.rep.problem("suite %q counts %d failures and lists none", s.path, s.declared)
	}
}

func (j *junitReader) startTest(attrs attributes, depth int) {
	c := &Case{Test: journal.Test{
		Suite:   attrs.get("classname"),
		Name:    attrs.get("name"),
		File:    cmp.Or(attrs.get("file"), j.suite().file),
		Line:    attrs.number("line"),
		Outcome: journal.TestPassed,
	}}
	// node's class is always "test", and Jest's repeats the name.
	if c.Suite == "" || c.Suite == "test" || c.Suite == c.Name {
		c.Suite = j.suite().path
	}
	j.status = ""
	switch status := attrs.get("status"); junitStatus(status) {
	case journal.TestSkipped:
		c.Outcome = journal.TestSkipped
	case journal.TestFailed:
		c.Outcome = journal.TestFailed
		j.seen.failures++
	case "":
		j.status = status
	}
	// Surefire separates thousands with a comma, while some locales use it as the decimal point.
	seconds, comma := attrs.get("time"), "."
	if strings.Contains(seconds, ".") {
		comma = ""
	}
	c.setDuration(strings.ReplaceAll(seconds, ",", comma), time.Second)
	j.test, j.testDepth, j.todo = c, depth, false
}

func (j *junitReader) startOutcome(outcome journal.Outcome, attrs attributes) {
	if outcome == journal.TestFailed {
		j.seen.failures++
	}
	summary := attrs.get("message")
	switch {
	case j.todo: // node writes the failure of a todo after its skip, and passes
		return
	case outcome == journal.TestFailed:
		summary = cmp.Or(summary, attrs.get("type"))
	case j.test.Outcome == journal.TestFailed:
		return
	default:
		if summary == "true" { // node's skip without a reason
			summary = ""
		}
		j.todo = attrs.get("type") == "todo"
		if j.todo {
			summary = strings.TrimSuffix("todo: "+summary, ": ")
		}
	}
	j.test.Outcome, j.summary, j.details, j.inOutcome = outcome, cleanMessage(summary), excerpt{}, true
}

func (j *junitReader) text(_ []string, data []byte) {
	if j.inOutcome {
		j.details.add(string(data))
	}
}

func (j *junitReader) end(path []string) {
	if j.test != nil {
		if len(path) <= j.testDepth+1 {
			j.endOutcome()
		}
		if len(path) == j.testDepth {
			j.endTest()
		}
	} else if isJUnitSuite(path[len(path)-1]) {
		j.endSuite()
	}
}

func (j *junitReader) endOutcome() {
	if !j.inOutcome {
		return
	}
	j.inOutcome = false
	details := cleanMessage(withoutGoFraming(j.details.String()))
	if j.test.Outcome == journal.TestSkipped {
		j.test.Message = cmp.Or(withoutGoFraming(j.summary), details)
		return
	}
	j.test.setLocation(pytestLocation(), details)
	j.test.Message = cleanMessage(j.test.Message + "\n\n" + joinDetails(j.summary, details))
}

// withoutGoFraming tidies what gotestsum copies from go test -v.
func withoutGoFraming(text string) string {
	if !strings.HasPrefix(text, "=== RUN ") {
		return text
	}
	return strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(text)), isGoFraming), "")
}

func (j *junitReader) endTest() {
	c := j.test
	j.test = nil
	if j.status != "" && c.Outcome == journal.TestPassed {
		j.rep.problem("test %q has the unknown status %q", c.Name, j.status)
		return
	}
	// pytest repeats a failed testcase to add the error of its teardown.
	if h := j.pending; h != nil && h.Suite == c.Suite && h.Name == c.Name && strings.HasPrefix(c.Message, "failed on teardown") {
		h.Message = cleanMessage(h.Message + "\n\n" + c.Message)
		return
	}
	j.flushPending()
	if c.Outcome == journal.TestFailed {
		j.pending = c
	} else {
		j.rep.add(*c)
	}
}

func (j *junitReader) flushPending() {
	if j.pending != nil {
		j.rep.add(*j.pending)
		j.pending = nil
	}
}
