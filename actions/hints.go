package actions

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tq/tq/actions/internal/files"
)

// maxHints keeps a failure's report to what plausibly matters.
const maxHints = 3

// A hint is something that the sandbox kept from a step.
type hint struct {
	text    string
	subject string // if the log names it, the hint is the likely cause
}

// MissingNeeds names the steps whose outputs this one sought without needing them.
func (a *Action) MissingNeeds(trace *Trace) []string {
	var notes []string
	told := map[*Step]bool{a.step: true}
	for _, access := range trace.Accesses {
		path, inside := a.relative(access.Path)
		if !inside || access.Wrote || !access.depends() || a.step.AutoOutputs {
			continue
		}
		for _, sought := range soughtAt(path, &access) {
			if owner := a.owners().of(sought); owner != nil && !a.needs[owner] && !told[owner] {
				told[owner] = true
				notes = append(notes, fmt.Sprintf("it looked for %s, an output of %s: add needs = [%q]", sought, owner.Name, owner.Name))
			}
		}
	}
	return notes[:min(len(notes), maxHints)]
}

func soughtAt(path string, access *Access) []string {
	var paths []string
	for _, rest := range access.Beyond {
		paths = append(paths, filepath.Join(path, rest))
	}
	return append(paths, path)
}

// Hints says, for a step that failed, what it was kept from and what would allow it.
// log is the end of what it printed.
func (a *Action) Hints(trace *Trace, log string) []string {
	var hints []hint
	lacks, downloads := a.downloadHint(trace, log)
	for i := range slices.Backward(trace.Accesses) {
		if h := a.hintFor(trace, &trace.Accesses[i]); h.text != "" && !alongAny(trace.Accesses[i].Path, downloads) && !slices.Contains(hints, h) {
			hints = append(hints, h)
		}
	}
	named := slices.DeleteFunc(slices.Clone(hints), func(h hint) bool { return !strings.Contains(log, h.subject) })
	if len(named) > 0 {
		hints = named
	}
	texts := a.MissingNeeds(trace)
	if lacks != "" {
		texts = append(texts, lacks)
	}
	if len(trace.Refused) > 0 {
		texts = append(texts, fmt.Sprintf("it tried to reach %s: add network = True", trace.Refused[0]))
	}
	for _, h := range hints {
		if len(named) > 0 || len(texts) == 0 {
			texts = append(texts, h.text)
		}
	}
	texts = append(texts, a.variableHints(log)...)
	if len(texts) == 0 && trace.Isolated && a.keyedByInputs(a.before.Unobserved) {
		texts = append(texts, "it ran unobserved, so it saw only its inputs and what it needs")
	}
	if a.OnWorker() {
		texts = slices.Insert(texts, 0, "it ran on a worker, with that machine's programs: local = True keeps it here")
	}
	return texts[:min(len(texts), maxHints)]
}

func (a *Action) hintFor(trace *Trace, access *Access) hint {
	path, inside := a.relative(access.Path)
	if !inside {
		if !access.Denied {
			return hint{}
		}
		shown := access.Path
		if home := a.env["HOME"]; len(home) > 1 && within(shown, home) && shown != home {
			shown = "~" + shown[len(home):]
		}
		return hint{fmt.Sprintf("it may not write %s: add writable = [%q]", access.Path, shown), lastName(access.Path)}
	}
	if access.Exists || !trace.Isolated || within(path, stateFolder) {
		return hint{}
	}
	for _, sought := range soughtAt(path, access) {
		if sought != path && a.owners().of(sought) == a.step && !access.Wrote {
			return hint{fmt.Sprintf("a fresh clone has no folder %s for its output: start the command with mkdir -p", path), sought}
		}
		node, reached := a.tree.Reader().Find(a.top, sought)
		if !reached || access.Wrote || a.tree.Reader().Stat(node).Kind == files.Absent {
			continue
		}
		if owner := a.owners().of(sought); owner == a.step {
			return hint{fmt.Sprintf(`%s is hidden, as a step does not see its own outputs: to edit a file, say outputs = "auto"`, sought), lastName(sought)}
		} else if owner != nil {
			continue
		}
		if within(sought, ".git") {
			sought = ".git"
		}
		return hint{fmt.Sprintf("%s is hidden, as a fresh clone lacks it: add visible = [%q]", sought, a.asWritten(sought)), strings.TrimPrefix(lastName(sought), ".")}
	}
	return hint{}
}

// asWritten returns a workspace path as the step's arguments would name it.
func (a *Action) asWritten(path string) string {
	if a.step.Dir == "." {
		return path
	}
	if rest, ok := strings.CutPrefix(path, a.step.Dir+"/"); ok {
		return rest
	}
	return "//" + path
}

// variableHints names the user's variables that the log speaks of and the step did not get.
func (a *Action) variableHints(log string) []string {
	words := strings.FieldsFunc(log, func(r rune) bool { return r != '_' && (r < 'A' || r > 'Z') && (r < '0' || r > '9') })
	slices.Sort(words)
	var hints []string
	for _, name := range slices.Compact(words) {
		_, set := a.env[name]
		if _, given := a.before.Env[name]; set && !given && len(name) > 3 && name != "HOME" && name != "TMPDIR" {
			hints = append(hints, fmt.Sprintf("it did not get your variable %s: add pass_env = [%q], or secrets", name, name))
		}
	}
	return hints
}
