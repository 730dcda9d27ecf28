package outline

import (
	"slices"
	"strings"
	"testing"
)

const python = `import os
LIMIT = 3

@cached
def first(a, b=1):
    """Says what it does."""
    text = """
def not_a_function():
"""
    return (a +
b)

class Box:
    size = 2
    def open(self):
        # a remark
        return 4

@njit
def fast():
    return 5
`

const javaScript = `const limit = 3
function first (a) {
  if (a) {
    return 4
  }
  return 5
}
`

// changes lists what an edit touches: functions by name, and "*" for the declarations.
func changes(t *testing.T, name, source, old, new string) string {
	t.Helper()
	before, _ := Parse(name, []byte(source))
	after, _ := Parse(name, []byte(strings.ReplaceAll(source, old, new)))
	if !strings.Contains(source, old) || before.Indivisible {
		t.Fatalf("the sample lacks %q, or cannot be split", old)
	}
	var changed []string
	if after.Indivisible || before.Declarations != after.Declarations {
		changed = append(changed, "*")
	}
	for function, hash := range after.Hashes() {
		if before.Hashes()[function] != hash {
			changed = append(changed, function)
		}
	}
	slices.Sort(changed)
	return strings.Join(changed, ", ")
}

func TestAnEditOfPythonIsAttributed(t *testing.T) {
	for _, c := range [][3]string{
		{"LIMIT = 3", "LIMIT = 4", "*"},
		{"size = 2", "size = 3", "*"},
		{"b=1", "b=2", "*"},
		{"@cached", "@other", "*"},
		{"Says", "Tells", "*, first"},
		{"not_a_function", "other", "first"},
		{"\nb)", "\nc)", "first"},
		{"return 4", "return 6", "Box.open"},
		{"return 4", "yield 4", "*, Box.open"},
		{"return 5", "return 6", "*, fast"},
		{"return 4", "return (4", "*"},
		{"a remark", "another", ""},
		{"\n", "\r\n", ""},
		{"import os", "\ufeffimport os", ""},
	} {
		if got := changes(t, "a.py", python, c[0], c[1]); got != c[2] {
			t.Errorf("%q to %q: changed %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestAnEditOfJavaScriptIsAttributed(t *testing.T) {
	for _, c := range [][3]string{
		{"limit = 3", "limit = 4", "*"},
		{"return 5", "return 6", "function first (a)"},
		{"return 4", "return 6", "function first (a) > if (a)"},
		{"  return 5", "return 5", "*, function first (a)"},
	} {
		if got := changes(t, "a.js", javaScript, c[0], c[1]); got != c[2] {
			t.Errorf("%q to %q: changed %q, want %q", c[0], c[1], got, c[2])
		}
	}
}
