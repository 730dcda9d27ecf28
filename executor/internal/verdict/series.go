package verdict

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/cause"
	"github.com/tq/tq/internal/testlist"
)

// A series is the sum of several attempts that together give one verdict: repeats, or a chunk's files one at a time.
type series struct {
	wholeLimit bool // the chunk's first chance is over
	alone      bool // the files run one at a time

	done, failed int
	first        Verdict // the first failure; for files, that of the whole chunk
	sum          Verdict
	regressed    []string
}

// afterRepeat keeps the evidence of the first failure.
func (s *State) afterRepeat(v Verdict) {
	r := &s.series
	s.held = ""
	if v.Status != journal.NotRun {
		r.done, r.sum.Usable = r.done+1, r.sum.Usable || v.Usable
		if v.Status != journal.Pass {
			s.Log = append(s.Log, cause.RepeatFailed.Of(v.Failure, fmt.Sprintf("%d of %d", r.done, s.policy.Repeat)))
			if r.failed == 0 {
				r.first = v
			}
			r.failed++
		}
		if r.done < s.policy.Repeat {
			return
		}
	}
	if r.failed > 0 {
		s.Verdict = r.first
		s.Verdict.Usable, s.Verdict.Wall = r.sum.Usable, v.Wall
		s.Verdict.Failure = fmt.Sprintf("failed %d of %s, first with %s", r.failed, english.Plural(r.done, "run", ""), r.first.Failure)
		if r.failed < r.done {
			s.Verdict.Status = journal.Flaky
		}
	}
	s.finish()
}

// startFiles begins to run each file of a chunk that has failed. Only those that fail alone fail the step.
func (s *State) startFiles(together Verdict) {
	s.series = series{alone: true, first: together, sum: Verdict{Status: journal.Flaky, Wall: together.Wall, Tests: &journal.Tests{}}}
	s.flaked = together.Failures()
	s.nextFile()
}

func (s *State) nextFile() {
	file := s.policy.Rules.Step.Chunk.Files[s.series.done]
	s.held, s.Try.Rules.Files = "", []string{file}
	s.Log = append(s.Log, cause.FileAlone.Of(file))
}

func (s *State) afterFile(v Verdict) {
	r, step, file := &s.series, s.policy.Rules.Step, s.Try.Rules.Files[0]
	if v.Status == journal.NotRun {
		s.finish()
		return
	}
	switch {
	case s.policy.Rules.Updating && s.addFinding(file):
		if r.sum.Status == journal.Flaky {
			r.sum.Status = journal.Pass
		}
	case v.Status.Failed():
		if r.sum.Status != journal.Fail {
			r.sum.Status = v.Status
		}
		r.regressed, r.sum.Hints = append(r.regressed, file), append(r.sum.Hints, v.Hints...)
	}
	if t, all := s.Verdict.Tests, r.sum.Tests; t != nil {
		r.sum.Tests = &journal.Tests{
			Passed: all.Passed + t.Passed, Failed: all.Failed + t.Failed, Skipped: all.Skipped + t.Skipped, Flaky: all.Flaky + t.Flaky,
			Cases: append(all.Cases, t.Cases...), Problems: append(all.Problems, t.Problems...),
		}
	}
	r.done++
	if r.done < len(step.Chunk.Files) {
		s.nextFile()
		return
	}
	s.Verdict = sumOfFiles(*r, step)
	s.finish()
}

func sumOfFiles(r series, step *spec.Step) Verdict {
	v := r.sum
	v.Usable = !v.Status.Failed()
	if step.TestReport == "" {
		v.Tests = nil
	}
	switch {
	case v.Status.Failed():
		v.Failure, v.Again = "alone too: "+Some(r.regressed), rerunCommand(Rules{Step: step, Files: r.regressed}, v.Tests)
	case v.Status == journal.Flaky && r.sum.Tests.Passed < step.MinTests:
		v.Fail(tooFewTests(r.sum.Tests, step))
	case v.Status == journal.Flaky:
		v.Failure = r.first.Failure + " together, and each file passes alone"
	}
	return v
}

// addFinding notes how a file ended in the last attempt. It reports whether that was a failure, which is now expected.
func (s *State) addFinding(file string) bool {
	v, chunk := &s.Verdict, s.policy.Rules.Step.Chunk
	// A machine's trouble says nothing of the file, nor does a runner that cannot start.
	if !v.Judged || v.Killed || v.ExitCode == 126 || v.ExitCode == 127 || v.Actual.Kind == testlist.Timeout && slices.Contains(s.Labels, labelContended) {
		return false
	}
	ended := v.Actual
	if chunk.ExpectsFailure && chunk.FailingTests == nil {
		ended.Tests = nil // as its author chose
	}
	s.Findings = append(s.Findings, Finding{file, ended})
	if ended.Kind != "" {
		excuse(v)
	}
	return ended.Kind != ""
}

// Some lists the first few of names.
func Some(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
