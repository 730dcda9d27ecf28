package git

import (
	"strings"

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
		for strings.HasSuffix(line, " ") && !strings.HasSuffix(line, `\ `) {
			line = line[:len(line)-1]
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
			// Git has no braces, and its trailing /** does not match the folder itself.
			r.glob = strings.NewReplacer(`\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`).Replace(r.glob)
			if strings.HasSuffix(r.glob, "/**") {
				r.glob += "/*"
			}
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
	return doublestar.MatchUnvalidated(r.glob, subject)
}
