package cascmd

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/rivo/uniseg"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cmd/tq/internal/report"
)

// print gives value with --json, and else lines.
func (s *source) print(value any, lines []string) error {
	if !s.asJSON {
		return report.Lines(s.out, os.Getenv, lines)
	}
	return report.JSON(s.out, value)
}

// note says something beside the answer.
func (s *source) note(format string, args ...any) {
	_ = report.Lines(s.notes, os.Getenv, []string{"tq: " + fmt.Sprintf(format, args...)})
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func short(digest cas.Digest) string { return digest.Hex()[:shownDigits] }

func relative(t time.Time) string {
	now := time.Now()
	if now.Sub(t).Abs() < time.Second {
		return "just now"
	}
	// RelTime rounds down, and would give a fresh result a day less than its TTL.
	if t.Sub(now) > time.Hour {
		t = t.Add(time.Minute)
	}
	return humanize.RelTime(t, now, "ago", "from now")
}

func date(t time.Time) string {
	if t.IsZero() {
		return "at no stated time"
	}
	return t.Local().Format("2006-01-02 15:04:05 MST") + " (" + relative(t) + ")"
}

// table lines up all but the last cell of each row.
func table(rows [][]string) []string {
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			widths[i] = max(widths[i], uniseg.StringWidth(report.Label(cell)))
		}
	}
	lines := make([]string, len(rows))
	for n, row := range rows {
		for i, cell := range row[:len(row)-1] {
			if widths[i] > 0 {
				lines[n] += cell + strings.Repeat(" ", widths[i]+2-uniseg.StringWidth(report.Label(cell)))
			}
		}
		lines[n] = strings.TrimRight(lines[n]+row[len(row)-1], " ")
	}
	return lines
}

// A form is values behind headings, in 80 columns where their words allow.
type form []string

const (
	formWidth    = 80
	headingWidth = 11
)

// add leaves out a heading that has no value.
func (f *form) add(heading string, values ...string) {
	for _, value := range values {
		for line := range strings.Lines(value) {
			for _, part := range wrap(report.Label(strings.TrimSuffix(line, "\n")), formWidth-headingWidth) {
				*f = append(*f, strings.TrimRight(fmt.Sprintf("%-*s%s", headingWidth, heading, part), " "))
				heading = ""
			}
		}
	}
}

// addTable is add for rows, which are never broken.
func (f *form) addTable(rows [][]string) {
	for _, line := range table(rows) {
		*f = append(*f, strings.Repeat(" ", headingWidth)+line)
	}
}

// wrap breaks a line at spaces, and indents what follows a break.
func wrap(line string, width int) []string {
	var lines []string
	var current strings.Builder
	used := 0
	for word := range strings.SplitAfterSeq(line, " ") {
		if needed := uniseg.StringWidth(strings.TrimSuffix(word, " ")); used > 0 && needed > 0 && used+needed > width {
			lines = append(lines, current.String())
			current.Reset()
			used, word = 0, "  "+word
		}
		current.WriteString(word)
		used += uniseg.StringWidth(word)
	}
	return append(lines, current.String())
}
