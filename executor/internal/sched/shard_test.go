package sched

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestShardsCoverEveryNameOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[a-f]{1,2}`)
		names := rapid.SliceOf(name).Draw(t, "names")
		times := rapid.MapOf(name, rapid.Make[time.Duration]()).Draw(t, "times")
		total := rapid.IntRange(1, 9).Draw(t, "total")
		var all []string
		for index := 1; index <= total; index++ {
			all = append(all, Shard(rapid.Permutation(names).Draw(t, "order"), index, total, times)...)
		}
		slices.Sort(all)
		if want := slices.Compact(slices.Sorted(slices.Values(names))); !slices.Equal(all, want) {
			t.Fatalf("shards hold %v, want %v", all, want)
		}
	})
}

func TestShard(t *testing.T) {
	const s = time.Second
	for _, c := range []struct {
		index, total int
		times        map[string]time.Duration
		want         string
	}{
		{1, 2, nil, "a c e"},
		{2, 2, nil, "b d"},
		{1, 2, map[string]time.Duration{"a": s, "b": 9 * s, "c": 4 * s, "d": 3 * s}, "b e"},
		{2, 2, map[string]time.Duration{"a": s, "b": 9 * s, "c": 4 * s, "d": 3 * s}, "a c d"},
		{2, 2, map[string]time.Duration{"a": 0, "b": 0, "c": 0, "d": 0, "e": 0}, "b d"},
		{2, math.MaxInt, map[string]time.Duration{"e": s}, "a"},
		{3, 2, nil, ""},
	} {
		got := strings.Join(Shard([]string{"e", "d", "c", "b", "a"}, c.index, c.total, c.times), " ")
		if got != c.want {
			t.Errorf("shard %d/%d by %v = %q, want %q", c.index, c.total, c.times, got, c.want)
		}
	}
}
