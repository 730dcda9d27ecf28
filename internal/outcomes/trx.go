package outcomes

import (
	"cmp"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tq/tq/executor/journal"
)

var (
	trxDuration = lazyRegexp(`^(?:(\d+)\.)?(\d+):(\d\d):(\d\d(?:\.\d+)?)$`)
	trxLocation = lazyRegexp(`(?m) in (.+):line (\d+)\s*$`)
)

type trxResult struct {
	Case
	testID                 string
	firstRow               int // where its inner results begin among those that are done
	summary, stack, stdout excerpt
}

type trxReader struct {
	open    []*trxResult
	done    []Case // held until the definitions, which follow the results, give their classes
	testIDs []string
	classes map[string]string
	testID  string // of the open definition

	runOutcome string
	runErrors  excerpt
	inRunError bool
}

func readTRX(r io.Reader, rep *report) error {
	t := &trxReader{classes: map[string]string{}}
	err := walkXML(r, t, "TestRun")
	for len(t.open) > 0 {
		t.endResult()
	}
	for i, c := range t.done {
		c.Suite = t.classes[t.testIDs[i]]
		c.Name = strings.TrimPrefix(c.Name, c.Suite+".")
		rep.add(c)
	}
	switch t.runOutcome {
	case "Aborted", "Timeout", "Error", "Failed":
		if t.runOutcome == "Aborted" || !slices.ContainsFunc(t.done, isFailed) {
			rep.problem("the run ended as %s: %s", t.runOutcome, cmp.Or(t.runErrors.String(), "no reason given"))
		}
	}
	return err
}

func isFailed(c Case) bool { return c.Outcome == journal.TestFailed }

// isTRXResult matches UnitTestResult, and the results of ordered and web tests.
func isTRXResult(path []string) bool {
	return len(path) > 2 && path[1] == "Results" && (len(path) == 3 || path[len(path)-2] == "InnerResults")
}

func (t *trxReader) start(path []string, attrs attributes) {
	switch element := path[len(path)-1]; {
	case isTRXResult(path):
		r := &trxResult{testID: attrs.get("testId"), firstRow: len(t.done)}
		r.Name = attrs.get("testName")
		switch outcome := attrs.get("outcome"); outcome {
		case "Passed", "Completed", "Warning", "PassedButRunAborted":
			r.Outcome = journal.TestPassed
		case "NotExecuted", "Inconclusive", "Pending":
			r.Outcome = journal.TestSkipped
		case "Failed":
			r.Outcome = journal.TestFailed
		default: // with no attribute, the outcome is Error
			r.Outcome, r.Message = journal.TestFailed, "ended as "+cmp.Or(outcome, "Error")
		}
		r.setTimeSpan(attrs.get("duration"))
		t.open = append(t.open, r)
	case element == "UnitTest":
		t.testID = attrs.get("id")
	case element == "TestMethod":
		class, _, _ := strings.Cut(attrs.get("className"), ", ") // its assembly may follow
		t.classes[t.testID] = class
	case element == "ResultSummary":
		t.runOutcome = attrs.get("outcome")
	case element == "RunInfo":
		t.inRunError = attrs.get("outcome") != "Warning"
	}
}

// setTimeSpan takes .NET's [days.]hours:minutes:seconds.
func (c *Case) setTimeSpan(text string) {
	m := trxDuration().FindStringSubmatch(text)
	if m == nil {
		c.BadDuration = shortLine(text)
		return
	}
	days, dayErr := time.ParseDuration("0" + m[1] + "h")
	rest, err := time.ParseDuration(m[2] + "h" + m[3] + "m" + m[4] + "s")
	if dayErr != nil || err != nil || days > 10000*time.Hour || 24*days+rest < 0 {
		c.BadDuration = shortLine(text)
		return
	}
	c.Duration, c.Timed = 24*days+rest, true
}

func (t *trxReader) text(path []string, data []byte) {
	element := path[len(path)-1]
	if len(t.open) == 0 {
		if t.inRunError && element == "Text" {
			t.runErrors.add(string(data) + "\n")
		}
		return
	}
	switch r := t.open[len(t.open)-1]; {
	case element == "Message" && path[len(path)-2] == "ErrorInfo":
		r.summary.add(string(data))
	case element == "StackTrace":
		r.stack.add(string(data))
	case element == "StdOut" && r.Outcome == journal.TestSkipped: // where xUnit puts the reason
		r.stdout.add(string(data))
	}
}

func (t *trxReader) end(path []string) {
	if isTRXResult(path) {
		t.endResult()
	}
}

func (t *trxReader) endResult() {
	r := t.open[len(t.open)-1]
	t.open = t.open[:len(t.open)-1]
	// A data-driven test is listed by its rows. It is listed itself only if it failed and no row did.
	if rows := t.done[r.firstRow:]; len(rows) > 0 && (!isFailed(r.Case) || slices.ContainsFunc(rows, isFailed)) {
		return
	}
	r.Message = cmp.Or(r.summary.String(), r.stdout.String(), r.Message)
	if isFailed(r.Case) {
		stack := r.stack.String()
		r.Message += "\n" + stack
		r.setLocation(trxLocation(), stack)
	}
	t.done, t.testIDs = append(t.done, r.Case), append(t.testIDs, r.testID)
}
