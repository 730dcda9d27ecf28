package outcomes

import (
	"cmp"
	"strings"
)

// tapYAML holds the top-level fields of a test point's diagnostics. A YAML
// parser would not do: node quotes its values as JavaScript does, and Vitest does not
// indent the later lines of a string.
type tapYAML struct {
	open   bool
	ended  bool
	quoted bool // in a string that goes on over several lines
	nested bool // in the fields of Vitest's error
	indent int
	fields map[string]*excerpt
	field  *excerpt // the one being read; nil if it is of no use
}

// consume reads a line if it belongs to the diagnostics of a point indented by pointIndent, and
// reports whether it did.
func (y *tapYAML) consume(indent int, text string, pointIndent int) bool {
	switch {
	case !y.open:
		if y.ended || text != "---" || indent <= pointIndent {
			return false
		}
		y.open, y.indent, y.fields = true, indent, map[string]*excerpt{}
	case y.quoted && (indent != y.indent || text != "..."):
		y.quoted = !endsQuote(text)
		if y.field != nil {
			y.field.add("\n" + strings.Repeat(" ", indent) + text)
		}
	case text == "" || indent > y.indent && !y.nested:
		if y.field != nil && indent+len(text) > 0 {
			y.field.add("\n" + strings.Repeat(" ", max(0, indent-y.indent-2)) + text)
		}
	case indent < y.indent || text == "...":
		y.open, y.ended, y.quoted = false, true, false
		return indent == y.indent
	default:
		key, value, _ := strings.Cut(text, ":")
		y.startField(indent, key, strings.TrimSpace(value))
	}
	return true
}

func (y *tapYAML) startField(indent int, key, value string) {
	y.field = nil
	y.quoted = strings.HasPrefix(value, `"`) && !endsQuote(value[1:])
	if indent == y.indent {
		y.nested = key == "error" && value == ""
	} else if key != "message" {
		return
	}
	switch key {
	case "duration_ms", "location", "at", "type", "failureType", "exitCode", "error", "message", "expected", "actual", "stack":
		if y.fields[key] == nil { // of several errors, the first is kept
			y.field = new(excerpt)
			y.field.add(value)
			y.fields[key] = y.field
		}
	}
}

func endsQuote(s string) bool { return strings.HasSuffix(s, `"`) && !strings.HasSuffix(s, `\"`) }

func yamlScalar(s string) string {
	switch first, rest, _ := strings.Cut(s, "\n"); {
	case first == "|" || first == "|-" || first == ">" || first == ">-":
		return rest
	case len(s) >= 2 && s[0] == s[len(s)-1] && strings.ContainsAny(s[:1], "'\"`"):
		quote, s := s[:1], s[1:len(s)-1]
		if strings.Contains(s, `\`) {
			return strings.NewReplacer(`\\`, `\`, `\`+quote, quote, `\x1B`, "\x1b").Replace(s)
		}
		return s
	}
	return s
}

func (y *tapYAML) get(key string) string {
	if f := y.fields[key]; f != nil {
		return strings.TrimSpace(yamlScalar(f.String()))
	}
	return ""
}

func (y *tapYAML) message() string {
	text := cmp.Or(y.get("error"), y.get("message"))
	if expected, actual := y.get("expected"), y.get("actual"); expected+actual != "" && !strings.Contains(text, "\n") {
		text += "\nexpected: " + expected + "\nactual: " + actual
	}
	for frame := range strings.Lines(y.get("stack")) {
		if !strings.Contains(frame, "node:") && !strings.Contains(frame, "(<anonymous>)") {
			text += "\n  " + strings.TrimSuffix(frame, "\n")
		}
	}
	return text
}
