package report

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
)

// A provider is a CI system whose log has collapsible groups.
type provider int

const (
	noProvider provider = iota
	github
	gitlab
	buildkite
	azure
)

func providerOf(getenv func(string) string) provider {
	switch {
	case getenv("GITHUB_ACTIONS") == "true":
		return github
	case getenv("GITLAB_CI") != "":
		return gitlab
	case getenv("BUILDKITE") == "true":
		return buildkite
	case strings.EqualFold(getenv("TF_BUILD"), "true"):
		return azure
	}
	return noProvider
}

// inCI also checks generic variables, since a container in a CI job may not see the provider's own.
func inCI(getenv func(string) string) bool {
	set := func(name string) bool {
		value := getenv(name)
		return value != "" && value != "0" && value != "false" && value != "off"
	}
	return providerOf(getenv) != noProvider || set("CI") || set("TQ_CI") || set("JENKINS_URL")
}

// commandStart matches the start of a logging command of GitHub or Azure: "::" at the start of a line,
// however indented, and "##[" or "##vso[" anywhere. It allows non-ASCII characters in between, because
// their runners compare strings by culture rules that ignore some of those.
var commandStart = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([^!-~]*:)([^ -~]*:)|(#[^ -~]*#(?:[^ -~]|[vso])*)(\[)`)
})

// escapeCICommands puts a space into each logging command in a line, so that a step's output cannot
// control the CI job. Buildkite's commands need the first column, where a step's text never stands,
// and GitLab's need control characters.
func escapeCICommands(line string) string {
	if !strings.ContainsAny(line, ":#") {
		return line
	}
	return commandStart().ReplaceAllString(line, "$1$3 $2$4")
}

// How much of the logs goes into a CI log. The sum stays under the 4 MiB at which
// GitLab's runner stops recording, so that the closing report is not lost.
const (
	passedLogBytes = 32 << 10
	failedLogBytes = 256 << 10
	passedBudget   = 1 << 20
	failedBudget   = 2 << 20
)

// A logGrouper prints each step's log under its status line, as a collapsed group.
type logGrouper struct {
	provider       provider
	groups         int
	open           bool // in Buildkite, whose groups end only where the next begins
	passed, failed int  // bytes printed
}

func newLogGrouper(getenv func(string) string) *logGrouper {
	if p := providerOf(getenv); p != noProvider {
		return &logGrouper{provider: p}
	}
	return nil
}

// print writes a group of title and the end of a log, and reports whether it did.
func (g *logGrouper) print(out *printer, title, log string, failed bool) bool {
	spent, budget, limit := &g.passed, passedBudget, passedLogBytes
	if failed {
		spent, budget, limit = &g.failed, failedBudget, failedLogBytes
	}
	var lines []string
	if *spent < budget {
		lines = lastLines(log, limit, int64(limit), out.colour)
	}
	if len(lines) == 0 && !g.open {
		return false
	}
	g.groups++
	before, after := g.markers(escapeCICommands(title))
	start := out.buf.Len()
	out.buf.WriteString(before)
	for _, line := range lines {
		out.linef("  %s", line)
	}
	out.buf.WriteString(after)
	*spent += out.buf.Len() - start
	return true
}

func (g *logGrouper) markers(title string) (before, after string) {
	switch g.provider {
	case github:
		return "::group::" + escapeData(title) + "\n", "::endgroup::\n"
	case gitlab:
		section := fmt.Sprintf("%d:tq_%d", time.Now().Unix(), g.groups)
		return "\x1b[0Ksection_start:" + section + "[collapsed=true]\r\x1b[0K" + title + "\n",
			"\x1b[0Ksection_end:" + section + "\r\x1b[0K\n"
	case buildkite:
		g.open = true
		return "--- " + title + "\n", ""
	}
	return "##[group]" + title + "\n", "##[endgroup]\n"
}

// end keeps the closing report out of the last group.
func (g *logGrouper) end(out *printer) {
	if g.open {
		out.buf.WriteString("+++ tq report\n")
	}
	*g = logGrouper{provider: g.provider, groups: g.groups}
}
