package report

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"unicode"
)

// Graph draws the named steps and what they need, as "text", "dot" or "mermaid".
// An arrow points from a step to the one that needs it.
func Graph(w io.Writer, format string, names []string, needs func(string) []string) error {
	b := bufio.NewWriter(w)
	switch format {
	case "text":
		for _, name := range names {
			fmt.Fprintln(b, Label(joinNonEmpty(" <- ", name, strings.Join(needs(name), ", "))))
		}
	case "dot":
		fmt.Fprint(b, "digraph tq {\n  rankdir=LR;\n  node [shape=box];\n")
		drawGraph(b, names, needs, "  n%d [label=\"%s\"];\n", "  n%d -> n%d;\n", strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;").Replace)
		fmt.Fprintln(b, "}")
	case "mermaid":
		fmt.Fprintln(b, "flowchart LR")
		drawGraph(b, names, needs, "  n%d[\"%s\"]\n", "  n%d --> n%d\n", escapeMermaid)
	default:
		return fmt.Errorf("no graph format %q; use text, dot or mermaid", format)
	}
	return b.Flush()
}

// drawGraph uses numbers as the nodes' ids, so that a step's name needs escaping only as a label.
func drawGraph(w io.Writer, names []string, needs func(string) []string, node, edge string, escape func(string) string) {
	ids := make(map[string]int, len(names))
	id := func(name string) int {
		if _, drawn := ids[name]; !drawn {
			ids[name] = len(ids)
			fmt.Fprintf(w, node, ids[name], escape(Label(name)))
		}
		return ids[name]
	}
	for _, name := range names {
		id(name)
	}
	for _, name := range names {
		for _, need := range needs(name) {
			fmt.Fprintf(w, edge, id(need), id(name))
		}
	}
}

// escapeMermaid writes as an entity all that Mermaid could read as Markdown or HTML.
func escapeMermaid(name string) string {
	var b strings.Builder
	for i, r := range name {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '/' || r == '-' && i > 0 {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, "#%d;", r)
		}
	}
	return b.String()
}
