package timing

import (
	"bufio"
	"cmp"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Build is one table of targets in a log.
type Build struct {
	File    string   `json:"file"`
	Line    int      `json:"line"`
	Targets []Target `json:"targets"` // the longest first
}

// A Target's time includes that of the projects which it builds, so the times of targets cannot be added.
type Target struct {
	Name        string         `json:"target"`
	Calls       *int           `json:"calls"`
	Inclusive   *time.Duration `json:"inclusive_ns"`
	Unavailable string         `json:"unavailable,omitempty"` // why a figure is nil
}

const (
	targetHeading = "Target Performance Summary:"
	maxLogLine    = 16 << 20 // a compiler's command line can be very long
)

// ReadMSBuild adds the tables that -clp:PerformanceSummary prints. A line may start with anything, such as a CI's time stamp.
func (c *Collector) ReadMSBuild(name string, r io.Reader) {
	// MSBuild prints a star in place of the time of a target that was entered again before it ended.
	row := regexp.MustCompile(`(?:^|\s)(\d{1,12}|\*) ms\s+(\S.*?)\s+(\d{1,9}) calls(?:\s|\x1b\[[\d;]*m)*$`)
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLogLine)
	before := len(c.builds)
	var open *Build
	for number := 1; lines.Scan(); number++ {
		line := lines.Text()
		switch {
		case strings.Contains(line, targetHeading):
			open = &Build{File: name, Line: number, Targets: []Target{}}
			c.builds = append(c.builds, open)
		case open == nil || strings.TrimSpace(line) == "":
		case strings.Contains(line, "Performance Summary:"):
			open = nil
		case row.MatchString(line):
			open.Targets = append(open.Targets, parseTarget(row.FindStringSubmatch(line)))
		case strings.Contains(line, " ms  "):
			c.Problem("%s:%d: this row of the table of targets is malformed", name, number)
		case strings.Contains(line, "Time Elapsed") || strings.Contains(line, "Build succeeded") || strings.Contains(line, "Build FAILED"):
			open = nil // a build that ran no task has no table of tasks
		}
	}
	switch {
	case lines.Err() != nil:
		c.Problem("%s: %v", name, lines.Err())
	case open != nil:
		c.Problem("%s:%d: the log ends within this table of targets", name, open.Line)
	case len(c.builds) == before:
		c.Problem("%s: it has no table of targets; build with -clp:PerformanceSummary -tl:off, and DOTNET_CLI_UI_LANGUAGE=en", name)
	}
}

func parseTarget(match []string) Target {
	calls, _ := strconv.Atoi(match[3])
	target := Target{Name: match[2], Calls: &calls, Unavailable: "it was entered again before it ended, so MSBuild gives no time"}
	if milliseconds, err := strconv.ParseInt(match[1], 10, 64); err == nil {
		target.Inclusive, target.Unavailable = new(time.Duration(milliseconds)*time.Millisecond), ""
	}
	return target
}

// RequireTargets gives each build that lacks one of these targets a row with no figures. Call it once all is read.
func (c *Collector) RequireTargets(names []string) {
	for _, b := range c.builds {
		for _, name := range names {
			if !slices.ContainsFunc(b.Targets, func(t Target) bool { return strings.EqualFold(t.Name, name) }) {
				b.Targets = append(b.Targets, Target{Name: name, Unavailable: "it is not in the table"})
				c.Problem("%s:%d: required target %s is missing", b.File, b.Line, name)
			}
		}
	}
	if len(names) > 0 && len(c.builds) == 0 {
		c.Problem("required targets are missing: no table of targets was read; give --msbuild")
	}
}

func (b *Build) sort() {
	timeOf := func(t Target) time.Duration { return *cmp.Or(t.Inclusive, new(time.Duration(-1))) }
	slices.SortStableFunc(b.Targets, func(a, b Target) int { return cmp.Compare(timeOf(b), timeOf(a)) })
}
