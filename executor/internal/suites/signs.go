package suites

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/hostpath"
)

// An Exclusion is a test file that cannot share a process, and why.
type Exclusion struct {
	File string `json:"file"`
	Why  string `json:"why"`
}

// WithSigns returns those of a suite's files whose text has one of its signs, or of the tools'.
func WithSigns(project *spec.Project, sharing *spec.Sharing, files []string) (found []Exclusion, _ error) {
	signs := slices.Clone(sharing.Signs)
	for _, tool := range project.Tools {
		signs = append(signs, tool.Signs...)
	}
	var patterns []*regexp.Regexp
	for _, sign := range signs {
		patterns = append(patterns, regexp.MustCompile("(?m)"+sign)) // the WORKSPACE was checked when it was loaded
	}
	for _, file := range files {
		data, err := os.ReadFile(hostpath.Join(project.Root, file))
		if err == nil {
			data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
		}
		if err != nil {
			return nil, err
		}
		text := strings.ReplaceAll(string(data), "\r\n", "\n")
		for _, pattern := range patterns {
			if at := pattern.FindStringIndex(text); at != nil {
				found = append(found, Exclusion{file, fmt.Sprintf("line %d has %.60q", 1+strings.Count(text[:at[0]], "\n"), strings.TrimSpace(text[at[0]:at[1]]))})
				break
			}
		}
	}
	return found, nil
}

// Without returns the files that are not excluded.
func Without(files []string, excluded []Exclusion) []string {
	out := map[string]bool{}
	for _, x := range excluded {
		out[x.File] = true
	}
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool { return out[file] })
}
