package verdict

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/cause"
)

// report makes a test of each word: a name, and ! if it failed.
func report(words string) Report {
	tests := &journal.Tests{}
	for word := range strings.FieldsSeq(words) {
		name, failed := strings.CutSuffix(word, "!")
		test := journal.Test{Name: name, Outcome: journal.TestPassed, Duration: time.Second}
		if failed {
			test.Outcome = journal.TestFailed
			tests.Failed++
		} else {
			tests.Passed++
		}
		tests.Cases = append(tests.Cases, test)
	}
	return Report{Tests: tests}
}

func TestJudge(t *testing.T) {
	expectsA := spec.Step{Chunk: &spec.Chunk{ExpectsFailure: true, FailingTests: []string{"a"}}}
	for name, c := range map[string]struct {
		step   spec.Step
		scale  float64
		exit   Exit
		report Report
		want   string
	}{
		"a pass":                   {want: "PASS"},
		"an exit status":           {exit: Exit{Code: 3}, want: "FAIL exit 3"},
		"a signal":                 {exit: Exit{Signal: 11}, want: "FAIL killed by SIGSEGV"},
		"a timeout":                {exit: Exit{TimedOut: true, Signal: 9, Limit: time.Minute}, want: "STUCK timed out after 1m0s"},
		"a stop":                   {exit: Exit{Cancelled: true}, want: "NOT RUN"},
		"a hidden failure":         {report: report("a b!"), want: "FAIL exit 0, but tests failed"},
		"a cut report":             {report: Report{Tests: &journal.Tests{Problems: []string{"cut"}}}, want: "FAIL exit 0, but its test report is incomplete"},
		"too few tests":            {step: spec.Step{MinTests: 2}, report: report("a"), want: "FAIL 1 test ran, and min_tests is 2"},
		"over budget":              {step: spec.Step{TestBudget: time.Millisecond}, report: report("a"), want: "FAIL 1 test over budget"},
		"a scaled budget":          {step: spec.Step{TestBudget: time.Second / 2}, scale: 3, report: report("a"), want: "PASS budget-scaled"},
		"an expected failure":      {step: expectsA, exit: Exit{Code: 1}, report: report("a! b"), want: "PASS"},
		"a regression beside it":   {step: expectsA, exit: Exit{Code: 1}, report: report("a! b!"), want: "FAIL exit 1"},
		"a fix":                    {step: expectsA, report: report("a b"), want: "PASS expectation-outdated"},
		"a kill is never expected": {step: expectsA, exit: Exit{Code: 137}, report: report("a!"), want: "FAIL exit 137"},
	} {
		v := Judge(Rules{Step: &c.step, TimeScale: c.scale}, c.exit, c.report)
		if got := strings.Join(strings.Fields(fmt.Sprint(v.Status, " ", v.Failure, " ", v.NotStored.Kind)), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func outcome(word string, try Try) Outcome {
	exit := map[string]Exit{"pass": {}, "kill": {Signal: 9}, "hang": {TimedOut: true}, "busy": {TimedOut: true}, "stop": {Cancelled: true}, "fail": {Code: 1}, "caches": {Code: 1}}[word]
	void := map[string]cause.Cause{"saw": cause.SawOutput.Of("x"), "lost": cause.NoWorker.Of()}[word]
	return Outcome{Void: void, Verdict: Judge(try.Rules, exit, Report{}), CachesFailed: word == "caches", Contended: word == "busy"}
}

func TestNext(t *testing.T) {
	two := spec.Step{Chunk: &spec.Chunk{Files: []string{"a", "b"}}, Dir: "."}
	chances := Policy{SecondChances: true, ShortLimit: time.Second}
	for name, c := range map[string]struct {
		step     spec.Step
		policy   Policy
		outcomes string
		want     journal.Status
		stored   bool // the last attempt could be
	}{
		"a failure is final":            {outcomes: "fail", want: journal.Fail, stored: true},
		"a retry is flaky":              {step: spec.Step{Retries: 2}, outcomes: "fail pass", want: journal.Flaky},
		"retries run out":               {step: spec.Step{Retries: 1}, outcomes: "fail fail", want: journal.Fail},
		"a known flake":                 {step: spec.Step{Flaky: true}, outcomes: "fail", want: journal.Flaky, stored: true},
		"a kill is not held against it": {outcomes: "kill pass", want: journal.Pass, stored: true},
		"but only one":                  {outcomes: "kill kill", want: journal.Fail, stored: true},
		"once means once":               {policy: Policy{Once: true}, outcomes: "kill", want: journal.Fail, stored: true},
		"failing caches":                {outcomes: "caches pass", want: journal.Pass, stored: true},
		"a restart uses no retry":       {step: spec.Step{Retries: 1}, outcomes: "saw saw fail pass", want: journal.Flaky},
		"a busy machine gets no retry":  {step: spec.Step{Retries: 3}, outcomes: "busy", want: journal.Stuck, stored: true},
		"a stop ends retries":           {step: spec.Step{Retries: 3}, outcomes: "fail stop", want: journal.NotRun},
		"a lost worker requeues":        {outcomes: "lost", stored: true},
		"but not a retry":               {step: spec.Step{Retries: 1}, outcomes: "fail lost pass", want: journal.Flaky},
		"a short limit is not held":     {step: two, policy: chances, outcomes: "hang pass", want: journal.Pass, stored: true},
		"a second chance is flaky":      {step: two, policy: chances, outcomes: "fail pass", want: journal.Flaky},
		"files pass alone":              {step: two, policy: chances, outcomes: "fail fail pass pass", want: journal.Flaky},
		"a file fails alone":            {step: two, policy: chances, outcomes: "fail fail pass fail", want: journal.Fail},
		"all repeats pass":              {policy: Policy{Repeat: 3}, outcomes: "pass pass pass", want: journal.Pass, stored: true},
		"one repeat fails":              {policy: Policy{Repeat: 3}, outcomes: "pass fail pass", want: journal.Flaky},
		"all repeats fail":              {policy: Policy{Repeat: 2}, outcomes: "fail fail", want: journal.Fail},
		"an update expects what fails":  {step: two, policy: Policy{Rules: Rules{Updating: true}}, outcomes: "fail pass fail", want: journal.Pass},
	} {
		c.policy.Rules.Step, c.policy.Limit = &c.step, time.Minute
		s, stored := Start(c.policy), false
		for word := range strings.FieldsSeq(c.outcomes) {
			if s.Done {
				t.Fatalf("%s: it was done before %q", name, word)
			}
			stored = s.Try.NotStored.None()
			s = Next(s, outcome(word, s.Try))
		}
		if !s.Done || s.Verdict.Status != c.want || stored != c.stored || s.Requeue != (c.want == "") {
			t.Errorf("%s: done %v, status %q, stored %v, requeue %v", name, s.Done, s.Verdict.Status, stored, s.Requeue)
		}
	}
}

func TestRestartsAreBounded(t *testing.T) {
	s := Start(Policy{Rules: Rules{Step: spec.NewStep("s", nil)}})
	for range maxRestarts {
		if !s.Try.Restartable {
			t.Fatal("it stopped restarting early")
		}
		s = Next(s, outcome("saw", s.Try))
	}
	if s.Try.Restartable || s.Try.Number != 1 {
		t.Errorf("the next try is %+v", s.Try)
	}
}
