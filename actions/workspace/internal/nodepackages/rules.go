package nodepackages

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A dialect is how one package manager reads its patterns.
type dialect int

const (
	npm dialect = iota
	pnpm
	yarnClassic // Yarn 1
	yarnModern
)

// rules are the parsed patterns of one manifest.
type rules struct {
	dialect          dialect
	include, exclude []glob
}

type parsed struct {
	text  string
	globs []glob
}

var (
	npmStart   = regexp.MustCompile(`^\.?/+`)
	braceRange = regexp.MustCompile(`\{[^{},]*\.\.[^{},]*\}`)
)

func parseRules(d dialect, dir string, patterns []string) (*rules, error) {
	var include, exclude []parsed
	for _, written := range patterns {
		text, negated, err := d.cutNegation(written)
		if negated && d == yarnClassic { // it has no exclusions, and such a pattern matches nothing
			continue
		}
		p := parsed{text: text}
		if err == nil {
			p.globs, err = parse(dir, text)
		}
		switch {
		case err != nil:
			return nil, fmt.Errorf("the pattern %q: %w; write it more plainly, or list its folders", written, err)
		case negated:
			exclude = append(exclude, p)
		default:
			include = append(include, p)
			if d == npm { // a later pattern cancels a whole exclusion that matches its text
				exclude = slices.DeleteFunc(exclude, func(e parsed) bool { return e.matchesText(dir, text) })
			}
		}
	}
	r := &rules{dialect: d}
	for _, p := range exclude {
		r.exclude = append(r.exclude, p.globs...)
	}
	for _, p := range include {
		if d != npm || !slices.ContainsFunc(exclude, func(e parsed) bool { return e.matchesText(dir, p.text) }) {
			r.include = append(r.include, p.globs...)
		}
	}
	return r, nil
}

// matchesText matches another pattern as if it were a path. A ** at the end then needs a name to match.
func (p parsed) matchesText(dir, text string) bool {
	names := append(split(dir), split(strings.TrimSuffix(text, "/"))...)
	return slices.ContainsFunc(p.globs, func(g glob) bool {
		if len(g) > 0 && g[len(g)-1].text == "**" && !strings.HasSuffix(text, "/") {
			return len(names) > 0 && g.match(names[:len(names)-1], matchOptions{}) && g.match(names, matchOptions{})
		}
		return g.match(names, matchOptions{})
	})
}

func (d dialect) cutNegation(written string) (text string, negated bool, err error) {
	if d == npm {
		text = strings.TrimLeft(written, "!")
		negated = (len(written)-len(text))%2 == 1
		return strings.ReplaceAll(npmStart.ReplaceAllString(text, ""), `\`, "/"), negated, nil
	}
	text = written
	if d == yarnClassic || !strings.HasPrefix(text, "!(") {
		text, negated = strings.CutPrefix(text, "!")
	}
	switch {
	case text == "":
		err = errors.New("it is empty, or lacks quotation marks")
	case negated && text[0] == '!':
		err = errors.New("tq matches no double negation")
	case d == pnpm && braceRange.MatchString(text):
		err = errors.New("the versions of pnpm disagree on a range in braces")
	}
	return text, negated, err
}

// takes reports whether the package manager would look for a manifest in the folder.
func (r *rules) takes(folder string) bool {
	names := split(folder)
	if slices.ContainsFunc(names, r.dialect.skips) {
		return false
	}
	o := matchOptions{picomatch: r.dialect == pnpm || r.dialect == yarnModern, more: r.dialect == pnpm}
	if !matchAny(r.include, names, o) {
		return false
	}
	if r.dialect == yarnModern { // an excluded folder is not entered
		for i := 1; i < len(names); i++ {
			if matchAny(r.exclude, names[:i], o) {
				return false
			}
		}
	}
	o.hidden = r.dialect != pnpm
	return !matchAny(r.exclude, names, o)
}

func (d dialect) skips(name string) bool {
	return name == "node_modules" || name == ".git" || d == pnpm && name == "bower_components" || d == yarnModern && name == ".yarn"
}
