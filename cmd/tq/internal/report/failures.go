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

// failureDetails gives a step's failed tests with their messages, or else the end of its log.
func failureDetails(step *journal.Step, log string, colour bool) []string {
	var lines []string
	tests, explained := FailedTests(step), false
	for _, test := range tests[:min(len(tests), maxListed)] {
		lines = append(lines, "failed: "+Label(outcomes.FullName(test))+parenthesize(location(test)))
		for _, line := range messageLines(test, colour) {
			lines, explained = append(lines, "  "+line), true
		}
	}
	if len(tests) > maxListed {
		lines = append(lines, "and "+Count(len(tests)-maxListed, "more failed test"))
	}
	// A test that failed earlier does not say why the step hung.
	if !explained || step.Status == journal.Stuck {
		lines = append(lines, lastLines(log, maxLines, chunkBytes, colour)...)
	}
	return shorten(lines)
}

// FailedTests gives the failed tests among those that a step reported. In a flaky step, these include
// the ones that passed when the runner retried them.
func FailedTests(step *journal.Step) []journal.Test {
	if step.Tests == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(step.Tests.Cases), func(test journal.Test) bool {
		return test.Outcome != journal.TestFailed && (!test.Flaky || step.Status != journal.Flaky)
	})
}

func location(test journal.Test) string {
	if test.File != "" && test.Line > 0 {
		return fmt.Sprint(test.File, ":", test.Line)
	}
	return test.File
}

// messageLines keeps both ends of a long message, as runners differ in where they put the cause.
func messageLines(test journal.Test, colour bool) []string {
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
			lines[i] = truncate(cleanLine(line, false), maxLineBytes)
		}
	}
	return lines
}

// Excerpt gives the end of a step's log as plain text, from at most limit bytes.
func Excerpt(run *journal.Run, step *journal.Step, root string, limit int) []string {
	return lastLines(logFile(run, step, root), limit, int64(limit), false)
}
