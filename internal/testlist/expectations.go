package testlist

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"
)

// A Kind is how a test is known to end.
type Kind string

// The kinds of expectation.
const (
	Fail    Kind = "FAIL"
	Timeout Kind = "TIMEOUT"
)

const testSeparator = " :: "

// An Expectation is what is known of one file. The zero one says that it passes.
type Expectation struct {
	Kind  Kind
	Tests []string // sorted: the tests that fail; none means the file as a whole
	Line  int      // the first line that names the file
}

// An entry is one line: KIND FILE, or FAIL FILE :: TEST.
type entry struct {
	kind       Kind
	file, test string
}

func parseEntry(text string) (entry, bool) {
	end := strings.IndexFunc(text, unicode.IsSpace)
	if end < 0 {
		return entry{}, false
	}
	file, test, named := strings.Cut(text[end:], testSeparator)
	file = strings.TrimSpace(file)
	e := entry{Kind(strings.ToUpper(text[:end])), path.Clean(file), strings.TrimSpace(test)}
	return e, file != "" && (e.kind == Fail || e.kind == Timeout && !named)
}

func (e entry) String() string {
	if e.test == "" {
		return string(e.kind) + " " + e.file
	}
	return string(e.kind) + " " + e.file + testSeparator + e.test
}

// Expectations reads an expectations file. The argument list is its file name, for errors.
func Expectations(list string, data []byte) (map[string]Expectation, error) {
	all, _, err := lines(list, data)
	known, seen := map[string]Expectation{}, map[entry]int{}
	for i, line := range all {
		if line = content(line); line == "" {
			continue
		}
		e, ok := parseEntry(line)
		x, again := known[e.file]
		switch {
		case !ok:
			return nil, fmt.Errorf(`%s:%d: %.80q is not "FAIL file", "FAIL file :: test" or "TIMEOUT file"`, list, i+1, line)
		case seen[e] > 0:
			return nil, fmt.Errorf("%s:%d: this repeats line %d; take one out", list, i+1, seen[e])
		case again && (e.test == "" || x.Tests == nil):
			return nil, fmt.Errorf("%s:%d: %s is on line %d too; list a file once as a whole, or by its tests", list, i+1, e.file, x.Line)
		case !again:
			x = Expectation{Kind: e.kind, Line: i + 1}
		}
		if e.test != "" {
			x.Tests = append(x.Tests, e.test)
		}
		known[e.file], seen[e] = x, i+1
	}
	for _, x := range known {
		slices.Sort(x.Tests)
	}
	return known, err
}

// Update rewrites an expectations file so that it agrees with found for the files in found, and counts
// the lines added and removed. Other lines stay where they are, and new ones go at the end.
func Update(list string, data []byte, found map[string]Expectation) (updated []byte, added, removed int, err error) {
	if _, err := Expectations(list, data); err != nil {
		return nil, 0, 0, err
	}
	wanted := map[entry]bool{}
	for file, x := range found {
		if x.Kind != "" && x.Tests == nil {
			wanted[entry{x.Kind, file, ""}] = true
		}
		for _, test := range x.Tests {
			wanted[entry{x.Kind, file, test}] = true
		}
	}
	all, ending, _ := lines(list, data)
	for _, line := range all {
		e, isEntry := parseEntry(content(line))
		if _, ran := found[e.file]; isEntry && ran && !wanted[e] {
			removed++
			continue
		}
		delete(wanted, e)
		updated = append(append(updated, line...), ending...)
	}
	for _, e := range slices.SortedFunc(maps.Keys(wanted), func(a, b entry) int { return strings.Compare(a.file+"\x00"+a.test, b.file+"\x00"+b.test) }) {
		if back, ok := parseEntry(strings.TrimSpace(e.String())); !ok || back != e || strings.ContainsAny(e.String(), "\r\n") || !isText(e.String()) {
			return nil, 0, 0, fmt.Errorf("%s:%d: %q cannot be written on a line; rename it", list, len(all)+1, e)
		}
		updated = append(append(updated, e.String()...), ending...)
	}
	return updated, len(wanted), removed, nil
}
