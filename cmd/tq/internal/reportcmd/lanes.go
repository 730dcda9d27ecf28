package reportcmd

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tq/tq/executor/journal"
)

// A lane is a row of a timeline.
type lane struct {
	name  string
	steps []*journal.Step
}

// lanesOf gives a lane for each job slot that was used, and further lanes for the steps that ran
// without a slot. It returns the cache hits separately.
func lanesOf(run *journal.Run) (lanes []lane, hits []*journal.Step) {
	slots := map[int][]*journal.Step{}
	var slotless []*journal.Step
	for _, step := range run.Steps {
		switch {
		case step.Status == journal.NotRun && (step.Attempts == 0 || step.End <= step.Start):
		case step.Status == journal.Cached:
			hits = append(hits, step)
		case step.Slot > 0:
			slots[step.Slot] = append(slots[step.Slot], step)
		default:
			slotless = append(slotless, step)
		}
	}
	for _, slot := range slices.Sorted(maps.Keys(slots)) {
		lanes = append(lanes, lane{fmt.Sprint("slot ", slot), slots[slot]})
	}
	return append(lanes, packLanes("no slot", slotless)...), hits
}

func packLanes(name string, steps []*journal.Step) (lanes []lane) {
	for i, row := range pack(steps, func(s *journal.Step) (time.Duration, time.Duration) { return s.Start, s.End }) {
		lanes = append(lanes, lane{fmt.Sprint(name, " ", i+1), row})
	}
	return lanes
}

// pack puts items into the fewest rows in which none overlap.
func pack[T any](items []T, span func(T) (start, end time.Duration)) (rows [][]T) {
	type edge struct {
		at     time.Duration
		starts int // 0 or 1, so that an end goes before a start at the same time
		item   int
	}
	var edges []edge
	for i, item := range items {
		start, end := span(item)
		edges = append(edges, edge{start, 1, i}, edge{max(end, start+1), 0, i})
	}
	slices.SortFunc(edges, func(a, b edge) int { return cmp.Or(cmp.Compare(a.at, b.at), a.starts-b.starts, a.item-b.item) })
	rowOf := make([]int, len(items))
	var free []int
	for _, e := range edges {
		if e.starts == 0 {
			free = append(free, rowOf[e.item])
			continue
		}
		if len(free) == 0 {
			free, rows = append(free, len(rows)), append(rows, nil)
		}
		rowOf[e.item], free = free[len(free)-1], free[:len(free)-1]
		rows[rowOf[e.item]] = append(rows[rowOf[e.item]], items[e.item])
	}
	return rows
}
