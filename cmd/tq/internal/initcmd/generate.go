package initcmd

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A draft is a WORKSPACE being written.
type draft struct {
	*project
	loads, lines []string
	notes        []string // what the user should know, and what was left out
	names        []string // of steps and groups
}

// compose returns the text of a WORKSPACE for p.
func compose(p *project, name string) (text string, notes []string, err error) {
	d := &draft{project: p}
	// Node is first because its steps must have the names of their scripts.
	if p.has("package.json") {
		if err := d.addNode(); err != nil {
			return "", nil, err
		}
	}
	if p.has("go.mod") {
		d.addGo()
	}
	if p.has("Cargo.toml") {
		d.addRust()
	}
	if p.has("pyproject.toml") {
		d.addPython()
	}
	if len(d.names) == 0 {
		d.addMake()
	}
	if p.err != nil {
		return "", nil, p.err
	}
	if len(d.names) == 0 {
		return "", nil, errors.New("found nothing to run here: no go.mod, Cargo.toml, pyproject.toml, Makefile, or package.json with a build or test script.\n" +
			"Start in the project's root, or write a file " + name + ` with one line: step("test", cmd = "your test command")`)
	}
	head := "# `tq run` runs these steps, and skips each that has passed on the same inputs.\n" +
		"# Inputs need no listing: tq watches what a step reads.\n"
	if len(d.loads) > 0 {
		head += "\n" + strings.Join(d.loads, "\n") + "\n"
	}
	if branch := p.defaultBranch(); branch != "" && branch != "main" && branch != "master" {
		head += "\n" + call("workspace", "default_branch = "+quote(branch)) + "\n"
	}
	text = head + strings.Join(d.lines, "\n") + "\n"
	if _, err := p.load(name, text); err != nil {
		return "", nil, fmt.Errorf("wrote nothing, as the %s for this project would not load: %w\nMend this draft and save it:\n\n%s", name, err, text)
	}
	return text, d.notes, nil
}

// name reserves a name for a step, with its language in front if it is taken.
func (d *draft) name(language, name string) string {
	for slices.Contains(d.names, name) {
		name = language + "-" + name
	}
	d.names = append(d.names, name)
	return name
}

func (d *draft) loadFrom(file string, names ...string) {
	d.loads = append(d.loads, "load("+strings.Join(quoteAll(append([]string{"@tq//" + file}, names...)), ", ")+")")
}

// paragraph starts a new one, under a comment.
func (d *draft) paragraph(comment string) {
	d.lines = append(d.lines, "", "# "+strings.ReplaceAll(comment, "\n", "\n# "))
}

func (d *draft) add(function string, args ...string) {
	d.lines = append(d.lines, call(function, args...))
}

func (d *draft) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(d.notes, note) {
		d.notes = append(d.notes, note)
	}
}

// call writes a call, without its empty arguments.
func call(function string, args ...string) string {
	args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "" })
	if line := function + "(" + strings.Join(args, ", ") + ")"; len(line) <= 100 {
		return line
	}
	return function + "(\n    " + strings.Join(args, ",\n    ") + ",\n)"
}

// listArg writes name = [items], or nothing if there are none.
func listArg(name string, items ...string) string {
	if len(items) == 0 {
		return ""
	}
	return name + " = [" + strings.Join(quoteAll(items), ", ") + "]"
}

// quote writes a Starlark string, whose escapes are Go's.
func quote(text string) string { return strconv.Quote(text) }

func quoteAll(items []string) []string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = quote(item)
	}
	return quoted
}
