package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/outcomes"
)

// A remark is a hint, note or other message about a step, apart from its verdict.
type remark struct{ kind, text string }

func remarksOn(step *journal.Step, up string) []remark {
	var remarks []remark
	add := func(kind string, texts ...string) {
		for _, text := range texts {
			remarks = append(remarks, remark{kind, text})
		}
	}
	if step.Tests != nil {
		add("test report", step.Tests.Problems...)
	}
	add("hint", step.Hints...)
	add("note", step.Notes...)
	if len(step.Displaced) > maxListed {
		add("displaced", Label(displayPath(up, step.Displaced[0]))+" and "+Count(len(step.Displaced)-1, "more file")+", which 'tq report --json' lists")
	} else {
		for _, path := range step.Displaced {
			add("displaced", Label(displayPath(up, path)))
		}
	}
	if step.Kept != "" {
		add("kept", Label(displayPath(up, step.Kept)))
	}
	return remarks
}

// Remarks gives a step's remarks as plain lines.
func Remarks(step *journal.Step) []string {
	var lines []string
	for _, r := range remarksOn(step, "") {
		lines = append(lines, r.kind+": "+Plain(r.text))
	}
	return lines
}

func displayPath(up, path string) string {
	if hostpath.IsAbs(path) {
		return path
	}
	return up + path
}

// groups collects names under keys, in the order in which the keys first came.
type groups[K comparable] struct {
	keys  []K
	names map[K][]string
}

func (g *groups[K]) add(key K, name string) {
	if g.names == nil {
		g.names = map[K][]string{}
	}
	if g.names[key] == nil {
		g.keys = append(g.keys, key)
	}
	g.names[key] = append(g.names[key], name)
}

// remarks prints the remarks on steps that get no failure block of their own, each text once.
func (c closingReport) remarks() {
	var all groups[remark]
	for _, step := range c.run.Steps {
		if failedOrFlaky(step) {
			continue
		}
		for _, r := range remarksOn(step, c.up) {
			all.add(r, step.Name)
		}
		for _, label := range step.Labels {
			all.add(remark{"label", label}, step.Name)
		}
	}
	counts := map[string]int{}
	for _, r := range all.keys {
		// Only "kept" is capped: a remark of another kind may be the only sign of a problem or a moved file.
		counts[r.kind]++
		if r.kind != "kept" || counts[r.kind] <= maxListed {
			c.out.paragraph(fmt.Sprintf("%s: %s:", r.kind, firstFew(all.names[r])), r.text)
		}
	}
	if more := counts["kept"] - maxListed; more > 0 {
		c.out.linef("kept: files of %s, beside the logs", Count(more, "more step"))
	}
}

// skips prints the reasons for which tests were skipped, the most frequent first.
func (c closingReport) skips() {
	var reasons groups[string]
	for _, step := range c.run.Steps {
		if step.Tests == nil {
			continue
		}
		for _, test := range step.Tests.Cases {
			if test.Outcome == journal.TestSkipped {
				reason := strings.Join(strings.Fields(Plain(test.Message)), " ")
				reasons.add(cmp.Or(reason, "no reason given"), outcomes.FullName(test))
			}
		}
	}
	slices.SortStableFunc(reasons.keys, func(a, b string) int { return len(reasons.names[b]) - len(reasons.names[a]) })
	for _, reason := range reasons.keys[:min(len(reasons.keys), maxListed)] {
		c.out.linef("skipped: %s: %s", firstFew(reasons.names[reason]), truncate(reason, 200))
	}
	if more := len(reasons.keys) - maxListed; more > 0 {
		c.out.linef("skipped: others for %s, which 'tq report --json' lists", Count(more, "more reason"))
	}
}

// otherVersions names the tools that alone kept steps from taking results.
func (c closingReport) otherVersions() {
	var steps groups[journal.ToolVersion]
	for _, step := range c.run.Steps {
		for _, version := range step.OtherVersions {
			steps.add(version, step.Name)
		}
	}
	for _, v := range steps.keys {
		c.out.linef("versions: %s missed a result only because %s is %s here; install %s to take those",
			Count(len(steps.names[v]), "step"), Label(v.Tool), Label(v.Here), Label(v.Result))
	}
}

// edits names the steps that changed sources without being allowed to.
func (c closingReport) edits() {
	steps := stepsWhere(c.run, func(step *journal.Step) bool { return len(step.Edited) > 0 })
	for _, step := range steps[:min(len(steps), maxListed)] {
		command := shellescape.QuoteCommand(slices.Concat([]string{"tq", "run", step.Name, "--write"}, step.Invocation))
		c.out.linef("edited: %s changed %s; if it should, say edits = True or use: %s", Label(step.Name), firstFew(step.Edited), Label(command))
	}
	if more := len(steps) - maxListed; more > 0 {
		c.out.linef("edited: so did %s", Count(more, "more step"))
	}
}
