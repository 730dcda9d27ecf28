package timing

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	maxProblems = 100
	maxRows     = 100_000
)

// A Collector gathers records and test reports. It keeps about 100 bytes of each record.
type Collector struct {
	files    []string
	spans    []span
	byID     map[recordID]int32
	rows     interner[rowKey]
	clocks   interner[string]
	commits  map[runKey]string
	tests    []testFile
	builds   []*Build
	problems []string
	unlisted int
	full     bool
}

// NewCollector returns an empty Collector.
func NewCollector() *Collector {
	return &Collector{byID: map[recordID]int32{}, commits: map[runKey]string{}}
}

// Problem reports something wrong with the input, which marks the summary as partial.
func (c *Collector) Problem(format string, args ...any) {
	if len(c.problems) == maxProblems {
		c.unlisted++
		return
	}
	c.problems = append(c.problems, fmt.Sprintf(format, args...))
}

type runKey struct {
	id      string
	attempt int
}

type partitionKey struct {
	run    runKey
	labels string // as labelText gives them
}

type form uint8

const (
	wrapperForm form = iota
	intervalForm
	totalForm
)

// A rowKey names the records that are summed together.
type rowKey struct {
	partitionKey
	phase string
	form  form
}

// A recordID is a hash, so that memory does not depend on the length of ids.
type recordID [16]byte

func (r runKey) record(id string) recordID {
	text := binary.AppendUvarint(make([]byte, 0, 256), uint64(r.attempt))
	text = binary.AppendUvarint(text, uint64(len(r.id)))
	sum := sha256.Sum256(append(append(text, r.id...), id...))
	return recordID(sum[:len(recordID{})])
}

type position struct{ file, line int32 }

func (c *Collector) where(at position) string { return fmt.Sprintf("%s:%d", c.files[at.file], at.line) }

// A spanStart is what a phase's started and final records must agree on.
type spanStart struct {
	parent     recordID
	start      int64
	row, clock int32
}

// A span is the compact form of a Record. A total is stored as an interval from 0 to its time.
type span struct {
	spanStart
	end, count int64
	at         position
	state      state
}

type state uint8

const (
	open state = iota
	closed
	conflicting
)

func (c *Collector) add(r *Record, at position) {
	run := runKey{id: r.RunID, attempt: max(r.Attempt, 1)}
	key := rowKey{partitionKey: partitionKey{run, labelText(r.Labels)}, phase: r.Phase, form: intervalForm}
	s := span{at: at, count: 1}
	if r.Parent != "" {
		s.parent = run.record(r.Parent)
	}
	if r.Total != nil {
		key.form, s.state, s.end, s.count = totalForm, closed, *r.Total, *r.Count
	} else {
		s.start, s.clock = *r.Start, c.clocks.number(r.Clock)
	}
	if r.End != nil {
		s.state, s.end = closed, *r.End
	}
	if r.Wrapper {
		key.form = wrapperForm
	}
	if len(c.rows.values) == maxRows && !c.rows.has(key) {
		if !c.full {
			c.Problem("%s: over %d combinations of run, labels and phase; further ones are left out. Labels are for identifiers, not data", c.where(at), maxRows)
		}
		c.full = true
		return
	}
	s.row = c.rows.number(key)

	if commit := c.commits[run]; commit == "" {
		c.commits[run] = r.Commit
	} else if r.Commit != "" && r.Commit != commit {
		c.Problem("%s: conflict: one run has the commits %q and %q", c.where(at), commit, r.Commit)
	}

	id := run.record(r.ID)
	if i, seen := c.byID[id]; seen {
		c.merge(&c.spans[i], s)
		return
	}
	c.byID[id] = int32(len(c.spans))
	c.spans = append(c.spans, s)
}

func (c *Collector) merge(old *span, s span) {
	switch {
	case old.state == conflicting:
	case old.spanStart != s.spanStart || old.state == closed && s.state == closed && (old.end != s.end || old.count != s.count):
		c.Problem("%s: conflict: %s has the same id and differs; neither counts", c.where(s.at), c.where(old.at))
		old.state = conflicting
	case old.state == open:
		*old = s
	}
}

// labelText gives sorted name=value pairs, separated by spaces. That is unambiguous, since identifiers
// hold neither "=" nor a space.
func labelText(labels map[string]string) string {
	if len(labels) == 0 {
		return ""
	}
	pairs := slices.Sorted(maps.Keys(labels))
	for i, name := range pairs {
		pairs[i] += "=" + labels[name]
	}
	return strings.Join(pairs, " ")
}

func labelMap(text string) map[string]string {
	if text == "" {
		return nil
	}
	labels := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(pair, "=")
		labels[name] = value
	}
	return labels
}

// An interner gives each distinct value a small number.
type interner[T comparable] struct {
	numbers map[T]int32
	values  []T
}

func (t *interner[T]) has(v T) bool {
	_, ok := t.numbers[v]
	return ok
}

func (t *interner[T]) number(v T) int32 {
	n, ok := t.numbers[v]
	if !ok {
		if t.numbers == nil {
			t.numbers = map[T]int32{}
		}
		n = int32(len(t.values))
		t.numbers[v], t.values = n, append(t.values, v)
	}
	return n
}
