package outcomes

import (
	"cmp"
	"strings"
)

// tapYAML holds the top-level fields of a test point's diagnostics. A YAML
// parser would not do: node quotes its values as JavaScript does.
type tapYAML struct {
	open   bool
	ended  bool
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
	case text == "" || indent > y.indent:
		if y.field != nil && indent+len(text) > 0 {
			y.field.add("\n" + strings.Repeat(" ", max(0, indent-y.indent-2)) + text)
		}
	case indent < y.indent || text == "...":
		y.open, y.ended = false, true
		return indent == y.indent
	default:
		key, value, _ := strings.Cut(text, ":")
		y.field = nil
		switch key {
		case "duration_ms", "location", "type", "failureType", "exitCode", "error", "message", "expected", "actual", "stack":
			y.field = new(excerpt)
			y.field.add(yamlScalar(strings.TrimSpace(value)))
			y.fields[key] = y.field
		}
	}
	return true
}

func yamlScalar(s string) string {
	switch {
	case s == "|" || s == "|-" || s == ">" || s == ">-":
		return ""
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
		return strings.TrimSpace(f.String())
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
