package workspace

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known name that name is most likely a slip for, or "" if
// none is near.
func Nearest(name string, known []string) string {
	name = strings.ToLower(name)
	size := utf8.RuneCountInString(name)
	// Two swapped letters count as two edits.
	best, limit := "", min(max(2, size/3), size/2, 5)
	for _, candidate := range known {
		if gap := utf8.RuneCountInString(candidate) - size; gap > limit || -gap > limit {
			continue
		}
		d := levenshtein.ComputeDistance(name, strings.ToLower(candidate))
		if d < limit || d == limit && (best == "" || candidate < best) {
			best, limit = candidate, d
		}
	}
	return best
}

// unknown reports a name that is not among those known. The advice is for when none is near.
func unknown(what, name string, known []string, advice string) error {
	if near := Nearest(name, known); near != "" {
		advice = fmt.Sprintf("did you mean %q?", near)
	}
	return fmt.Errorf("unknown %s %q; %s", what, name, advice)
}
