package report

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/tq/tq/executor/journal"
)

// How much the closing report shows. It counts the rest, which the record has.
const (
	maxSlowest = 5
	maxListed  = 10 // of any kind of line
	maxQuoted  = 20 // failed steps whose tests or log are quoted
)

// Text gives the closing report of a run, with its warnings, as plain text.
func Text(run *journal.Run, root string) []byte {
	var p printer
	closing{printer: &p, run: run, root: root}.print(run.Warnings)
	return p.Bytes()
}

// Replay says a past run again, in the manner that suits o.Out.
func Replay(o Options, run *journal.Run) error {
	p := printerFor(o.Out, o.getenv)
	p.heading(run)
	closing{&p, run, o.Root, wayUp(o.Root)}.print(run.Warnings)
	_, err := p.WriteTo(o.Out)
	return err
}

// wayUp gives what makes a path from the root one from the current folder, if that lies below it.
func wayUp(root string) string {
	here, _ := os.Getwd()
	up, err := filepath.Rel(here, root)
	if err != nil || up == "." || strings.Trim(up, "./") != "" {
		return ""
	}
	return up + "/"
}

func (p *printer) heading(run *journal.Run) {
	p.linef("tq: %s", Label(joinSet("; ", run.Policy, run.Sandbox)))
}

type closing struct {
	*printer
	run  *journal.Run
	root string
	up   string // goes before the paths shown
}

func (c closing) print(warnings []string) {
	c.profile()
	c.skips()
	c.remarks()
	for _, warning := range warnings {
		c.warning(warning)
	}
	if c.run.Interrupted {
		c.linef("%s", c.paint(yellow, "interrupted"))
	}
	for _, note := range c.run.Notes {
		c.linef("%s", Label(note))
	}
	if c.run.Shard != "" {
		c.linef("shard: %s took %s wall", Label(c.run.Shard), seconds(c.run.Wall))
	}
	if steps := slowest(c.run); len(steps) > 0 {
		var parts []string
		for _, step := range steps[:min(len(steps), maxSlowest)] {
			parts = append(parts, Label(step.Name)+" "+Duration(Took(step)))
		}
		c.linef("slowest: %s", strings.Join(parts, ", "))
	}
	c.linef("steps: %s", c.counts(c.run))
	c.linef("time: %s", Times(c.run))
	for i, step := range troubled(c.run) {
		c.failure(step, i < maxQuoted)
	}
	c.notRun()
}

func isTroubled(step *journal.Step) bool { return step.Status.Failed() || step.Status == journal.Flaky }

// troubled gives the steps that failed, and then the flaky ones.
func troubled(run *journal.Run) []*journal.Step {
	var failed, flaky []*journal.Step
	for _, step := range run.Steps {
		if step.Status.Failed() {
			failed = append(failed, step)
		} else if step.Status == journal.Flaky {
			flaky = append(flaky, step)
		}
	}
	return append(failed, flaky...)
}

// Verdict gives what follows a step's status: why it failed, and its labels.
func Verdict(step *journal.Step) string {
	attempts := ""
	if step.Attempts > 1 {
		attempts = Count(step.Attempts, "attempt")
	}
	where := ""
	if step.Remote {
		where = "on a worker"
	}
	return joinSet(", ", append([]string{step.Failure, attempts, where}, step.Labels...)...)
}

// Again gives the commands that repeat a step: all of it, then only its failed tests.
func Again(step *journal.Step) []string {
	whole := []string{"tq", "run", step.Name}
	if strings.HasPrefix(step.Name, "-") {
		whole = slices.Insert(whole, 2, "--")
	}
	whole = slices.Insert(whole, 2, step.Flags...)
	commands := []string{shellescape.QuoteCommand(whole)}
	if len(step.Again) > 0 {
		commands = append(commands, shellescape.QuoteCommand(step.Again))
	}
	return slices.Compact(commands)
}

func (c closing) failure(step *journal.Step, quote bool) {
	c.linef("%s %s%s", c.status(step.Status), Label(step.Name), aside(Verdict(step)))
	if quote {
		for _, line := range evidence(step, logFile(c.run, step, c.root), c.colour) {
			c.linef("%s", strings.TrimRight("  "+line, " "))
		}
	}
	for _, r := range remarksOn(step, c.up) {
		c.paragraph(fmt.Sprintf("  %-6s", r.kind+":"), r.text)
	}
	if step.Log != "" {
		c.linef("  log:   %s", Label(shown(c.up, step.Log)))
	}
	for _, command := range Again(step) {
		c.linef("  again: %s", Label(command))
	}
}

func (c closing) notRun() {
	n := 0
	for _, step := range c.run.Steps {
		if step.Status == journal.NotRun {
			if n++; n <= maxListed {
				c.linef("%s %s%s", c.status(step.Status), Label(step.Name), aside(cmp.Or(step.Failure, step.Cause)))
			}
		}
	}
	if n > maxListed {
		c.linef("%s %s more", c.status(journal.NotRun), Count(n-maxListed, "step"))
	}
}
