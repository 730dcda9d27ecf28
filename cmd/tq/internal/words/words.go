// Package words turns the causes that tq decides by into sentences.
package words

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/internal/cause"
)

// In a sentence, $1 stands for the cause's subject and $2 for its detail. A part in [brackets] is dropped if its value is empty.
var sentences = map[cause.Kind]string{
	cause.CacheOff:       "cache = False",
	cause.TakesNothing:   "this run takes no results[ ($1)]",
	cause.Rerun:          "--rerun",
	cause.Tracing:        "--trace",
	cause.NeverRun:       "never run",
	cause.FailedLastTime: "it failed last time",
	cause.Expired:        "its result expired",
	cause.Withdrawn:      "its pass was withdrawn by a failure in $1",
	cause.Gone:           "its result is gone",
	cause.PartGone:       "part of its result is gone",
	cause.Damaged:        "its result was damaged",
	cause.NotFetched:     "its result could not be fetched",
	cause.NotDelivered:   "its outputs could not be delivered: $1",
	cause.HostChanged:    "$1 changed on this machine",
	cause.MadeUnobserved: "its result was made unobserved",
	cause.Error:          "$1",

	cause.Stopped:    "the run was stopped",
	cause.NeedFailed: "$1 failed",

	cause.ObserveOff:    "observe = False",
	cause.CannotObserve: "this machine cannot observe",
	cause.OnWorker:      "a worker does not observe",
	cause.Conflict:      "$1",

	cause.FileChanged:         "$1 changed while the step ran",
	cause.ListingChanged:      "the list of files in $1 changed while the step ran",
	cause.InputChanged:        "an input changed while the step ran",
	cause.ClockSet:            "the clock was set while the step ran",
	cause.TraceIncomplete:     "$1",
	cause.SandboxFailed:       "the sandbox could not do as it was asked",
	cause.SecretInOutput:      "its output $1 holds a secret",
	cause.SecretInName:        "a secret is in the name of a file that it used",
	cause.NameNotUTF8:         "the name of an output is not UTF-8",
	cause.StoreUnwritable:     "the store cannot be written",
	cause.WroteForeign:        "it changed $1[, an output of $2]",
	cause.DroppedForeign:      "it changed $1[, an output of $2], and that change does not reach the checkout",
	cause.WroteUndeclared:     "it changed $1, which a hit would not bring back; add that to outputs or caches",
	cause.ReachedOutside:      "it talked to $1, a server that it did not start; to trust that, add network = True",
	cause.GitNotKeyed:         "it ran git $1 in a way that tq cannot repeat, and unobserved",
	cause.ReadSecretFile:      "it read $1, which a command with a secret wrote",
	cause.PassedOnRetry:       "it passed only on a retry",
	cause.FilesRanAlone:       "its files ran one at a time",
	cause.SomeTestsRan:        "only the affected tests ran",
	cause.RepeatsFailed:       "not all of its repeats passed",
	cause.Bisecting:           "it ran for tq bisect",
	cause.ExpectationOutdated: "its expectation is out of date",
	cause.TimedOut:            "it timed out",
	cause.BudgetScaled:        "a test kept to its budget only by --timeout-scale",

	cause.SawOutput:    "it started over, since $1 came into its sight; outputs with no wildcard are hidden in time",
	cause.NoWorker:     "the engine could not run it: $1",
	cause.CachesFailed: "$1, which may be the store's fault; trying once more with empty caches",
	cause.Killed:       "$1, from outside; trying once more",
	cause.Retry:        "attempt $2: $1; trying again",
	cause.WholeLimit:   "$1; trying again with the whole limit",
	cause.ShortLimit:   "it $1, a limit from its history, and ran again with its whole limit",
	cause.RepeatFailed: "run $2: $1",
	cause.FileAlone:    "running $1 alone",
}

// English implements session.Words.
type English struct{}

// Cause returns the sentence for a cause, and "" for none.
func (English) Cause(c cause.Cause) string {
	fill := strings.NewReplacer("$1", c.Subject, "$2", c.Detail)
	before, rest, _ := strings.Cut(cmp.Or(sentences[c.Kind], string(c.Kind)), "[")
	optional, after, _ := strings.Cut(rest, "]")
	if strings.Contains(optional, "$1") && c.Subject == "" || strings.Contains(optional, "$2") && c.Detail == "" {
		optional = ""
	}
	return fill.Replace(before + optional + after)
}

// Miss gives the first reason why a step has no result.
func (w English) Miss(e actions.Explanation) string {
	switch {
	case !e.NotStored.None():
		return "its last pass was not stored: " + w.Cause(e.NotStored)
	case !e.Cause.None() || len(e.Differences) == 0:
		return w.Cause(e.Cause)
	case len(e.Differences) == 1:
		return Difference(e.Differences[0])
	}
	return fmt.Sprintf("%s, and %d more", Difference(e.Differences[0]), len(e.Differences)-1)
}

// Difference names one thing in which two keys differ.
func Difference(d actions.Difference) string {
	name := d.Name
	if kind := readset.Kind(d.What); kind != readset.File && kind != readset.Host && kind != readset.How {
		name = d.What + " " + name
	}
	switch d.Change {
	case "mode", "type":
		return name + ": " + d.Change + " changed"
	case "line endings only":
		return name + ": " + d.Change
	}
	return name + " " + d.Change
}
