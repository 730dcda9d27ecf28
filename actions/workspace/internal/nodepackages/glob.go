package nodepackages

import (
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	shell "mvdan.cc/sh/v3/pattern"
	"mvdan.cc/sh/v3/syntax"
)

const maxChoices = 1000

var errNegation = errors.New("tq matches !(...) only at the end of a name, after plain text")

// A glob is a pattern with no braces, split at its slashes.
type glob []part

// A part matches one name, or any number if its text is **.
type part struct {
	text string
	is   *regexp.Regexp // nil for a plain name and for **
	not  *regexp.Regexp // from !(...)
}

// parse returns a glob for each choice of the pattern's braces. They are relative to the root.
func parse(dir, text string) ([]glob, error) {
	if strings.HasPrefix(text, "/") || strings.ContainsAny(text, `\"`) || strings.Contains(text, "[[:") {
		return nil, errors.New("tq matches no absolute path, backslash, quotation mark or [:class:]")
	}
	word := &syntax.Word{Parts: []syntax.WordPart{&syntax.Lit{Value: text}}}
	syntax.SplitBraces(word)
	var globs []glob
	for choice, err := range expand.BracesSeq(nil, word) {
		if err != nil || len(globs) == maxChoices {
			return nil, errors.New("its braces give too many choices")
		}
		g, err := parseChoice(dir, choice.Lit())
		if err != nil {
			return nil, err
		}
		globs = append(globs, g)
	}
	return globs, nil
}

func parseChoice(dir, text string) (glob, error) {
	var g glob
	for _, name := range split(dir) {
		g = append(g, part{text: name})
	}
	for _, name := range split(path.Clean(text)) {
		if name == ".." {
			if len(g) == 0 {
				return nil, errors.New("it leads out of the folder of the WORKSPACE")
			}
			g = g[:len(g)-1]
			continue
		}
		p, err := parsePart(name)
		if err != nil {
			return nil, err
		}
		g = append(g, p)
	}
	return g, nil
}

func split(folder string) []string {
	if folder == "." {
		return nil
	}
	return strings.Split(folder, "/")
}

func parsePart(text string) (p part, err error) {
	p.text = text
	if text == "**" || !strings.ContainsAny(text, "*?[(|)") {
		return p, nil
	}
	if !balanced(text) {
		return p, errors.New("tq matches parentheses and | only in a group such as @(a|b), with no / inside")
	}
	prefix, group, negated := strings.Cut(text, "!(")
	if !negated {
		p.is, err = compile(text)
		return p, err
	}
	if strings.ContainsAny(prefix, "*?[(") || strings.Index(group, ")") != len(group)-1 {
		return p, errNegation
	}
	if p.is, err = compile(prefix + "*"); err == nil {
		p.not, err = compile(prefix + "@(" + group)
	}
	return p, err
}

// balanced reports whether every parenthesis and bar belongs to a closed extglob. The package managers
// disagree on any other.
func balanced(text string) bool {
	depth := 0
	for i := range len(text) {
		switch c := text[i]; {
		case c == '(' && i > 0 && strings.IndexByte("?*+@!", text[i-1]) >= 0:
			depth++
		case c == '(', (c == ')' || c == '|') && depth == 0:
			return false
		case c == ')':
			depth--
		}
	}
	return depth == 0
}

func compile(text string) (*regexp.Regexp, error) {
	expression, err := shell.Regexp(text, shell.EntireString|shell.ExtendedOperators)
	if err != nil {
		return nil, err
	}
	return regexp.Compile(expression)
}

// matchOptions holds what differs between the glob libraries of the package managers.
type matchOptions struct {
	hidden bool // wildcards match a leading dot
	// picomatch lets !(a) refuse every name that starts with a, unless the pattern ends there.
	picomatch bool
	// more is set where the package manager adds a file's name to the pattern.
	more bool
}

func (g glob) match(names []string, o matchOptions) bool {
	if len(g) == 0 {
		return len(names) == 0
	}
	if g[0].text == "**" {
		for i := 0; !g[1:].match(names[i:], o); i++ {
			if i == len(names) || !g[0].match(names[i], o, false) {
				return false
			}
		}
		return true
	}
	return len(names) > 0 && g[0].match(names[0], o, len(g) == 1 && !o.more) && g[1:].match(names[1:], o)
}

func (p part) match(name string, o matchOptions, last bool) bool {
	hidden := strings.HasPrefix(name, ".") && !o.hidden
	switch {
	case p.text == "**":
		return !hidden
	case p.is == nil:
		return p.text == name
	case hidden && !p.takesDot(o), !p.is.MatchString(name):
		return false
	case p.not == nil:
		return true
	case o.picomatch && !last:
		for i := range len(name) {
			if p.not.MatchString(name[:i]) {
				return false
			}
		}
	}
	return !p.not.MatchString(name)
}

// takesDot reports whether the part can match a name that starts with a dot.
func (p part) takesDot(o matchOptions) bool {
	group := len(p.text) > 1 && p.text[1] == '('
	if o.picomatch {
		return group || p.text[0] != '*' && p.text[0] != '?'
	}
	return p.text[0] == '.' || strings.HasPrefix(p.text, "[.]") || group && p.not == nil && (strings.Contains(p.text, "(.") || strings.Contains(p.text, "|."))
}

func matchAny(globs []glob, names []string, o matchOptions) bool {
	return slices.ContainsFunc(globs, func(g glob) bool { return g.match(names, o) })
}
