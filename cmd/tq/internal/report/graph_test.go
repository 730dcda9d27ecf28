package report

import (
	"fmt"
	"strings"
	"testing"
)

func TestGraph(t *testing.T) {
	needs := map[string][]string{`e2e "<&\`: {"app", "unit/go-x"}}
	for format, want := range map[string]string{
		"text": "app\ne2e \"<&\\ <- app, unit/go-x\n",
		"dot": `digraph tq {
  rankdir=LR;
  node [shape=box];
  n0 [label="app"];
  n1 [label="e2e \"<&amp;\\"];
  n0 -> n1;
  n2 [label="unit/go-x"];
  n2 -> n1;
}
`,
		"mermaid": `flowchart LR
  n0["app"]
  n1["e2e#32;#34;#60;#38;#92;"]
  n0 --> n1
  n2["unit/go-x"]
  n2 --> n1
`,
	} {
		var out strings.Builder
		must(t, Graph(&out, format, []string{"app", `e2e "<&\`}, func(name string) []string { return needs[name] }))
		same(t, out.String(), want)
	}
	holds(t, fmt.Sprint(Graph(nil, "svg", nil, nil)), "use text, dot or mermaid")
}
