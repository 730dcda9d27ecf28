package parallel

import (
	"errors"
	"io/fs"
	"slices"
	"testing"
)

func TestEachCallsOnceForEach(t *testing.T) {
	for _, count := range []int{0, 1, share, share + 1, 1000} {
		calls := make([]int, count)
		if err := Each(count, func(i int) error { calls[i]++; return nil }); err != nil || slices.ContainsFunc(calls, func(n int) bool { return n != 1 }) {
			t.Errorf("of %d: %v, %v", count, calls, err)
		}
	}
}

func TestEachReturnsAnError(t *testing.T) {
	if err := Each(1000, func(i int) error { return map[int]error{700: fs.ErrExist}[i] }); !errors.Is(err, fs.ErrExist) {
		t.Errorf("got %v", err)
	}
}
