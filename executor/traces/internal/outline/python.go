package outline

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"sync"
)

// A statement is one of Python's logical lines.
type statement struct {
	indent      int
	text        string // from its indentation to its last line's end
	code        string // the same with strings emptied, and without comments
	first, last int
}

var pythonPatterns = sync.OnceValue(func() (p struct{ definition, docstring, yield *regexp.Regexp }) {
	p.definition = regexp.MustCompile(`^(?:async\s+)?(def|class)\s+([^\s(\[:]+)`)
	p.docstring = regexp.MustCompile(`^[\s(]*[rRuU]?""`)
	p.yield = regexp.MustCompile(`\byield\b`)
	return p
})

// parsePython takes the outermost functions. What can be known of one without calling it counts as a
// declaration: its signature, its docstring, whether it is a generator, and all of one that is compiled by a decorator.
func parsePython(_ string, source []byte) (*Outline, error) {
	statements, ok := splitStatements(string(bytes.TrimPrefix(source, []byte("\ufeff"))))
	if !ok {
		return &Outline{Indivisible: true}, nil
	}
	type class struct {
		name   string
		indent int
	}
	var classes []class
	var declarations []byte
	o, seen, patterns, decorated := &Outline{}, counter{}, pythonPatterns(), 0
	for i := 0; i < len(statements); i++ {
		s := statements[i]
		declarations = fmt.Appendf(declarations, "%q", s.text)
		for len(classes) > 0 && classes[len(classes)-1].indent >= s.indent {
			classes = classes[:len(classes)-1]
		}
		if strings.HasPrefix(s.code, "@") {
			decorated++
			continue
		}
		head, match := statements[i-decorated:i+1], patterns.definition.FindStringSubmatch(s.code)
		if decorated = 0; match == nil {
			continue
		}
		name := match[2]
		if len(classes) > 0 {
			name = classes[len(classes)-1].name + "." + name
		}
		if match[1] == "class" {
			classes = append(classes, class{name, s.indent})
			continue
		}
		var body []byte
		generator, start := false, i
		for ; i+1 < len(statements) && statements[i+1].indent > s.indent; i++ {
			line := statements[i+1]
			body, generator = fmt.Appendf(body, "%q", line.text), generator || patterns.yield.MatchString(line.code)
			if i == start && patterns.docstring.MatchString(line.code) || isCompiled(head) {
				declarations = fmt.Appendf(declarations, "%q", line.text)
			}
		}
		declarations = fmt.Append(declarations, generator)
		o.Functions = append(o.Functions, Function{Name: seen.unique(name), Hash: hash(body), First: head[0].first, Last: statements[i].last})
	}
	o.Declarations = hash(declarations)
	return o, nil
}

// isCompiled reports whether a function's decorators look like Numba's or TorchScript's, which never run its bytecode.
func isCompiled(head []statement) bool {
	for _, s := range head[:len(head)-1] {
		if strings.Contains(s.code, "jit") || strings.Contains(s.code, "vectorize") {
			return true
		}
	}
	return false
}

// splitStatements leaves out blank lines and lines of comment. It is false where brackets or quotes do not pair up.
func splitStatements(source string) (all []statement, ok bool) {
	source = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source) + "\n"
	var code strings.Builder
	start, depth, line, first := 0, 0, 1, 1
	for i := 0; i < len(source); i++ {
		switch c := source[i]; c {
		case '#':
			i += strings.IndexByte(source[i:], '\n') - 1
		case '"', '\'':
			end := endOfString(source, i)
			if end < 0 {
				return nil, false
			}
			code.WriteString(`""`)
			line, i = line+strings.Count(source[i:end], "\n"), end-1
		case '\\':
			line, i = line+1, i+1
		case '\n':
			if text := source[start:i]; depth == 0 {
				if words := strings.TrimSpace(code.String()); words != "" {
					all = append(all, statement{len(text) - len(strings.TrimLeft(text, " \t")), text, words, first, line})
				}
				code.Reset()
				start, first = i+1, line+1
			}
			line++
		case '\f':
			if depth == 0 && i == start && source[i+1] != '\n' {
				return nil, false // it resets the indentation
			}
		default:
			if strings.IndexByte("([{", c) >= 0 {
				depth++
			} else if strings.IndexByte(")]}", c) >= 0 {
				depth--
			}
			code.WriteByte(c)
		}
	}
	return all, start == len(source)
}

// endOfString returns the position after the literal that starts at a quote, or -1 if it never ends.
func endOfString(source string, at int) int {
	quote := source[at : at+1]
	if strings.HasPrefix(source[at:], strings.Repeat(quote, 3)) {
		quote = source[at : at+3]
	}
	for i := at + len(quote); i < len(source); i++ {
		switch {
		case source[i] == '\\':
			i++
		case strings.HasPrefix(source[i:], quote):
			return i + len(quote)
		case source[i] == '\n' && len(quote) == 1:
			return -1
		}
	}
	return -1
}
