package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/cause"
	"github.com/tq/tq/internal/outcomes"
	"github.com/tq/tq/internal/testlist"
)

// The labels that a step's verdict can carry.
const (
	labelInfrastructure = "INFRASTRUCTURE"
	labelContended      = "RUNNER-CONTENDED"
)

// maxRestarts bounds how often an attempt starts over for something that was not the step's doing.
const maxRestarts = 4

// A Policy says how often a step's command may run. The zero values give one attempt and the step's retries.
type Policy struct {
	Rules Rules
	Limit time.Duration // for each attempt

	// With SecondChances, a chunk first runs under ShortLimit, if that is set. What fails or runs
	// out gets the whole limit: together, and then each file alone.
	SecondChances bool
	ShortLimit    time.Duration

	Repeat    int         // run it so many times, whatever happens
	NoRetries bool        // ignore the step's retries
	Once      bool        // not even a kill from outside gives another attempt
	NotStored cause.Cause // why no pass may be stored
}

// A Try is an attempt that is still to run.
type Try struct {
	Number      int // from 1; a restart keeps its number
	Rules       Rules
	Limit       time.Duration
	NotStored   cause.Cause // why its pass may not be stored
	Restartable bool        // it may be thrown away, if it says nothing of the step
	Here        bool        // on this machine, since no worker could run it
}

// An Outcome is what came of a Try.
type Outcome struct {
	// Void is why the attempt was thrown away: Conflict, SawOutput or NoWorker. It then has no verdict.
	Void    cause.Cause
	Verdict Verdict

	Stopped      bool // the run is ending
	CachesFailed bool // the store's caches broke under it, and the next attempt gets empty ones
	HadEffects   bool // starting it again, unasked, could do something twice
	Contended    bool // the machine was far slower than usual
}

// A Finding is how one test file ended, for an expectations file.
type Finding struct {
	File  string
	Ended testlist.Expectation
}

// A State is how far a step's attempts have come.
type State struct {
	Try      Try // what to run next, unless Done
	Done     bool
	Requeue  bool // once Done: it has not run, and must wait for a turn on this machine
	Verdict  Verdict
	Labels   []string
	Findings []Finding

	// Log and Notes explain the last decision, in the step's log and in its record.
	Log, Notes []cause.Cause

	policy            Policy
	retries, restarts int
	held              string         // an earlier failure, which makes any later pass a flaky one
	flaked            []journal.Test // what failed in earlier attempts
	series            series
}

// Start returns the state before the first attempt.
func Start(p Policy) State {
	s := State{policy: p, retries: p.Rules.Step.Retries, Try: Try{Number: 1, Rules: p.Rules, Limit: cmp.Or(p.ShortLimit, p.Limit)}}
	if p.NoRetries || p.Once {
		s.retries = 0
	}
	s.fillTry()
	return s
}

// Next decides what follows an attempt. It is the only place that does. No later attempt
// turns a failure into a plain pass, unless that failure came from outside the step.
func Next(s State, o Outcome) State {
	s.Log, s.Notes = nil, nil
	if o.Void.None() {
		s.afterVerdict(o)
		s.Try.Number, s.restarts = s.Try.Number+1, 0
	} else {
		s.afterVoid(o.Void)
	}
	s.fillTry()
	return s
}

func (s *State) fillTry() {
	s.Try.Restartable = s.restarts < maxRestarts
	switch p := s.policy; {
	case !p.NotStored.None():
		s.Try.NotStored = p.NotStored
	case s.held != "":
		s.Try.NotStored = cause.PassedOnRetry.Of()
	case s.series.alone:
		s.Try.NotStored = cause.FilesRanAlone.Of()
	case p.Repeat > 1 && (s.series.done < p.Repeat-1 || s.series.failed > 0):
		s.Try.NotStored = cause.RepeatsFailed.Of()
	default:
		s.Try.NotStored = cause.Cause{}
	}
}

