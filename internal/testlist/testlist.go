// Package testlist reads the files in which people list tests: a suite's shared
// list and its expectations. It also divides and orders a suite's files.
//
// Line endings, a byte-order mark (of UTF-8 or UTF-16), blank lines, comment lines
// and space around an entry change nothing. Every error starts with FILE:LINE.
package testlist

import (
	"fmt"
	"path"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Name is a test file that a list names.
type Name struct {
	File string
	Line int
}

// lines returns a list's lines, and the ending to write them with.
func lines(list string, data []byte) (all []string, ending string, err error) {
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return nil, "", fmt.Errorf("%s:1: %w", list, err)
	}
	ending = "\n"
	if strings.Contains(string(data), "\r\n") {
		ending = "\r\n"
	}
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))) {
		all = append(all, strings.TrimSuffix(line, "\n"))
		if !isText(line) {
			return nil, "", fmt.Errorf("%s:%d: this is not UTF-8 text; save the file as UTF-8", list, len(all))
		}
	}
	return all, ending, nil
}

func isText(line string) bool { return utf8.ValidString(line) && !strings.Contains(line, "\x00") }

// content returns a line without surrounding space, or "" for a comment.
func content(line string) string {
	line = strings.TrimSpace(line)
	if strings.HasPrefix(line, "#") {
		return ""
	}
	return line
}

// Names reads a list with one file on each line. The argument list is its file name, for errors.
func Names(list string, data []byte) ([]Name, error) {
	all, _, err := lines(list, data)
	var names []Name
	seen := map[string]int{}
	for i, line := range all {
		if line = content(line); line == "" {
			continue
		}
		file := path.Clean(line)
		if first := seen[file]; first > 0 {
			return nil, fmt.Errorf("%s:%d: %s is on line %d too; take one out", list, i+1, file, first)
		}
		seen[file], names = i+1, append(names, Name{file, i + 1})
	}
	return names, err
}
