// Package cause names the reasons why a step ran, did not run, or left no result.
// Code decides by these values. Only the command line turns them into sentences.
package cause

import (
	"errors"
	"strings"
)

// A Kind is one reason. Its text is saved in .tq/state, and is never shown.
type Kind string

// Why a step took no result. The comments say what the Subject and Detail are.
const (
	CacheOff       Kind = "cache-off"
	TakesNothing   Kind = "takes-nothing"
	Rerun          Kind = "rerun"
	Tracing        Kind = "tracing"
	NeverRun       Kind = "never-run"
	FailedLastTime Kind = "failed-last-time"
	Expired        Kind = "expired"
	Withdrawn      Kind = "withdrawn" // the scope
	Gone           Kind = "gone"
	PartGone       Kind = "part-gone"
	Damaged        Kind = "damaged"
	NotFetched     Kind = "not-fetched"
	NotDelivered   Kind = "not-delivered" // the error
	HostChanged    Kind = "host-changed"  // the path
	MadeUnobserved Kind = "made-unobserved"
	Error          Kind = "error" // its text
)

// Why a step did not run.
const (
	Stopped    Kind = "stopped"
	NeedFailed Kind = "need-failed" // the need
)

// Why a step runs unobserved.
const (
	ObserveOff    Kind = "observe-off"
	CannotObserve Kind = "cannot-observe"
	OnWorker      Kind = "on-worker"
	Conflict      Kind = "conflict" // what the command does that the observer cannot follow
)

// Why a pass was not stored.
const (
	FileChanged         Kind = "file-changed"    // the path
	ListingChanged      Kind = "listing-changed" // the folder
	InputChanged        Kind = "input-changed"
	ClockSet            Kind = "clock-set"
	TraceIncomplete     Kind = "trace-incomplete" // what the observer missed
	SandboxFailed       Kind = "sandbox-failed"
	SecretInOutput      Kind = "secret-in-output" // the output
	SecretInName        Kind = "secret-in-name"
	NameNotUTF8         Kind = "name-not-utf8"
	StoreUnwritable     Kind = "store-unwritable"
	WroteForeign        Kind = "wrote-foreign"    // the path; the step that owns it, if one does
	DroppedForeign      Kind = "dropped-foreign"  // likewise, for a write that stays out of the checkout
	WroteUndeclared     Kind = "wrote-undeclared" // the path
	ReachedOutside      Kind = "reached-outside"  // the address
	GitNotKeyed         Kind = "git-not-keyed"    // the subcommand
	ReadSecretFile      Kind = "read-secret-file" // the path
	PassedOnRetry       Kind = "passed-on-retry"
	FilesRanAlone       Kind = "files-ran-alone"
	SomeTestsRan        Kind = "some-tests-ran"
	RepeatsFailed       Kind = "repeats-failed"
	Bisecting           Kind = "bisecting"
	ExpectationOutdated Kind = "expectation-outdated"
	TimedOut            Kind = "timed-out"
	BudgetScaled        Kind = "budget-scaled"
)

// Why a command is started again. Unless a comment says otherwise, the Subject is the last failure.
const (
	SawOutput    Kind = "saw-output" // the other step's output
	NoWorker     Kind = "no-worker"  // the error
	CachesFailed Kind = "caches-failed"
	Killed       Kind = "killed"
	Retry        Kind = "retry" // the Detail is the number of the attempt that failed
	WholeLimit   Kind = "whole-limit"
	ShortLimit   Kind = "short-limit"
	RepeatFailed Kind = "repeat-failed" // the Detail is "I of N"
	FileAlone    Kind = "file-alone"    // the file
)

// A Cause is a reason with what it concerns. The zero Cause is no reason at all.
type Cause struct {
	Kind            Kind
	Subject, Detail string
}

// Of returns a cause of this kind. It takes the subject and the detail, where the kind has them.
func (k Kind) Of(args ...string) Cause {
	args = append(args, "", "")
	return Cause{k, args[0], args[1]}
}

// None reports whether this is the zero Cause.
func (c Cause) None() bool { return c.Kind == "" }

// Error lets a cause travel as an error.
func (c Cause) Error() string { return strings.TrimSpace(string(c.Kind) + " " + c.Subject) }

// From returns the cause that an error is, or else one of the kind Error. For nil it returns none.
func From(err error) Cause {
	if c, ok := errors.AsType[Cause](err); ok || err == nil {
		return c
	}
	return Error.Of(err.Error())
}

// InputsChanged reports whether the cause is a change to something that the step read, while it ran.
func (c Cause) InputsChanged() bool {
	return c.Kind == FileChanged || c.Kind == ListingChanged || c.Kind == InputChanged
}

// Encode returns the cause as text for Decode.
func (c Cause) Encode() string {
	if c.None() {
		return ""
	}
	return string(c.Kind) + "\x00" + c.Subject + "\x00" + c.Detail
}

// Decode undoes Encode. Any other text becomes a cause of the kind Error.
func Decode(text string) Cause {
	if parts := strings.SplitN(text, "\x00", 3); len(parts) == 3 {
		return Cause{Kind(parts[0]), parts[1], parts[2]}
	}
	if text == "" {
		return Cause{}
	}
	return Error.Of(text)
}
