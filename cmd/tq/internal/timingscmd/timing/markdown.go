package timing

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"
)

const (
	maxListed   = 5 // clocks in a cell, and wall times on a line; the JSON has them all
	unavailable = "unavailable"
)

// WriteMarkdown writes the summary for people.
func (s *Summary) WriteMarkdown(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprint(out, "# Phase timings\n\n")
	if s.Partial {
		fmt.Fprint(out, "**Partial.**\n\n")
	} else {
		fmt.Fprint(out, "Complete.\n")
	}
	for _, problem := range s.Problems {
		fmt.Fprintf(out, "- %s\n", escape(problem))
	}
	for _, p := range s.Partitions {
		p.writeMarkdown(out)
	}
	for _, b := range s.Builds {
		b.writeMarkdown(out)
	}
	if s.AllTests != nil {
		fmt.Fprint(out, "\n## Test durations\n\n| report | timed | untimed | skipped | mean | p50 | p95 | max |\n|---|--:|--:|--:|--:|--:|--:|--:|\n")
		for _, t := range s.Tests {
			t.writeMarkdown(out, escape(t.File))
		}
		if len(s.Tests) > 1 {
			s.AllTests.writeMarkdown(out, "**all**")
		}
	}
	return out.Flush()
}

func (p *Partition) writeMarkdown(out io.Writer) {
	fmt.Fprintf(out, "\n## %s\n\n", escape(describePartition(p.RunID, p.Attempt, labelText(p.Labels))))
	if p.Commit != "" {
		fmt.Fprintf(out, "Commit: %s\n\n", escape(p.Commit))
	}
	wall := list(p.Wall, func(w Wall) string { return escape(w.Phase) + " " + duration(&w.Time) })
	if p.Wall == nil {
		wall += ": no `tq timings run` ended with these labels"
	}
	fmt.Fprintf(out, "Wall time: %s\n\n| phase | count | inclusive | exclusive | union by clock | note |\n|---|--:|--:|--:|---|---|\n", wall)
	for _, phase := range p.Phases {
		var notes []string
		if phase.Unavailable != "" {
			notes = append(notes, phase.Unavailable)
		}
		if phase.LeftOut > 0 {
			notes = append(notes, fmt.Sprintf("open or conflicting, and left out: %d", phase.LeftOut))
		}
		exclusive := duration(phase.Exclusive)
		if phase.Unplaced > 0 {
			exclusive = "at most " + exclusive
			notes = append(notes, fmt.Sprintf("children with no interval on its clock: %d", phase.Unplaced))
		}
		unions := list(phase.Unions, func(u Union) string { return duration(&u.Time) + " (" + escape(u.Clock) + ")" })
		fmt.Fprintf(out, "| %s | %d | %s | %s | %s | %s |\n", escape(phase.Name), phase.Count, duration(phase.Inclusive), exclusive, unions, strings.Join(notes, "; "))
	}
}

func (b *Build) writeMarkdown(out io.Writer) {
	fmt.Fprintf(out, "\n## Build targets in %s:%d\n\nThese times overlap, and are no part of any wall time.\n\n", escape(b.File), b.Line)
	fmt.Fprint(out, "| target | calls | inclusive | note |\n|---|--:|--:|---|\n")
	for _, t := range b.Targets {
		calls := unavailable
		if t.Calls != nil {
			calls = fmt.Sprint(*t.Calls)
		}
		fmt.Fprintf(out, "| %s | %s | %s | %s |\n", escape(t.Name), calls, duration(t.Inclusive), t.Unavailable)
	}
}

func (t *Tests) writeMarkdown(out io.Writer, title string) {
	fmt.Fprintf(out, "| %s | %d | %d | %d | %s | %s | %s | %s |\n", title, t.Timed, t.Untimed, t.Skipped, duration(t.Mean), duration(t.P50), duration(t.P95), duration(t.Max))
}

func list[T any](items []T, text func(T) string) string {
	if len(items) == 0 {
		return unavailable
	}
	var parts []string
	for _, item := range items[:min(len(items), maxListed)] {
		parts = append(parts, text(item))
	}
	if len(items) > maxListed {
		parts = append(parts, fmt.Sprintf("and %d more", len(items)-maxListed))
	}
	return strings.Join(parts, ", ")
}

// duration keeps four digits, so that a short time never reads as zero.
func duration(d *time.Duration) string {
	if d == nil {
		return unavailable
	}
	unit := time.Duration(1)
	for *d/unit >= 10_000 && unit < time.Second {
		unit *= 10
	}
	return d.Round(unit).String()
}

// escape keeps text from acting as Markdown or HTML.
func escape(text string) string {
	var b strings.Builder
	for _, r := range text {
		if strings.ContainsRune("\\`*_[]<>|&#~$", r) {
			b.WriteByte('\\')
		}
		if unicode.IsControl(r) {
			r = ' '
		}
		b.WriteRune(r)
	}
	return b.String()
}
