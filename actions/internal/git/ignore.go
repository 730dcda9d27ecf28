package git

import (
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
)

// Rules are the patterns of one ignore file.
type Rules []rule

type rule struct {
	glob     string
	suffix   string // for *.ext, by far the commonest glob
	literal  bool
	anchored bool // matches the path from the file's folder, not a name at any depth
	dirOnly  bool
	negated  bool
}

// ParseRules reads a file in the format of gitignore(5).
func ParseRules(text string) Rules {
	var rules Rules
	for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
		line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
		if bare := strings.TrimRight(line, " "); bare != line {
			escapes := len(bare) - len(strings.TrimRight(bare, `\`))
			line = line[:len(bare)+escapes%2]
		}
		if line == "" || line[0] == '#' {
			continue
		}
		var r rule
		line, r.negated = strings.CutPrefix(line, "!")
		line, r.dirOnly = strings.CutSuffix(line, "/")
		r.anchored = strings.Contains(line, "/")
		r.glob = strings.TrimPrefix(line, "/")
		const special = `*?[\`
		switch {
		case !strings.ContainsAny(r.glob, special):
			r.literal = true
		case !r.anchored && len(r.glob) > 1 && r.glob[0] == '*' && !strings.ContainsAny(r.glob[1:], special):
			r.suffix = r.glob[1:]
		default:
			r.glob = asDoublestar(r.glob)
			if !doublestar.ValidatePattern(r.glob) {
				continue
			}
		}
		rules = append(rules, r)
	}
	return rules
}

// Match says whether the rules ignore a path, given from their file's folder, and
// whether any of them speaks of it.
func (rules Rules) Match(path string, isDir bool) (ignored, decided bool) {
	name := path[strings.LastIndexByte(path, '/')+1:]
	for i := len(rules) - 1; i >= 0; i-- {
		r, subject := &rules[i], name
		if r.anchored {
			subject = path
		}
		if (isDir || !r.dirOnly) && r.matches(subject) {
			return !r.negated, true
		}
	}
	return false, false
}

func (r *rule) matches(subject string) bool {
	switch {
	case r.literal:
		return subject == r.glob
	case r.suffix != "":
		return strings.HasSuffix(subject, r.suffix)
	}
	return doublestar.MatchUnvalidated(r.glob, bytewise(subject))
}

// asDoublestar rewrites a glob of git's, which has named classes and no braces, takes
// a longer run of stars for two, and whose trailing /** does not match the folder itself.
func asDoublestar(glob string) string {
	for strings.Contains(glob, "***") {
		glob = strings.ReplaceAll(glob, "***", "**")
	}
	if strings.HasSuffix(glob, "/**") {
		glob += "/*"
	}
	return strings.NewReplacer(
		`\\`, `\\`, `\[`, `\[`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`, "[]", `[\]`, "[!]", `[!\]`, "[^]", `[^\]`,
		"[:alnum:]", "0-9A-Za-z", "[:alpha:]", "A-Za-z", "[:digit:]", "0-9", "[:lower:]", "a-z", "[:upper:]", "A-Z", "[:xdigit:]", "0-9A-Fa-f",
		"[:blank:]", " \t", "[:space:]", " \t\n\r", "[:cntrl:]", "\x01-\x1f\x7f", "[:graph:]", `\!-~`, "[:print:]", " -~", "[:punct:]", "\\!-/:-@[-`\\{-~",
	).Replace(bytewise(glob))
}

// bytewise makes a character of each byte, which is what ? and a class match in git.
func bytewise(text string) string {
	if utf8.RuneCountInString(text) == len(text) && utf8.ValidString(text) {
		return text
	}
	runes := make([]rune, len(text))
	for i := range runes {
		runes[i] = rune(text[i])
	}
	return string(runes)
}
