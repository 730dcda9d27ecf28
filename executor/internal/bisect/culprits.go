package bisect

import (
	"cmp"
	"fmt"
	"sort"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/internal/verdict"
	"github.com/tq/tq/internal/outcomes"
)

// Culprits returns at least one file to take out of a chunk that has failed with a verdict, and why.
// Those are the polluters of one victim, or else the victim itself. Its error is one of run's.
func Culprits(chunk *spec.Chunk, failed verdict.Verdict, log string, run func(files []string) (verdict.Verdict, error)) (files []string, why string, err error) {
	var victim string
	for _, test := range failed.Failures() {
		victim = cmp.Or(victim, outcomes.FileOf(test, chunk.Files))
	}
	fails := func(files []string) bool {
		var v verdict.Verdict
		if err == nil {
			v, err = run(files)
		}
		return v.Actual.Kind != ""
	}
	if victim == "" { // then the file with which a start of the order begins to fail
		victim = chunk.Files[sort.Search(len(chunk.Files)-1, func(i int) bool { return fails(chunk.Files[:i+1]) })]
	}
	if fails([]string{victim}) || err != nil {
		return []string{victim}, "it fails alone under shared_cmd", err
	}
	search := &Search{Chunk: chunk, Victim: victim, Log: log, Run: func(files []string) (v verdict.Verdict, _ error) {
		v, err = run(files)
		return v, err
	}}
	if polluters, searchErr := search.Polluters(); searchErr == nil {
		return polluters, fmt.Sprintf("it pollutes %s, in the order of seed %s", victim, chunk.Seed), nil
	}
	return []string{victim}, fmt.Sprintf("it failed in the order of seed %s, and no other file could be blamed", chunk.Seed), err
}
