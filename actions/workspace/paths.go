package workspace

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/internal/hostpath"
)

// Normalize turns a user's pattern, which is relative to the workspace folder
// dir or starts with "//", into a valid one that is relative to the root.
func Normalize(dir, text string) (string, error) {
	p, err := parsePattern(dir, text)
	return p.Text, err
}

func parsePattern(dir, text string) (pattern.Pattern, error) {
	body, exclude := strings.CutPrefix(text, "!")
	if up := strings.LastIndex(body+"/", "/../"); up >= 0 && strings.ContainsAny(body[:up], "*?{") {
		return pattern.Pattern{}, fmt.Errorf(`%q has ".." after a wildcard; start it with "//" to name a path from the root`, text)
	}
	body, err := resolvePath(pattern.Escape(dir), body)
	if err != nil {
		return pattern.Pattern{}, err
	}
	if strings.HasPrefix(body, "!") {
		body = `\` + body
	}
	if exclude {
		body = "!" + body
	}
	return pattern.Parse(body)
}

// resolvePath turns a path that is relative to dir, or starts with "//", into a
// clean one that is relative to the root.
func resolvePath(dir, text string) (string, error) {
	rest, fromRoot := strings.CutPrefix(text, "//")
	switch {
	case text == "":
		return "", errors.New(`a path is empty; "." is the folder itself`)
	case strings.IndexByte(text, 0) >= 0:
		return "", fmt.Errorf("%q holds a NUL", text)
	case hostpath.IsAbs(rest) || isHome(text):
		return "", fmt.Errorf(`%q is outside the workspace; a path from its root starts with "//"`, text)
	case hostpath.HasVolumes && strings.Contains(rest, `\`):
		return "", fmt.Errorf("%q has a backslash; write paths with \"/\", on Windows too", text)
	case fromRoot || dir == ".":
		rest = path.Clean(rest)
	default:
		rest = path.Join(dir, rest)
	}
	if rest == ".." || strings.HasPrefix(rest, "../") {
		return "", fmt.Errorf("%q leaves the workspace", text)
	}
	return rest, nil
}

func isHome(text string) bool { return text == "~" || strings.HasPrefix(text, "~/") }

func isHostPath(text string) bool { return hostpath.IsAbs(text) && !strings.HasPrefix(text, "//") }
