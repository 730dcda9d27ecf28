package report

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/rivo/uniseg"
)

// Label makes text safe to print within a line. It escapes the characters that would move the cursor,
// end the line or change the direction of text.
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

// cleanLine removes the control sequences from a line of a step's output. With colour it keeps the
// colour codes, and resets them at the end of the line.
func cleanLine(line string, colour bool) string {
	line = strings.ToValidUTF8(line, "\ufffd")
	if !strings.ContainsFunc(line, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
		return line
	}
	// A progress bar redraws itself after each carriage return. Keep its last state that is not empty.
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

// truncate cuts text to a width in terminal columns, between whole characters.
func truncate(text string, columns int) string {
	if uniseg.StringWidth(text) <= columns {
		return text
	}
	more := "..."
	if columns < 2*len(more) {
		more = ""
	}
	end, used := 0, len(more)
	for characters := uniseg.NewGraphemes(text); characters.Next(); {
		used += characters.Width()
		if used > columns {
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

// seconds formats a time in seconds, such as 214 s, so that totals are easy to compare.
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

// firstFew lists the first few names, and counts the rest.
func firstFew(names []string) string {
	const few = 3
	if len(names) <= few {
		return Label(strings.Join(names, ", "))
	}
	return fmt.Sprintf("%s and %d more", Label(strings.Join(names[:few], ", ")), len(names)-few)
}

func joinNonEmpty(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == "" }), separator)
}

// parenthesize gives " (text)", or "" for no text.
func parenthesize(text string) string {
	if text == "" {
		return ""
	}
	return " (" + Label(text) + ")"
}
