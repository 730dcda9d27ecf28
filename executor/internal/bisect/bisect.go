// Package bisect finds the test files that make another fail in the same process.
package bisect

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/internal/verdict"
	"github.com/tq/tq/internal/outcomes"
)

// A Search looks for what pollutes one file of a shuffled chunk.
type Search struct {
	Chunk  *spec.Chunk
	Victim string
	Log    string // where a person finds what the runs printed
	// Run runs some of the chunk's files together.
	Run func(files []string) (verdict.Verdict, error)
	// Tried, if set, hears of each run: how many files were beside the victim, and whether it failed.
	Tried func(others int, failed bool)

	last    verdict.Verdict
	own     map[string]bool // the names of the victim's tests
	certain bool            // a report has put a failure on the victim
}

// Polluters returns the files that make the victim fail, in their order. It takes them all.
func (b *Search) Polluters() ([]string, error) {
	files, victim := b.Chunk.Files, b.Victim
	failed, err := b.fails(nil)
	if err != nil || failed {
		return nil, errorOr(err, "%s fails alone, so no other file is to blame; see %s", victim, b.Log)
	}
	b.own = map[string]bool{}
	if tests := b.last.Tests; tests != nil {
		for _, test := range tests.Cases {
			b.own[outcomes.FullName(test)] = true
		}
	}
	at := slices.Index(files, victim)
	suspects := files[:at]
	if at > 0 {
		failed, err = b.fails(suspects)
	}
	// Runners load every file before they run one, so a later file can do harm too.
	if err == nil && !failed && at < len(files)-1 {
		suspects = slices.Delete(slices.Clone(files), at, at+1)
		failed, err = b.fails(suspects)
	}
	if err != nil || !failed {
		return nil, errorOr(err, "%s passes in the order of seed %s; check the seed, or measure a flake with 'tq run --repeat'", victim, b.Chunk.Seed)
	}
	found, err := narrow(suspects, func(others []string) (bool, error) { return b.fails(others) })
	if err != nil || b.certain {
		return found, err
	}
	if v, err := b.Run(found); err != nil || v.Status.Failed() {
		return nil, errorOr(err, "the run fails without %s too, at %s; mend that first, or set test_report so that tq can tell whose failure it is", victim, verdict.Some(found))
	}
	return found, nil
}

func errorOr(err error, format string, args ...any) error {
	if err != nil {
		return err
	}
	return fmt.Errorf(format, args...)
}

// narrow returns a least set of suspects that fails, given that all of them do and none does not.
// Each round finds the shortest start of the list that still fails, whose last file is needed.
func narrow(suspects []string, fails func([]string) (bool, error)) ([]string, error) {
	var found []string
	for len(suspects) > 0 {
		passes, failing := 0, len(suspects)
		for failing-passes > 1 {
			middle := (passes + failing) / 2
			if failed, err := fails(slices.Concat(suspects[:middle], found)); err != nil {
				return nil, err
			} else if failed {
				failing = middle
			} else {
				passes = middle
			}
		}
		found, suspects = slices.Insert(found, 0, suspects[failing-1]), suspects[:failing-1]
		if failed, err := fails(found); err != nil || failed {
			return found, err
		}
	}
	return nil, errors.New("the failure comes and goes in one order, so it is a flake; measure it with 'tq run --repeat'")
}

// WithVictim returns the victim and others, in the chunk's order.
func (b *Search) WithVictim(others []string) []string {
	taken := map[string]bool{b.Victim: true}
	for _, file := range others {
		taken[file] = true
	}
	return slices.DeleteFunc(slices.Clone(b.Chunk.Files), func(file string) bool { return !taken[file] })
}

// fails reports whether the victim fails beside others. A failure that the report puts wholly on them is not its own.
func (b *Search) fails(others []string) (bool, error) {
	files := b.WithVictim(others)
	v, err := b.Run(files)
	if err != nil {
		return false, err
	}
	b.last = v
	failed := v.Actual.Kind != "" && (!v.ExplainedByTests() || len(others) == 0)
	b.certain = false
	for _, test := range v.Failures() {
		file := outcomes.FileOf(test, files)
		b.certain = b.certain || file == b.Victim
		failed = failed || file == b.Victim || file == "" && b.own[outcomes.FullName(test)]
	}
	if b.Tried != nil {
		b.Tried(len(others), failed)
	}
	return failed, nil
}
