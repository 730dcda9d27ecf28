package sched

import (
	"cmp"
	"slices"
	"time"
)

// Shard returns, sorted, the names that fall to shard index (from 1) of total.
// Names with a time go longest first to the lightest shard, and the rest
// round-robin. The order of names does not matter, so machines that share the
// names and times agree, and each name is in exactly one shard.
func Shard(names []string, index, total int, times map[string]time.Duration) []string {
	if index < 1 || index > total {
		return nil
	}
	var timed, untimed, mine []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if _, ok := times[name]; ok {
			timed = append(timed, name)
		} else {
			untimed = append(untimed, name)
		}
	}

	loads := make([]time.Duration, min(total, len(timed)))
	lightest := &heap{before: func(a, b int) bool { return cmp.Or(cmp.Compare(loads[a], loads[b]), a-b) < 0 }}
	for shard := range loads {
		lightest.push(shard)
	}
	slices.SortStableFunc(timed, func(a, b string) int { return cmp.Compare(times[b], times[a]) })
	for _, name := range timed {
		shard := lightest.pop()
		loads[shard] += max(times[name], time.Millisecond) // or else all steps timed at 0 would go to one shard
		lightest.push(shard)
		if shard == index-1 {
			mine = append(mine, name)
		}
	}

	for i, name := range untimed {
		if (len(timed)+i)%total == index-1 {
			mine = append(mine, name)
		}
	}
	slices.Sort(mine)
	return mine
}
