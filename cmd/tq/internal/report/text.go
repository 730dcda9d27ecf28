package report

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/rivo/uniseg"
)

// Label makes text fit to stand within a line: what would move the cursor, end the
// line or reorder it is spelt out.
func Label(text string) string {
	unsafe := func(r rune) bool {
		return unicode.IsControl(r) || r > unicode.MaxASCII && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
	}
	text = strings.ToValidUTF8(text, "\ufffd")
	if !strings.ContainsFunc(text, unsafe) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if unsafe(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// controls matches ECMA-48's control sequences, control strings and other escapes,
// and then any control character but a tab.
var controls = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]|[\x00-\x08\x0a-\x1f\x7f-\x9f]`)
})

// cleanLine gives a line of a step's output as text. Of its control sequences only
// colours can stay, and they end with the line.
func cleanLine(line string, colour bool) string {
	line = strings.ToValidUTF8(line, "\ufffd")
	if !strings.ContainsFunc(line, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
		return line
	}
	// Of a progress bar that redraws itself, the last state that says something.
	for {
		at := strings.LastIndexByte(line, '\r')
		last, coloured := line[at+1:], false
		last = controls().ReplaceAllStringFunc(last, func(control string) string {
			if colour && strings.Trim(control, "\x1b[0123456789;:") == "m" && control[1] == '[' {
				coloured = true
				return control
			}
			return ""
		})
		switch {
		case last == "" && at >= 0:
			line = line[:at]
		case coloured:
			return last + reset
		default:
			return last
		}
	}
}

// cleanLines is cleanLine for each line of text, less the blank ones at either end.
func cleanLines(text string, colour bool) []string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = cleanLine(line, colour)
	}
	for len(lines) > 0 && strings.TrimSpace(lines[len(lines)-1]) == "" {
		lines = lines[:len(lines)-1]
	}
	for len(lines) > 0 && strings.TrimSpace(lines[0]) == "" {
		lines = lines[1:]
	}
	return lines
}

// Plain gives a step's output without colours and other control sequences.
func Plain(text string) string { return strings.Join(cleanLines(text, false), "\n") }

// fit cuts text to a number of a terminal's columns, between whole characters.
func fit(text string, columns int) string {
	if uniseg.StringWidth(text) <= columns {
		return text
	}
	more := "..."
	if columns < 2*len(more) {
		more = ""
	}
	end, used := 0, len(more)
	for characters := uniseg.NewGraphemes(text); characters.Next(); {
		if used += characters.Width(); used > columns {
			break
		}
		_, end = characters.Positions()
	}
	return text[:end] + more
}

// Duration gives a length of time as precisely as a person cares: 12ms, 2.4s, 6m10s.
func Duration(d time.Duration) string {
	switch {
	case d.Abs() < time.Second:
		return d.Round(time.Millisecond).String()
	case d.Abs() < 10*time.Second:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

// seconds gives a time in the one unit that lets sums be compared: 214 s.
func seconds(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%.3f s", d.Seconds())
	case d < 10*time.Second:
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
	return fmt.Sprintf("%.0f s", d.Seconds())
}

// Count gives a number with its noun: 1 test, 2 tests.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// some names the first few, and counts the rest.
func some(names []string) string {
	const few = 3
	if len(names) <= few {
		return Label(strings.Join(names, ", "))
	}
	return fmt.Sprintf("%s and %d more", Label(strings.Join(names[:few], ", ")), len(names)-few)
}

// joinSet joins the parts that are not empty.
func joinSet(separator string, parts ...string) string {
	var set []string
	for _, part := range parts {
		if part != "" {
			set = append(set, part)
		}
	}
	return strings.Join(set, separator)
}

// aside gives " (text)", or nothing for no text.
func aside(text string) string {
	if text == "" {
		return ""
	}
	return " (" + Label(text) + ")"
}
