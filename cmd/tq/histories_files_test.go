package main

import (
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/paths"
)

// A historyMade is what a run has put at a path.
type historyMade struct {
	content string
	output  bool // it is no source: a clone would lack it
}

// A historyRun is how one run ended.
type historyRun struct {
	statuses map[string]journal.Status
	// before and after are the checkout, and clone what steps could see of it.
	before, clone, after historyTree
	// changedSource says that for the run after this one the tree has changed, as when a formatter has run.
	changedSource bool
}

func (r *historyRun) passed(step *historyStep) bool {
	return step != nil && (r.statuses[step.name] == journal.Pass || r.statuses[step.name] == journal.Cached)
}

// guesses reports whether nothing tells what a step writes from what the user does. Only new, ignored files then count as its outputs.
func (h *history) guesses(step *historyStep) bool {
	return step != nil && step.auto && h.way == tqtest.Bare
}

// wroteDirectly reports whether a command in place had a source in its own hands.
func (h *history) wroteDirectly(r *historyRun, name string) bool {
	step := h.owner(name)
	return !h.way.Isolated && step != nil && r.clone[name] != "" && !h.made[name].output &&
		(r.statuses[step.name] == journal.Pass || r.statuses[step.name] == journal.Fail)
}

// checkFiles fails unless a run made the wanted changes, removed its older outputs, and touched nothing else.
func (h *history) checkFiles(r *historyRun, want historyTree) {
	all := maps.Clone(r.before)
	maps.Copy(all, r.after)
	maps.Copy(all, want)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		was, is, step := r.before[name], r.after[name], h.owner(name)
		wanted, changes := want[name]
		old := r.passed(step) && h.made[name].content == r.before.content(name) && r.clone[name] == ""
		switch {
		case h.inCache(name):
		case changes:
			if is != wanted && (wanted != "" || !r.after.holdsAny(name)) {
				h.T.Errorf("%s is %q, and in a fresh clone %q", name, is, wanted)
			}
		case is == was:
			if old && h.made[name].output && !r.after.holdsAny(name) {
				h.T.Errorf("%s is left over from an older run", name)
			}
		case is == "" && (old || slices.ContainsFunc(slices.Collect(paths.Upwards(path.Dir(name))), want.isFile)):
		case was == "" && r.after.isDir(name) && !h.way.Isolated && (h.holdsOutputs(name) || h.guesses(step)):
		case is == "" && r.before.isDir(name) && h.guesses(step): // the empty folder of an earlier failure
		case h.wroteDirectly(r, name) && !r.passed(step):
		default:
			h.T.Errorf("%s was %q and is %q, though no step that passed writes it", name, was, is)
		}
	}
}

// checkNothingLost fails if one of the user's files is neither where it was nor displaced.
func (h *history) checkNothingLost(r *historyRun) {
	for name := range r.before {
		content := r.before.content(name)
		if !r.before.isFile(name) || content == r.after.content(name) || content == h.made[name].content || h.inCache(name) || h.wroteDirectly(r, name) {
			continue
		}
		var displaced historyTree
		if _, err := os.Stat(h.Path(".tq/displaced")); err == nil {
			displaced = h.tree(h.Path(".tq/displaced"))
		}
		if !slices.ContainsFunc(slices.Collect(maps.Keys(displaced)), func(to string) bool {
			return strings.Contains(to, name) && displaced.content(to) == content
		}) {
			h.T.Errorf("%s held %q, which is neither there nor displaced", name, content[1:])
		}
	}
}

// noteMade keeps the books of what is tq's. wrote is what the run is known to have written, even with the same bytes.
func (h *history) noteMade(r *historyRun, wrote historyTree) {
	changes := r.before.changesTo(r.after)
	for name := range changes {
		step := h.owner(name)
		r.changedSource = r.changedSource || r.clone[name] != "" || h.tracked[name] || step == nil && (r.before.isFile(name) || h.widened)
	}
	r.changedSource = r.changedSource || slices.ContainsFunc(h.steps, func(s *historyStep) bool { return h.litters(r, s) })
	maps.Copy(changes, wrote)
	for name, entry := range changes {
		if step := h.owner(name); step != nil && entry != "" {
			known := !h.guesses(step) || step.ignored
			h.made[name] = historyMade{changes.content(name), known && (h.made[name].output || r.clone[name] == "")}
			r.changedSource = r.changedSource || !known && r.before[name] != entry
		}
	}
	for _, step := range h.steps {
		if step.auto && r.passed(step) {
			h.noteAutomatic(r, step, changes)
		}
	}
	for name, made := range h.made {
		if r.passed(h.owner(name)) && made.content != r.after.content(name) {
			r.changedSource = r.changedSource || r.clone[name] != ""
			delete(h.made, name)
		}
	}
}

// noteAutomatic applies the two rules by which automatic outputs are more, or less, than the files that appeared.
func (h *history) noteAutomatic(r *historyRun, step *historyStep, changes historyTree) {
	folder := step.claim
	if !strings.HasPrefix(folder, "mk") {
		folder = "gen/sub"
	}
	writesFolder := strings.Contains(step.script, folder)
	adopts := h.way.Observed && r.statuses[step.name] == journal.Pass && !h.tracksIn(folder)
	if !h.way.Isolated && step.ignored && writesFolder && (adopts || r.clone[folder] == "") {
		r.changedSource = r.changedSource || r.clone[folder] != ""
		h.built[folder] = true
		for name, entry := range r.after {
			if paths.Within(name, folder) && !h.tracked[name] && (changes[name] != "" || slices.Contains([]string{"f", "prog", "linked"}, path.Base(name))) && entry != "" {
				h.made[name] = historyMade{r.after.content(name), true}
			}
		}
	}
	// What a fixer adds is a source, unless git ignores it.
	fixes := r.clone.isFile("gen/made") || writesFolder && r.clone.isFile("gen/sub/f") || strings.Contains(step.script, "rm -rf gen/sub") && r.clone[folder] != ""
	for name := range changes {
		fixes = fixes || step.claims(name) && r.clone.isFile(name)
	}
	for name, made := range h.made {
		if fixes && !step.ignored && made.output && step.claims(name) {
			h.made[name], r.changedSource = historyMade{content: made.content}, true
		}
	}
}

func (h *history) tracksIn(folder string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(h.tracked)), func(name string) bool { return h.tracked[name] && paths.Within(name, folder) })
}

// litters reports whether a step has run in place and written what counts in a key, even if with the same bytes.
func (h *history) litters(r *historyRun, step *historyStep) bool {
	status := r.statuses[step.name]
	if h.way.Isolated || status != journal.Pass && status != journal.Fail {
		return false
	}
	// With no observer, keys have other steps' caches, and the empty folders that a failure leaves.
	// And git diff may refresh the index.
	return step.stamp != "" || strings.Contains(step.script, "git diff") || slices.ContainsFunc(slices.Collect(maps.Keys(r.clone)), step.claims) ||
		!h.way.Observed && (step.cache != "" || step.auto && status == journal.Fail)
}