func (s *State) afterVoid(why cause.Cause) {
	if why.Kind != cause.Conflict && why.Subject != "" {
		s.Notes = append(s.Notes, why)
	}
	switch {
	case why.Kind != cause.NoWorker:
		s.restarts++
	case s.Try.Number == 1:
		s.Done, s.Requeue = true, true
	default: // it must count with the attempts before it
		s.Try.Here = true
	}
}

func (s *State) afterVerdict(o Outcome) {
	v := o.Verdict
	if v.Status == journal.Pass && s.held != "" {
		v.Status, v.Failure = journal.Flaky, fmt.Sprintf("%s, then passed on attempt %d", s.held, s.Try.Number)
	}
	if v.passedOnRunnersRetry() {
		v.Status, v.Failure = journal.Flaky, english.Plural(v.Tests.Flaky, "test", "")+" passed only when the runner retried"
	}
	s.Verdict = v
	mayRetry := v.Status.Failed() && !o.Stopped && !s.policy.Once
	switch {
	case mayRetry && !o.HadEffects && o.CachesFailed:
		s.label(labelInfrastructure)
		s.Log = append(s.Log, cause.CachesFailed.Of(v.Failure))
		return
	case mayRetry && !o.HadEffects && v.Killed && !slices.Contains(s.Labels, labelInfrastructure):
		s.label(labelInfrastructure)
		if someTestFailed(v) {
			s.hold(v)
		}
		s.Log = append(s.Log, cause.Killed.Of(v.Failure))
		return
	case s.Try.Limit < s.policy.Limit && v.Status == journal.Stuck:
		s.giveWholeLimit(v, !someTestFailed(v))
		return
	case o.Contended:
		s.label(labelContended)
		mayRetry = false
	}
	switch p := s.policy; {
	case p.Repeat > 1:
		s.afterRepeat(v)
	case s.series.alone:
		s.afterFile(v)
	case mayRetry && p.SecondChances && !s.series.wholeLimit:
		s.giveWholeLimit(v, false)
	case mayRetry && s.retries > 0:
		s.retries--
		s.hold(v)
		s.Log = append(s.Log, cause.Retry.Of(v.Failure, strconv.Itoa(s.Try.Number)))
	case !v.Judged:
		s.finish()
	case p.Rules.Updating && len(p.Rules.Step.Chunk.Files) == 1:
		s.addFinding(p.Rules.Step.Chunk.Files[0])
		s.finish()
	// A failure that no single file can show must not be cleared by them.
	case p.Rules.Updating && v.Actual.Kind != "", mayRetry && p.SecondChances && len(p.Rules.Step.Chunk.Files) > 1 && (v.Actual.Kind != "" || v.OverBudget):
		s.startFiles(v)
	default:
		s.finish()
	}
}

// giveWholeLimit ends a chunk's first chance. Running out of a short limit is not held against it.
func (s *State) giveWholeLimit(v Verdict, onlyRanOut bool) {
	if onlyRanOut {
		s.Notes = append(s.Notes, cause.ShortLimit.Of(v.Failure))
	} else {
		s.hold(v)
	}
	s.Try.Limit, s.series.wholeLimit = s.policy.Limit, true
	s.Log = append(s.Log, cause.WholeLimit.Of(v.Failure))
}

func (s *State) hold(v Verdict) { s.held, s.flaked = v.Failure, v.Failures() }

func (s *State) label(label string) {
	if !slices.Contains(s.Labels, label) {
		s.Labels = append(slices.Clip(s.Labels), label)
	}
}

// someTestFailed reports whether a test failed before the command was stopped.
func someTestFailed(v Verdict) bool {
	return slices.ContainsFunc(v.Failures(), func(test journal.Test) bool { return !outcomes.IsUnfinished(test) })
}

func (s *State) finish() {
	v, step := &s.Verdict, s.policy.Rules.Step
	if v.Status == journal.Flaky && v.Tests != nil {
		tests := *v.Tests
		tests.Cases = slices.Concat(tests.Cases, s.flaked)
		v.Tests = &tests
	}
	if v.Status.Failed() && step.Flaky && !s.policy.NoRetries {
		// What needs its outputs cannot go on without them.
		v.Status, v.Usable = journal.Flaky, !step.HasOutputs()
	}
	s.Done = true
}
