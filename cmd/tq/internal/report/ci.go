package report

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
)

// A provider is a CI system whose log can fold.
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

// inCI also holds inside a container, which may not know whose log it writes to.
func inCI(getenv func(string) string) bool {
	set := func(name string) bool {
		value := getenv(name)
		return value != "" && value != "0" && value != "false" && value != "off"
	}
	return providerOf(getenv) != noProvider || set("CI") || set("TQ_CI") || set("JENKINS_URL")
}

// commandStart matches the first part of what GitHub and Azure obey: "::" at the
// start of a line, however indented, and "##[" or "##vso[" anywhere. Their runners
// compare by a culture's rules, which can pass over characters beyond ASCII.
var commandStart = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([^!-~]*:)([^ -~]*:)|(#[^ -~]*#(?:[^ -~]|[vso])*)(\[)`)
})

// defuse breaks with a space each command in a line. Buildkite's need the first
// column, which a step's text never has, and GitLab's need control characters.
func defuse(line string) string {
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

// A folder puts each step's log under its line, as a group that is closed.
type folder struct {
	provider       provider
	groups         int
	open           bool // in Buildkite, whose groups end only where the next begins
	passed, failed int  // bytes printed
}

func newFolder(getenv func(string) string) *folder {
	if p := providerOf(getenv); p != noProvider {
		return &folder{provider: p}
	}
	return nil
}

// fold prints title with the end of a log under it, and reports whether it did.
func (f *folder) fold(out *printer, title, log string, failed bool) bool {
	spent, budget, limit := &f.passed, passedBudget, passedLogBytes
	if failed {
		spent, budget, limit = &f.failed, failedBudget, failedLogBytes
	}
	var lines []string
	if *spent < budget {
		lines = lastLines(log, limit, int64(limit), out.colour)
	}
	if len(lines) == 0 && !f.open {
		return false
	}
	f.groups++
	before, after := f.markers(defuse(title))
	start := out.Len()
	out.WriteString(before)
	for _, line := range lines {
		out.linef("  %s", line)
	}
	out.WriteString(after)
	*spent += out.Len() - start
	return true
}

func (f *folder) markers(title string) (before, after string) {
	switch f.provider {
	case github:
		return "::group::" + escapeData(title) + "\n", "::endgroup::\n"
	case gitlab:
		section := fmt.Sprintf("%d:tq_%d", time.Now().Unix(), f.groups)
		return "\x1b[0Ksection_start:" + section + "[collapsed=true]\r\x1b[0K" + title + "\n",
			"\x1b[0Ksection_end:" + section + "\r\x1b[0K\n"
	case buildkite:
		f.open = true
		return "--- " + title + "\n", ""
	}
	return "##[group]" + title + "\n", "##[endgroup]\n"
}

// end keeps the closing report out of the last group.
func (f *folder) end(out *printer) {
	if f.open {
		out.WriteString("+++ tq report\n")
	}
	*f = folder{provider: f.provider, groups: f.groups}
}
