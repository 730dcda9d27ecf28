package fsutil

import (
	"slices"
	"testing"
)

func TestCheckNames(t *testing.T) {
	if err := CheckNames(slices.Values([]string{"a.txt", ".git", "é b", "console"})); err != nil {
		t.Error(err)
	}
	for _, names := range [][]string{{"Makefile", "makefile"}, {`..\up`}, {"a:stream"}, {"what?"}, {"dot."}, {"NUL"}, {"com1"}, {".Git"}, {"git~1"}, {"a\n"}} {
		if CheckNames(slices.Values(names)) == nil {
			t.Errorf("%q passes", names)
		}
	}
}
