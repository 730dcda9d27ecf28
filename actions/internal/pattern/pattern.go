// Package pattern parses and matches root-relative path patterns in
// doublestar's syntax, a part of the path at a time.
//
// It never touches the file system. Paths are clean, use "/", and the root is
// ".". A pattern takes in all that lies below a folder that it matches.
package pattern

import (
	"errors"
	"fmt"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A Kind says how a Part matches.
type Kind uint8

// The kinds of part.
const (
	Literal    Kind = iota // one name
	Star                   // * alone: any name
	DoubleStar             // ** alone: any number of names, or none
	Glob                   // anything else
)

// A Part is what stands between two slashes. A Literal's Text is unescaped.
type Part struct {
	Kind Kind
	Text string
}

// A Pattern is a parsed pattern. Its methods pay no heed to Exclude.
type Pattern struct {
	Text    string // as given, with any "!"
	Exclude bool
	Parts   []Part // empty for the root
}

const special = `*?[]{}\`

// Parse parses a clean, root-relative pattern, which may start with "!".
func Parse(text string) (Pattern, error) {
	body, exclude := strings.CutPrefix(text, "!")
	p := Pattern{Text: text, Exclude: exclude}
	if body == "." {
		return p, nil
	}
	p.Parts = make([]Part, 0, strings.Count(body, "/")+1)
	for name := range strings.SplitSeq(body, "/") {
		part, err := parsePart(name)
		if err != nil {
			if errors.Is(err, errSyntax) && doublestar.ValidatePattern(body) {
				err = errors.New(`braces and brackets cannot hold a "/"; write a pattern for each choice`)
			}
			return Pattern{}, fmt.Errorf("bad pattern %q: %w", text, err)
		}
		p.Parts = append(p.Parts, part)
	}
	return p, nil
}

var errSyntax = errors.New(`a bracket, brace or backslash lacks its other half; put \ before one that is part of a name`)

func parsePart(text string) (Part, error) {
	switch text {
	case "*":
		return Part{Star, text}, nil
	case "**":
		return Part{DoubleStar, text}, nil
	}
	if strings.ContainsAny(text, special) {
		if !doublestar.ValidatePattern(text) {
			return Part{}, errSyntax
		}
		name, ok := unescape(text)
		if !ok {
			return Part{Glob, text}, nil
		}
		text = name
	}
	if text == "" || text == "." || text == ".." {
		return Part{}, errors.New("it is not a clean path within the workspace")
	}
	return Part{Literal, text}, nil
}

// unescape returns the one name that a valid part matches, unless it has a wildcard.
func unescape(text string) (string, bool) {
	name := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '*', '?', '[', '{':
			return "", false
		case '\\':
			i++
		}
		name = append(name, text[i])
	}
	return string(name), true
}

// Escape returns the pattern that matches path alone.
func Escape(path string) string {
	if !strings.ContainsAny(path, special) && !strings.HasPrefix(path, "!") {
		return path
	}
	var b strings.Builder
	for i := range len(path) {
		if strings.IndexByte(special, path[i]) >= 0 || i == 0 && path[i] == '!' {
			b.WriteByte('\\')
		}
		b.WriteByte(path[i])
	}
	return b.String()
}

// Match reports whether the part matches one name.
func (p Part) Match(name string) bool {
	switch p.Kind {
	case Literal:
		return p.Text == name
	case Glob:
		if suffix, ok := strings.CutPrefix(p.Text, "*"); ok && !strings.ContainsAny(suffix, special) {
			return strings.HasSuffix(name, suffix)
		}
		return doublestar.MatchUnvalidated(p.Text, name)
	}
	return true
}

// Literal returns the path that a pattern with no wildcard names.
func (p Pattern) Literal() (path string, ok bool) {
	if p.literalParts() < len(p.Parts) {
		return "", false
	}
	return p.Prefix(), true
}

// Prefix returns the leading literal parts as a path, or "." if there are none.
func (p Pattern) Prefix() string {
	parts := p.Parts[:p.literalParts()]
	if len(parts) == 0 {
		return "."
	}
	if body := strings.TrimPrefix(p.Text, "!"); body != "" && !strings.Contains(body, `\`) {
		size := len(parts) - 1
		for _, part := range parts {
			size += len(part.Text)
		}
		return body[:size]
	}
	names := make([]string, len(parts))
	for i, part := range parts {
		names[i] = part.Text
	}
	return strings.Join(names, "/")
}

func (p Pattern) literalParts() int {
	for i, part := range p.Parts {
		if part.Kind != Literal {
			return i
		}
	}
	return len(p.Parts)
}

// Covers reports whether the pattern matches path or a folder above it.
func (p Pattern) Covers(path string) bool {
	if path == "." {
		path = ""
	}
	// Only the latest ** need ever take another name, so this is at worst quadratic.
	resume, resumePath := -1, ""
	for i := 0; i < len(p.Parts); {
		if p.Parts[i].Kind == DoubleStar {
			i++
			resume, resumePath = i, path
			continue
		}
		if path == "" {
			return false
		}
		name, rest, _ := strings.Cut(path, "/")
		switch {
		case p.Parts[i].Match(name):
			i, path = i+1, rest
		case resume < 0:
			return false
		default:
			_, resumePath, _ = strings.Cut(resumePath, "/")
			i, path = resume, resumePath
		}
	}
	return true
}

// Reaches reports whether the pattern could cover something below dir, as it
// does when it covers dir itself.
func (p Pattern) Reaches(dir string) bool {
	if dir == "." {
		return true
	}
	for _, part := range p.Parts {
		if part.Kind == DoubleStar || dir == "" {
			return true
		}
		var name string
		name, dir, _ = strings.Cut(dir, "/")
		if !part.Match(name) {
			return false
		}
	}
	return true
}
