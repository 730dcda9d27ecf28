// Package timing reads phase timing records and sums them up.
//
// A record counts once, however often it is read. Intervals of different clock
// domains are never compared. What cannot be measured is absent, never zero, and
// what is wrong with the input makes the summary partial and is named in it.
package timing

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// Marker precedes a record inside console output.
const Marker = "TQ_TIMING "

const (
	maxLine       = 16 << 10
	maxIdentifier = 128
	maxLabels     = 16
)

// A Record is one line of a timings file. With a start and no end, it says that
// a phase has begun. With a count and a total, it has no interval.
type Record struct {
	RunID   string            `json:"run_id,omitempty"`
	Attempt int               `json:"attempt,omitempty"`
	Commit  string            `json:"commit,omitempty"`
	Phase   string            `json:"phase"`
	ID      string            `json:"id"`
	Parent  string            `json:"parent,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
	Clock   string            `json:"clock,omitempty"`
	Start   *int64            `json:"start_ns,omitempty"`
	End     *int64            `json:"end_ns,omitempty"`
	Count   *int64            `json:"count,omitempty"`
	Total   *int64            `json:"total_ns,omitempty"`
	Wrapper bool              `json:"wrapper,omitempty"`
}

// Check reports the first rule that the record breaks. It does not quote an invalid identifier, which
// may be private data.
func (r *Record) Check() error {
	const identifier = "an identifier: 1 to 128 bytes of letters, digits and _ . : / @ + -"
	if !isIdentifier(r.Phase) {
		return errors.New("the phase must be " + identifier)
	}
	if len(r.Labels) > maxLabels {
		return fmt.Errorf("there are over %d labels", maxLabels)
	}
	for name, value := range r.Labels {
		if !isIdentifier(name) || !isIdentifier(value) {
			return errors.New("each label's name and value must be " + identifier)
		}
	}
	interval, total := r.Start != nil || r.End != nil, r.Count != nil || r.Total != nil
	switch {
	case r.ID == "":
		return errors.New("id is missing")
	case max(len(r.RunID), len(r.Commit), len(r.Clock)) > maxIdentifier:
		return fmt.Errorf("run_id, commit or clock is over %d bytes", maxIdentifier)
	case r.Attempt < 0:
		return errors.New("attempt is negative")
	case interval == total:
		return errors.New("it needs either start_ns, or count and total_ns")
	case interval && (r.Start == nil || r.Clock == ""):
		return errors.New("an interval needs start_ns and clock")
	case total && (r.Count == nil || r.Total == nil || r.Wrapper):
		return errors.New("a total needs count and total_ns, and is no wrapper's")
	case interval && r.End != nil && *r.End < *r.Start:
		return errors.New("invalid duration: end_ns is before start_ns")
	case interval && r.End != nil && *r.End-*r.Start < 0:
		return errors.New("invalid duration: it is over 292 years")
	case total && (*r.Count < 0 || *r.Total < 0 || *r.Count == 0 && *r.Total > 0):
		return errors.New("invalid duration: count or total_ns is negative, or there is time with a count of 0")
	}
	return nil
}

func isIdentifier(s string) bool {
	return s != "" && len(s) <= maxIdentifier && !strings.ContainsFunc(s, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r) && !strings.ContainsRune("_.:/@+-", r)
	})
}
