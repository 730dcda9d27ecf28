package pattern

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
)

// Overlap reports whether some path could be covered by both patterns.
//
// A pattern with a wildcard whose last part has an extension is taken to name
// files, so **/*.go and **/*.css do not overlap by way of a folder a.go.
func Overlap(a, b Pattern) bool {
	for i := range min(a.literalParts(), b.literalParts()) {
		if a.Parts[i].Text != b.Parts[i].Text {
			return false
		}
	}
	return intersect(a.extent(), b.extent(), func(p Part) bool { return p.Kind == DoubleStar }, shareName)
}

// extent returns the parts that match all that p covers.
func (p Pattern) extent() []Part {
	if n := len(p.Parts); p.literalParts() < n && hasExtension(p.Parts[n-1].Text) {
		return p.Parts
	}
	return append(slices.Clip(p.Parts), Part{Kind: DoubleStar})
}

func hasExtension(name string) bool {
	dot := strings.LastIndexByte(name, '.')
	return dot > 0 && dot < len(name)-1 && !strings.HasSuffix(name, "*")
}

// intersect reports whether some sequence matches both a and b. A repeating
// element matches any run of items, and every other element one item.
func intersect[T any](a, b []T, repeats func(T) bool, share func(T, T) bool) bool {
	// row[j] says whether a[i:] and b[j:] intersect; next is the row for i+1.
	row, next := make([]bool, len(b)+1), make([]bool, len(b)+1)
	for i := len(a); i >= 0; i-- {
		for j := len(b); j >= 0; j-- {
			inA, inB := i < len(a), j < len(b)
			switch {
			case inA && repeats(a[i]) || inB && repeats(b[j]):
				row[j] = inA && next[j] || inB && row[j+1]
			case inA && inB:
				row[j] = next[j+1] && share(a[i], b[j])
			default:
				row[j] = !inA && !inB
			}
		}
		row, next = next, row
	}
	return next[0]
}

// shareName reports whether some name could match both parts.
func shareName(a, b Part) bool {
	switch {
	case a.Kind == Literal:
		return b.Match(a.Text)
	case b.Kind == Literal:
		return a.Match(b.Text)
	}
	as, _ := alternatives(a.Text, false)
	bs, _ := alternatives(b.Text, false)
	for _, x := range as {
		for _, y := range bs {
			if intersect(x, y, func(atom string) bool { return atom == "*" }, shareRune) {
				return true
			}
		}
	}
	return false
}

// Past this many choices, braces count as *, which errs towards an overlap.
const maxAlternatives = 64

// alternatives expands the braces of a valid glob. Each result is a list of
// atoms: *, or a glob for one character. Within braces it stops at the end of a
// choice, and returns what is left.
func alternatives(glob string, inBraces bool) (all [][]string, rest string) {
	all = [][]string{nil}
	for glob != "" && (!inBraces || glob[0] != ',' && glob[0] != '}') {
		var choices [][]string
		if glob[0] == '{' {
			for glob != "" && glob[0] != '}' {
				var more [][]string
				more, glob = alternatives(glob[1:], true)
				choices = append(choices, more...)
			}
			glob = strings.TrimPrefix(glob, "}")
			if len(all)*len(choices) > maxAlternatives {
				choices = [][]string{{"*"}}
			}
		} else {
			n := atomSize(glob)
			choices, glob = [][]string{{glob[:n]}}, glob[n:]
		}
		var longer [][]string
		for _, start := range all {
			for _, choice := range choices {
				longer = append(longer, slices.Concat(start, choice))
			}
		}
		all = longer
	}
	return all, glob
}

func atomSize(glob string) int {
	switch glob[0] {
	case '\\':
		_, n := utf8.DecodeRuneInString(glob[1:])
		return 1 + n
	case '[':
		for i := 1; i < len(glob); i++ {
			switch glob[i] {
			case '\\':
				i++
			case ']':
				return i + 1
			}
		}
	}
	_, n := utf8.DecodeRuneInString(glob)
	return n
}

// shareRune reports whether two atoms match a common character. If they do, one
// such lies at or beside a character that either spells out.
func shareRune(a, b string) bool {
	for _, r := range a + b {
		for _, near := range []rune{r, r - 1, r + 1} {
			if s := string(near); doublestar.MatchUnvalidated(a, s) && doublestar.MatchUnvalidated(b, s) {
				return true
			}
		}
	}
	return false
}
