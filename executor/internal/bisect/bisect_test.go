package bisect

import (
	"fmt"
	"math/bits"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestNarrowFindsEveryPolluterInFewRuns(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		suspects := make([]string, rapid.IntRange(3, 1000).Draw(t, "files"))
		for i := range suspects {
			suspects[i] = fmt.Sprintf("%04d", i)
		}
		polluters := rapid.SliceOfNDistinct(rapid.SampledFrom(suspects), 1, 3, rapid.ID).Draw(t, "polluters")
		slices.Sort(polluters)
		runs := 0
		found, err := narrow(suspects, func(files []string) (bool, error) {
			runs++
			return !slices.ContainsFunc(polluters, func(file string) bool { return !slices.Contains(files, file) }), nil
		})
		if err != nil || !slices.Equal(found, polluters) || runs > len(polluters)*(bits.Len(uint(len(suspects)))+1) {
			t.Fatalf("found %v in %d runs: %v", found, runs, err)
		}
	})
}

func TestNarrowBlamesNoFileForAFlake(t *testing.T) {
	if found, err := narrow([]string{"a", "b", "c"}, func([]string) (bool, error) { return false, nil }); err == nil {
		t.Fatalf("blamed %v", found)
	}
}
