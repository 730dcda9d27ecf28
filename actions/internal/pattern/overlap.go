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
	for i := range min(len(a.Parts), len(b.Parts)) {
		x, y := a.Parts[i], b.Parts[i]
		if isDoubleStar(x) || isDoubleStar(y) {
			break
		}
		if !shareName(x, y) {
			return false
		}
	}
	return intersect(a.extent(), b.extent(), isDoubleStar, shareName)
}

// Contains reports whether p plainly covers all that q does. It may miss a case.
func (p Pattern) Contains(q Pattern) bool { return contains(p.Parts, q.Parts) }

func contains(p, q []Part) bool {
	resume, resumeQ := -1, q
	for i := 0; i < len(p); {
		switch {
		case isDoubleStar(p[i]):
			i++
			resume, resumeQ = i, q
		case len(q) == 0:
			return false
		case p[i].contains(q[0]):
			i, q = i+1, q[1:]
		case resume < 0:
			return false
		default:
			resumeQ = resumeQ[1:]
			i, q = resume, resumeQ
		}
	}
	return true
}

func (p Part) contains(q Part) bool {
	if q.Kind == Literal {
		return p.Match(q.Text)
	}
	// The match is of q's text, where * takes q's wildcards: *.map contains *.js.map.
	suffix := strings.HasPrefix(p.Text, "*") && p.Kind != Literal && !strings.ContainsAny(p.Text[1:], special)
	return p == q || suffix && !isDoubleStar(q) && p.Match(q.Text)
}

func isDoubleStar(p Part) bool { return p.Kind == DoubleStar }

// extent returns the parts that match all that p covers.
func (p Pattern) extent() []Part {
	if p.namesFiles() {
		return p.Parts
	}
	return append(slices.Clip(p.Parts), Part{Kind: DoubleStar})
}

func (p Pattern) namesFiles() bool {
	if p.literalParts() == len(p.Parts) {
		return false
	}
	name := p.Parts[len(p.Parts)-1].Text
	dot := strings.LastIndexByte(name, '.')
	// The dot of .cache or {dist,.next} starts a name, not an extension.
	return dot > 0 && dot < len(name)-1 && name[dot-1] != '{' && name[dot-1] != ',' && !strings.HasSuffix(name, "*")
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
