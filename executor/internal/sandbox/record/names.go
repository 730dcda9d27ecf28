package record

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tq/tq/internal/paths"
	"github.com/tq/tq/internal/spelling"
)

// Names is the texts in one call that another build of the same sources would have otherwise.
type Names struct {
	folders []string // the workspace, and then the command's own
	all     []string // those, and then the made-up names in order of appearance
}

// NamesOf returns those of a call, whose folder and arguments are texts.
func NamesOf(folders []string, random []*regexp.Regexp, texts []string) *Names {
	n := &Names{folders, slices.Clone(folders)}
	for _, text := range texts {
		for _, pattern := range random {
			for _, name := range pattern.FindAllString(text, -1) {
				if name != "" && !slices.Contains(n.all, name) {
					n.all = append(n.all, name)
				}
			}
		}
	}
	return n
}

// No path or argument can hold a NUL.
func placeholder(i int) string { return "\x00" + strconv.Itoa(i) + "\x00" }

// Argument puts placeholders anywhere in an argument or a variable.
func (n *Names) Argument(text string) string {
	for i := len(n.folders) - 1; i >= 0; i-- { // the command's own folders may lie in the workspace
		text = strings.ReplaceAll(text, n.all[i], placeholder(i))
	}
	return n.madeUp(text)
}

// Path puts placeholders in a clean absolute path.
func (n *Names) Path(path string) string {
	for i := len(n.folders) - 1; i >= 0; i-- {
		if paths.Within(path, n.all[i]) {
			return placeholder(i) + n.madeUp(path[len(n.all[i]):])
		}
	}
	return n.madeUp(path)
}

// Above reports whether a path leads to one of the folders. Every build has such folders, under other names.
func (n *Names) Above(path string) bool {
	return slices.ContainsFunc(n.folders, func(folder string) bool { return folder != path && paths.Within(folder, path) })
}

func (n *Names) madeUp(text string) string {
	for i := len(n.folders); i < len(n.all); i++ {
		text = strings.ReplaceAll(text, n.all[i], placeholder(i))
	}
	return text
}

// Fill undoes Path, Argument and Text.
func (n *Names) Fill(text string) string {
	for i, name := range n.all {
		if !strings.Contains(text, "\x00") {
			break
		}
		text = strings.ReplaceAll(text, placeholder(i), name)
	}
	return text
}

var plainName = regexp.MustCompile(`^[\w/.+@-]*$`)

// Plain reports whether no text would have to escape the names.
func (n *Names) Plain() bool { return plainName.MatchString(strings.Join(n.all, "")) }

func inName(b byte) bool {
	return b >= 0x80 || b == '_' || b == '-' || b == '.' || unicode.IsLetter(rune(b)) || unicode.IsDigit(rune(b))
}

// Text puts placeholders in what a call wrote, and reports whether it did. It leaves a folder
// that may be a part of some longer path.
func (n *Names) Text(data []byte) ([]byte, bool) {
	if !n.Plain() || bytes.IndexByte(data, 0) >= 0 {
		return data, false
	}
	text := string(data)
	for i := len(n.folders) - 1; i >= 0; i-- {
		parts := strings.Split(text, n.all[i])
		var joined strings.Builder
		for j, part := range parts[:len(parts)-1] {
			joined.WriteString(part)
			before, after := joined.String(), parts[j+1]
			if afterOption.MatchString(before[max(len(before)-3, 0):]) && (after == "" || !inName(after[0])) {
				joined.WriteString(placeholder(i))
			} else {
				joined.WriteString(n.all[i])
			}
		}
		text = joined.String() + parts[len(parts)-1]
	}
	text = n.madeUp(text)
	return []byte(text), text != string(data)
}

// afterOption matches the end of a text after which a whole path can begin.
var afterOption = regexp.MustCompile(`(^|[\s"'=:(,]|[\s"']-[IL])$`)

// In reports whether data holds the workspace's path in any spelling, and whether it holds one of the other names.
func (n *Names) In(data []byte) (root, other bool) {
	holds := func(text string) bool { return bytes.Contains(data, []byte(text)) }
	return slices.ContainsFunc(spelling.Of(n.all[0]), holds), slices.ContainsFunc(n.all[1:], holds)
}
