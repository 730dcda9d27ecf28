package workspace

import (
	"bytes"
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

// adviceOn helps with the undefined names for which Starlark's own nearest name is none, or wrong.
func adviceOn(message string) string {
	name, undefined := strings.CutPrefix(message, "undefined: ")
	if name, _, _ = strings.Cut(name, " "); !undefined {
		return ""
	}
	if constant, ok := map[string]string{"true": "True", "false": "False", "none": "None", "null": "None", "nil": "None"}[name]; ok {
		return "; write " + constant
	}
	entries, _ := shipped.ReadDir("star")
	for _, entry := range entries {
		if source, _ := readShipped(entry.Name()); bytes.Contains(source, []byte("\ndef "+name+"(")) {
			return fmt.Sprintf("; add load(%q, %q) above", shippedPrefix+entry.Name(), name)
		}
	}
	return ""
}

// Unknown returns the error for a name that is not among known. It suggests the nearest, or else says otherwise.
func Unknown(what, name string, known []string, otherwise string) error {
	if near := Nearest(name, known); near != "" {
		return fmt.Errorf("no %s %q; did you mean %q?", what, name, near)
	}
	return fmt.Errorf("no %s %q; %s", what, name, otherwise)
}
