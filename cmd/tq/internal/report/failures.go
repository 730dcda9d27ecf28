package report

import (
	"fmt"
	"slices"

	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/outcomes"
)

const (
	maxLines     = 20   // of a log or a message
	maxLineBytes = 1000 // beyond which a line is cut
)

// evidence gives a step's failed tests with their messages, or else the end of its log.
func evidence(step *journal.Step, log string, colour bool) []string {
	var lines []string
	tests, explained := failedTests(step), false
	for _, test := range tests[:min(len(tests), maxListed)] {
		lines = append(lines, "failed: "+Label(outcomes.FullName(test))+aside(place(test)))
		for _, line := range message(test, colour) {
			lines, explained = append(lines, "  "+line), true
		}
	}
	if len(tests) > maxListed {
		lines = append(lines, "and "+Count(len(tests)-maxListed, "more failed test"))
	}
	// A test that failed earlier does not say why the step hung.
	if !explained || step.Status == journal.Stuck {
		lines = append(lines, lastLines(log, maxLines, chunk, colour)...)
	}
	return shorten(lines)
}

func failedTests(step *journal.Step) []journal.Test {
	if step.Tests == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(step.Tests.Cases), func(test journal.Test) bool { return test.Outcome != journal.TestFailed })
}

func place(test journal.Test) string {
	if test.File != "" && test.Line > 0 {
		return fmt.Sprint(test.File, ":", test.Line)
	}
	return test.File
}

// message keeps both ends of a long message, as runners differ in where they put the cause.
func message(test journal.Test, colour bool) []string {
	lines := cleanLines(test.Message, colour)
	if more := len(lines) - maxLines; more > 1 {
		return slices.Replace(lines, maxLines/2, maxLines/2+more, fmt.Sprintf("... %d more lines", more))
	}
	return lines
}

// shorten cuts very long lines. They lose their colours, so that no sequence is cut in two.
func shorten(lines []string) []string {
	for i, line := range lines {
		if len(line) > maxLineBytes {
			lines[i] = fit(cleanLine(line, false), maxLineBytes)
		}
	}
	return lines
}

// Excerpt gives the end of a step's log as plain text, from at most limit bytes.
func Excerpt(run *journal.Run, step *journal.Step, root string, limit int) []string {
	return lastLines(logFile(run, step, root), limit, int64(limit), false)
}
