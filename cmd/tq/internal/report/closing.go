package report

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/hostpath"
)

// Limits on what the closing report lists. It only counts the rest, which the run's record has in full.
const (
	maxSlowest = 5
	maxListed  = 10 // of any kind of line
	maxQuoted  = 20 // failed steps whose tests or log are quoted
)

// Text gives the closing report of a run, with its warnings, as plain text.
func Text(run *journal.Run, root string) []byte {
	var p printer
	closingReport{out: &p, run: run, root: root}.print(run.Warnings)
	return p.buf.Bytes()
}

// Replay prints the heading and closing report of a past run.
func Replay(o Options, run *journal.Run) error {
	p := printerFor(o.Out, o.getenv)
	p.heading(run)
	closingReport{&p, run, o.Root, pathToRoot(o.Root)}.print(run.Warnings)
	_, err := p.buf.WriteTo(o.Out)
	return err
}

// pathToRoot returns the prefix, such as "../../", that makes a path relative to root valid from the
// current folder. It is empty unless that folder is below root.
func pathToRoot(root string) string {
	here, _ := os.Getwd()
	up, err := hostpath.Rel(here, root)
	if err != nil || up == "." || strings.Trim(up, "./") != "" {
		return ""
	}
	return up + "/"
}

func (p *printer) heading(run *journal.Run) {
	p.linef("tq: %s", Label(joinNonEmpty("; ", run.Policy, run.Sandbox)))
}

// A closingReport prints the summary at the end of a run.
type closingReport struct {
	out  *printer
	run  *journal.Run
	root string
	up   string // from pathToRoot; it goes before the paths shown
}

func (c closingReport) print(warnings []string) {
	c.profile()
	c.skips()
	c.remarks()
	for _, warning := range warnings {
		c.out.warning(warning)
	}
	if c.run.Interrupted {
		c.out.linef("%s", c.out.paint(yellow, "interrupted"))
	}
	for _, note := range c.run.Notes {
		c.out.linef("%s", Label(note))
	}
	if c.run.Shard != "" {
		c.out.linef("shard: %s took %s wall", Label(c.run.Shard), seconds(c.run.Wall))
	}
	if steps := slowest(c.run); len(steps) > 0 {
		var parts []string
		for _, step := range steps[:min(len(steps), maxSlowest)] {
			parts = append(parts, Label(step.Name)+" "+Duration(Took(step)))
		}
		c.out.linef("slowest: %s", strings.Join(parts, ", "))
	}
	c.out.linef("steps: %s", c.out.counts(c.run))
	c.out.linef("time: %s", Times(c.run))
	c.otherVersions()
	for i, step := range failedAndFlaky(c.run) {
		c.failure(step, i < maxQuoted)
	}
	c.notRun()
	c.edits()
}

func failedOrFlaky(step *journal.Step) bool {
	return step.Status.Failed() || step.Status == journal.Flaky
}

// failedAndFlaky gives the steps that failed, and then the flaky ones.
func failedAndFlaky(run *journal.Run) []*journal.Step {
	failed := stepsWhere(run, func(step *journal.Step) bool { return step.Status.Failed() })
	return append(failed, stepsWhere(run, func(step *journal.Step) bool { return step.Status == journal.Flaky })...)
}

// Verdict gives the details shown after a step's status: why it failed, its attempts and its labels.
func Verdict(step *journal.Step) string {
	attempts := ""
	if step.Attempts > 1 {
		attempts = Count(step.Attempts, "attempt")
	}
	where := ""
	if step.Remote {
		where = "on a worker"
	}
	traced := ""
	if t := step.Traced; t != nil {
		traced = fmt.Sprintf("%d of %s complete", t.Complete, Count(t.Tests, "trace"))
	}
	reused := ""
	if r := step.Reuse; r != nil && r.Reused > 0 {
		reused = fmt.Sprintf("%d of %s reused", r.Reused, Count(r.Total, "compilation"))
	}
	return joinNonEmpty(", ", append([]string{step.Failure, attempts, where, reused, Affected(step.Affected), traced}, step.Labels...)...)
}

// Affected says how many of a step's tests were chosen by their traces. a may be nil.
func Affected(a *journal.Affected) string {
	switch {
	case a == nil:
		return ""
	case a.Whole != "":
		return "all tests run, since " + a.Whole
	}
	return fmt.Sprintf("%d of %s run; %d not reached", a.Run, Count(a.Run+len(a.NotReached), a.Unit), len(a.NotReached))
}

// RerunCommands gives the commands that repeat a step: all of it, then only its failed tests.
func RerunCommands(step *journal.Step) []string {
	whole := slices.Concat([]string{"tq", "run"}, step.Flags, []string{step.Name}, step.Invocation)
	commands := []string{shellescape.QuoteCommand(whole)}
	if len(step.Again) > 0 {
		commands = append(commands, shellescape.QuoteCommand(step.Again))
	}
	return slices.Compact(commands)
}

func (c closingReport) failure(step *journal.Step, quote bool) {
	c.out.linef("%s %s%s", c.out.status(step.Status), Label(step.Name), parenthesize(Verdict(step)))
	if quote {
		for _, line := range failureDetails(step, logFile(c.run, step, c.root), c.out.colour) {
			c.out.linef("%s", strings.TrimRight("  "+line, " "))
		}
	}
	for _, r := range remarksOn(step, c.up) {
		c.out.paragraph(fmt.Sprintf("  %-6s", r.kind+":"), r.text)
	}
	if step.Log != "" {
		c.out.linef("  log:   %s", Label(displayPath(c.up, step.Log)))
	}
	for _, command := range RerunCommands(step) {
		c.out.linef("  again: %s", Label(command))
	}
}

func (c closingReport) notRun() {
	steps := stepsWhere(c.run, func(step *journal.Step) bool { return step.Status == journal.NotRun })
	for _, step := range steps[:min(len(steps), maxListed)] {
		c.out.linef("%s %s%s", c.out.status(step.Status), Label(step.Name), parenthesize(cmp.Or(step.Failure, step.Cause)))
	}
	if more := len(steps) - maxListed; more > 0 {
		c.out.linef("%s %s more", c.out.status(journal.NotRun), Count(more, "step"))
	}
}
