package timing

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"
)

const noParent = -1

// A segment is an interval in a group whose union is to be measured.
type segment struct {
	group      [2]int32
	start, end int64
}

// unions yields each group in order, with the length of the union of its segments.
func unions(segments []segment) iter.Seq2[[2]int32, time.Duration] {
	slices.SortFunc(segments, func(a, b segment) int {
		return cmp.Or(cmp.Compare(a.group[0], b.group[0]), cmp.Compare(a.group[1], b.group[1]), cmp.Compare(a.start, b.start))
	})
	return func(yield func([2]int32, time.Duration) bool) {
		for i := 0; i < len(segments); {
			group, reached, length := segments[i].group, segments[i].start, int64(0)
			for ; i < len(segments) && segments[i].group == group; i++ {
				if p := segments[i]; p.end > reached {
					length += p.end - max(p.start, reached)
					reached = p.end
				}
			}
			if !yield(group, time.Duration(length)) {
				return
			}
		}
	}
}

// A row is the sums for one rowKey.
type row struct {
	count     int64
	closed    int
	left      int // records that are open or conflicting
	unplaced  int
	inclusive time.Duration
	exclusive time.Duration
	unions    []Union
	walls     []time.Duration
}

func (c *Collector) measure() []row {
	parents := c.parents()
	rows := make([]row, len(c.rows.values))
	for i := range c.spans {
		s := &c.spans[i]
		r, length := &rows[s.row], time.Duration(s.end-s.start)
		switch {
		case s.state == open:
			c.Problem("%s: phase %s is open: it started and has no final record", c.where(s.at), c.rows.values[s.row].phase)
		case s.state == closed && (length > math.MaxInt64-r.inclusive || s.count > math.MaxInt64-r.count):
			c.Problem("%s: invalid duration: the sum for phase %s overflows", c.where(s.at), c.rows.values[s.row].phase)
			s.state = conflicting
		}
		if s.state != closed {
			r.left++
			continue
		}
		r.closed++
		r.count += s.count
		r.inclusive += length
		r.exclusive += length
		if c.form(s) == wrapperForm {
			r.walls = append(r.walls, length)
		}
	}

	segments := make([]segment, 0, len(c.spans))
	for i := range c.spans {
		if parents[i] == noParent {
			continue
		}
		child, parent := &c.spans[i], &c.spans[parents[i]]
		start, end := max(child.start, parent.start), min(child.end, parent.end)
		switch {
		case !c.isInterval(parent):
		case !c.isInterval(child) || child.clock != parent.clock:
			rows[parent.row].unplaced++
		case start < end:
			segments = append(segments, segment{[2]int32{parents[i]}, start, end})
		}
	}
	for parent, covered := range unions(segments) {
		rows[c.spans[parent[0]].row].exclusive -= covered
	}

	segments = segments[:0]
	for i := range c.spans {
		if s := &c.spans[i]; c.isInterval(s) {
			segments = append(segments, segment{[2]int32{s.row, s.clock}, s.start, s.end})
		}
	}
	for group, covered := range unions(segments) {
		r := &rows[group[0]]
		r.unions = append(r.unions, Union{Clock: c.clocks.values[group[1]], Time: covered})
	}
	return rows
}

func (c *Collector) form(s *span) form { return c.rows.values[s.row].form }

func (c *Collector) isInterval(s *span) bool { return s.state == closed && c.form(s) != totalForm }

// parents returns the index of each span's parent. It marks the spans in a cycle as conflicting.
func (c *Collector) parents() []int32 {
	parents := make([]int32, len(c.spans))
	for i, s := range c.spans {
		parents[i] = noParent
		if p, ok := c.byID[s.parent]; ok {
			parents[i] = p
		} else if s.parent != (recordID{}) {
			c.Problem("%s: the parent of phase %s has no record", c.where(s.at), c.rows.values[s.row].phase)
		}
	}
	walk := make([]int32, len(c.spans)) // which walk first reached each span, from 1
	for first := range int32(len(c.spans)) {
		i := first
		for ; i != noParent && walk[i] == 0; i = parents[i] {
			walk[i] = first + 1
		}
		if i == noParent || walk[i] != first+1 {
			continue
		}
		c.Problem("%s: conflict: the record is its own ancestor", c.where(c.spans[i].at))
		for parents[i] != noParent {
			c.spans[i].state = conflicting
			i, parents[i] = parents[i], noParent
		}
	}
	return parents
}
