package outcomes

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/tq/tq/executor/journal"
)

// A jestFile is one test file in what jest --json writes.
type jestFile struct {
	Name, Status, Message string
	AssertionResults      []struct {
		AncestorTitles, FailureMessages []string
		Title, Status                   string
		Duration                        json.Number // milliseconds
		Invocations                     float64
		Location                        struct{ Line float64 }
	}
}

func readJest(r io.Reader, rep *report) error {
	var all struct{ TestResults *[]jestFile }
	if err := json.NewDecoder(decodeBOM(r)).Decode(&all); errors.Is(err, io.EOF) {
		return errEmpty
	} else if err != nil {
		return err
	}
	if all.TestResults == nil {
		return errors.New("is in another format: it has no list at testResults")
	}
	for _, file := range *all.TestResults {
		addJestFile(rep, file)
	}
	return nil
}

func addJestFile(rep *report, file jestFile) {
	failed := false
	for _, t := range file.AssertionResults {
		test := Case{Test: journal.Test{Name: t.Title, File: file.Name, Line: int(t.Location.Line), Message: strings.Join(t.FailureMessages, "\n")}}
		for _, title := range t.AncestorTitles[:min(len(t.AncestorTitles), maxNesting)] {
			test.Suite = joinSuites(test.Suite, title)
		}
		switch t.Status {
		case "passed":
			test.Outcome, test.Flaky = journal.TestPassed, t.Invocations > 1
		case "failed":
			test.Outcome, failed = journal.TestFailed, true
		case "pending", "skipped", "todo", "disabled":
			test.Outcome, test.Message = journal.TestSkipped, "reported as "+t.Status
		default:
			rep.problem("the test %q has the unknown status %q", t.Title, t.Status)
			continue
		}
		test.setDuration(string(t.Duration), time.Millisecond)
		rep.add(test)
	}
	if file.Status == "failed" && !failed {
		rep.add(Case{Test: journal.Test{Suite: file.Name, Name: suiteCase, File: file.Name, Outcome: journal.TestFailed, Message: file.Message}})
	}
}
