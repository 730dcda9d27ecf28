package auth

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tq/tq/actions/scope"
)

// rights lists the scopes that a caller may read and write, under one prefix of instance names.
type rights struct {
	Prefix string   `json:"prefix"`
	Read   []string `json:"read"`
	Write  []string `json:"write"`
}

// otherInstance is the prefix of a pattern for an instance name that does not end in a scope.
const otherInstance = "instance:"

func (r rights) check() error {
	if r.Prefix != strings.Trim(r.Prefix, "/") {
		return fmt.Errorf("the prefix %q may not start or end with a slash", r.Prefix)
	}
	for _, pattern := range slices.Concat(r.Read, r.Write) {
		if name, ok := strings.CutPrefix(pattern, otherInstance); ok {
			if s, scoped := scope.FromInstance(name); scoped {
				return fmt.Errorf("%q ends in a scope: write %q, and the rest as the prefix", pattern, s)
			}
			continue
		}
		if pattern == "*" || pattern == "pr/*" || pattern == "branch/*" {
			continue
		}
		if _, err := scope.Parse(pattern); err != nil || strings.Contains(pattern, "*") {
			return fmt.Errorf("%q is not a scope: write trusted, local, pr/NUMBER, pr/*, branch/NAME, branch/*, instance:NAME or *", pattern)
		}
	}
	return nil
}

func (r rights) match(patterns []string, instance string) bool {
	anyPrefix := r.Prefix == "*"
	s, scoped := scope.FromInstance(instance)
	if !scoped {
		return slices.Contains(patterns, otherInstance+instance) || slices.Contains(patterns, "*") && (anyPrefix || instance == r.Prefix)
	}
	if !anyPrefix && s.Instance(r.Prefix) != instance {
		return false
	}
	kind, _, _ := strings.Cut(string(s), "/")
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return pattern == "*" || pattern == string(s) || pattern == kind+"/*"
	})
}
