package outcomes

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxIdentifier = 1 << 10
	maxMessage    = 8 << 10
	maxLine       = 64 << 10 // go test -json splits output well below this
	elision       = "\n[...]\n"

	// escapePicture stands for the escape byte, which XML cannot hold.
	escapePicture = '␛'
)

func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// pytest spells the escape byte #x1B, and Surefire &#27; or &amp#27;.
var colourCode = lazyRegexp(`(?:\x1b|␛|#x1B|&(?:amp)?#27;)\[[0-9;:?]*[A-Za-z]`)

// stripControls removes colour codes and control characters, except newlines and tabs.
func stripControls(s string) string {
	if strings.ContainsAny(s, "\x1b␛#") {
		s = colourCode().ReplaceAllString(s, "")
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, s)
}

// shortLine makes s one line of limited length.
func shortLine(s string) string {
	if len(s) > maxIdentifier {
		s = strings.ToValidUTF8(s[:maxIdentifier], "") + "..."
	}
	return strings.TrimSpace(strings.ReplaceAll(stripControls(s), "\n", " "))
}

// cleanMessage caps s, and removes the blank lines around it and its indentation.
func cleanMessage(s string) string {
	if s == "" {
		return ""
	}
	var e excerpt
	e.add(s)
	lines := strings.Split(strings.TrimRightFunc(stripControls(e.String()), unicode.IsSpace), "\n")
	for len(lines) > 1 && strings.TrimSpace(lines[0]) == "" {
		lines = lines[1:]
	}
	indent := lines[0][:len(lines[0])-len(strings.TrimLeft(lines[0], " \t"))]
	for i, line := range lines {
		lines[i] = strings.TrimPrefix(line, indent)
	}
	return strings.Join(lines, "\n")
}

// An excerpt keeps the start and the end of a text of any length.
type excerpt struct {
	head, tail []byte
	cut        bool
}

const excerptHalf = (maxMessage - len(elision)) / 2

func (e *excerpt) add(s string) {
	n := min(len(s), excerptHalf-len(e.head))
	e.head, s = append(e.head, s[:n]...), s[n:]
	if len(s) > maxMessage {
		s, e.cut = s[len(s)-maxMessage:], true
	}
	e.tail = append(e.tail, s...)
	if len(e.tail) > 2*maxMessage {
		e.tail, e.cut = e.tail[:copy(e.tail, e.tail[len(e.tail)-excerptHalf:])], true
	}
}

func (e *excerpt) String() string {
	if !e.cut && len(e.head)+len(e.tail) <= maxMessage {
		return string(e.head) + string(e.tail)
	}
	return strings.ToValidUTF8(string(e.head)+elision+string(e.tail[len(e.tail)-excerptHalf:]), "")
}

// joinDetails joins a summary and its details, unless the details repeat it.
func joinDetails(summary, details string) string {
	summary = strings.TrimSpace(summary)
	if strings.Contains(details, summary) {
		return details
	}
	return summary + "\n" + cleanMessage(details)
}

// setLocation sets the case's file and line from the pattern's two groups, if it matches.
func (c *Case) setLocation(pattern *regexp.Regexp, text string) {
	if m := pattern.FindStringSubmatch(text); m != nil {
		c.File = m[1]
		c.Line, _ = strconv.Atoi(m[2])
	}
}

func decodeBOM(r io.Reader) io.Reader {
	return transform.NewReader(r, textunicode.BOMOverride(transform.Nop))
}

// eachLine calls f with each line, without its ending and cut to maxLine bytes.
func eachLine(r io.Reader, f func(number int, line []byte)) error {
	in := bufio.NewReaderSize(decodeBOM(r), maxLine)
	for number := 1; ; number++ {
		line, err := in.ReadSlice('\n')
		if len(line) > 0 {
			f(number, bytes.TrimRight(line, "\r\n"))
		}
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = in.ReadSlice('\n')
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}
