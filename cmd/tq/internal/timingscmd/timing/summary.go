package timing

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const maxLabelSets = 64

// A Summary is what a set of records and test reports add up to.
type Summary struct {
	Partial    bool        `json:"partial"`
	Problems   []string    `json:"problems"`
	Partitions []Partition `json:"partitions"`
	Tests      []Tests     `json:"tests,omitempty"` // for each report
	Builds     []*Build    `json:"builds,omitempty"`
	AllTests   *Tests      `json:"all_tests,omitempty"`
}

// A Partition is the records of one attempt at one run that have the same labels.
type Partition struct {
	RunID   string            `json:"run_id"`
	Attempt int               `json:"attempt"`
	Commit  string            `json:"commit,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
	Wall    []Wall            `json:"wall"` // nil where no wrapper ended
	Phases  []Phase           `json:"phases"`
}

// A Wall is how long one wrapped command took.
type Wall struct {
	Phase string        `json:"phase"`
	Time  time.Duration `json:"ns"`
}

// A Phase sums the records of one name and form. A nil figure is unavailable.
type Phase struct {
	Name        string         `json:"phase"`
	Count       int64          `json:"count"`
	Inclusive   *time.Duration `json:"inclusive_ns"`
	Exclusive   *time.Duration `json:"exclusive_ns"`
	Unions      []Union        `json:"unions"`
	Unavailable string         `json:"unavailable,omitempty"` // why a figure is nil
	LeftOut     int            `json:"left_out,omitempty"`    // open or conflicting records
	// Children with no interval on their parent's clock. They make Exclusive an upper bound.
	Unplaced int `json:"unplaced_children,omitempty"`
}

// A Union is the time during which a phase was under way on one clock.
type Union struct {
	Clock string        `json:"clock"`
	Time  time.Duration `json:"ns"`
}

// Summarize sums all that was read. Call it once.
func (c *Collector) Summarize(required []string) *Summary {
	rows := c.measure()
	c.require(required, rows)
	s := &Summary{Partitions: c.partitions(rows), Problems: append([]string{}, c.problems...)}
	s.Builds = c.builds
	for _, b := range s.Builds {
		b.sort()
	}
	s.Tests, s.AllTests = summarizeTests(c.tests)
	if c.unlisted > 0 {
		s.Problems = append(s.Problems, fmt.Sprintf("and %d more", c.unlisted))
	}
	s.Partial = len(s.Problems) > 0
	return s
}

func comparePartitions(a, b partitionKey) int {
	return cmp.Or(cmp.Compare(a.run.id, b.run.id), cmp.Compare(a.run.attempt, b.run.attempt), cmp.Compare(a.labels, b.labels))
}

func (c *Collector) partitions(rows []row) []Partition {
	keys := slices.SortedFunc(slices.Values(c.rows.values), func(a, b rowKey) int {
		return cmp.Or(comparePartitions(a.partitionKey, b.partitionKey), cmp.Compare(a.phase, b.phase), cmp.Compare(a.form, b.form))
	})
	partitions := []Partition{}
	for i, key := range keys {
		if i == 0 || key.partitionKey != keys[i-1].partitionKey {
			partitions = append(partitions, Partition{RunID: key.run.id, Attempt: key.run.attempt, Commit: c.commits[key.run], Labels: labelMap(key.labels)})
		}
		p, r := &partitions[len(partitions)-1], &rows[c.rows.numbers[key]]
		slices.Sort(r.walls)
		for _, wall := range r.walls {
			p.Wall = append(p.Wall, Wall{Phase: key.phase, Time: wall})
		}
		slices.SortFunc(r.unions, func(a, b Union) int { return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Clock, b.Clock)) })
		phase := Phase{Name: key.phase, Count: r.count, Unions: r.unions, LeftOut: r.left, Unplaced: r.unplaced}
		switch {
		case r.closed == 0:
			phase.Unavailable = "no sound final record"
		case key.form == totalForm:
			phase.Inclusive, phase.Unavailable = &r.inclusive, "a count and total have no interval"
		default:
			phase.Inclusive, phase.Exclusive = &r.inclusive, &r.exclusive
		}
		p.Phases = append(p.Phases, phase)
	}
	return partitions
}

// require reports each required phase that is missing from some run and set of labels. A record with
// further labels counts too, so a shard's phases also count for its whole run.
func (c *Collector) require(required []string, rows []row) {
	if len(required) == 0 {
		if len(c.files) > 0 || len(c.builds) == 0 { // a table of targets shows by itself whether it is whole
			c.Problem("no --require-phase was given, so nothing shows that the records are complete")
		}
		return
	}
	partitions, labelSets := map[partitionKey]bool{}, map[string][]string{}
	for _, key := range c.rows.values {
		partitions[key.partitionKey] = true
		names := slices.Sorted(maps.Keys(labelMap(key.labels)))
		labelSets[strings.Join(names, " ")] = names
	}
	if len(labelSets) > maxLabelSets {
		c.Problem("required phases were not checked: the records use over %d different sets of label names", maxLabelSets)
		return
	}
	ordered := slices.SortedFunc(maps.Keys(partitions), comparePartitions)
	for _, phase := range slices.Compact(slices.Sorted(slices.Values(required))) {
		found := map[partitionKey]bool{}
		for i, key := range c.rows.values {
			if key.phase != phase || rows[i].closed == 0 {
				continue
			}
			labels := labelMap(key.labels)
			for _, names := range labelSets {
				part := map[string]string{}
				for _, name := range names {
					part[name] = labels[name]
				}
				if p := (partitionKey{key.run, labelText(part)}); partitions[p] {
					found[p] = true
				}
			}
		}
		if len(ordered) == 0 {
			c.Problem("required phase %s is missing: there are no records; was TQ_TIMINGS=1 set?", phase)
		}
		for _, p := range ordered {
			if !found[p] {
				c.Problem("required phase %s is missing from %s", phase, describePartition(p.run.id, p.run.attempt, p.labels))
			}
		}
	}
}

func describePartition(runID string, attempt int, labels string) string {
	return strings.TrimSuffix(fmt.Sprintf("run %q, attempt %d, %s", runID, attempt, labels), ", ")
}
