package initcmd

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A generator builds the text of a WORKSPACE.
type generator struct {
	project      *project
	loads, lines []string
	notes        []string // what the user should know, and what was left out
	names        []string // of steps and groups
}

// generate returns the text of a WORKSPACE for p.
func generate(p *project, name string) (text string, notes []string, err error) {
	g := &generator{project: p}
	// Node is first because its steps must have the names of their scripts.
	if p.has("package.json") {
		if err := g.addNode(); err != nil {
			return "", nil, err
		}
	}
	if p.has("go.mod") {
		g.addGo()
	}
	if p.has("Cargo.toml") {
		g.addRust()
	}
	if p.has("pyproject.toml") {
		g.addPython()
	}
	if len(g.names) == 0 && p.has("CMakeLists.txt") {
		g.addCMake()
	}
	if len(g.names) == 0 {
		g.addMake()
	}
	if p.err != nil {
		return "", nil, p.err
	}
	if len(g.names) == 0 {
		return "", nil, errors.New("found nothing to run here: no go.mod, Cargo.toml, pyproject.toml, CMakeLists.txt, Makefile, or package.json with a build or test script.\n" +
			"Start in the project's root, or write a file " + name + ` with one line: step("test", cmd = "your test command")`)
	}
	head := "# `tq run` runs these steps, and skips each that has passed on the same inputs.\n" +
		"# Inputs need no listing: tq watches what a step reads.\n"
	if len(g.loads) > 0 {
		head += "\n" + strings.Join(g.loads, "\n") + "\n"
	}
	if branch := p.defaultBranch(); branch != "" && branch != "main" && branch != "master" {
		head += "\n" + call("workspace", "default_branch = "+quote(branch)) + "\n"
	}
	text = head + strings.Join(g.lines, "\n") + "\n"
	if _, err := p.load(name, text); err != nil {
		return "", nil, fmt.Errorf("wrote nothing, as the %s for this project would not load: %w\nMend this draft and save it:\n\n%s", name, err, text)
	}
	return text, g.notes, nil
}

// name reserves a name for a step. If the name is taken, it puts the language in front.
func (g *generator) name(language, name string) string {
	for slices.Contains(g.names, name) {
		name = language + "-" + name
	}
	g.names = append(g.names, name)
	return name
}

func (g *generator) loadFrom(file string, names ...string) {
	g.loads = append(g.loads, "load("+strings.Join(quoteAll(append([]string{"@tq//" + file}, names...)), ", ")+")")
}

// paragraph adds a blank line and a comment.
func (g *generator) paragraph(comment string) {
	g.lines = append(g.lines, "", "# "+strings.ReplaceAll(comment, "\n", "\n# "))
}

func (g *generator) add(function string, args ...string) {
	g.lines = append(g.lines, call(function, args...))
}

func (g *generator) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(g.notes, note) {
		g.notes = append(g.notes, note)
	}
}

// call formats a Starlark call, leaving out empty arguments.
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
