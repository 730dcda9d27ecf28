package env

import (
	"cmp"
	"iter"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tq/tq/actions/internal/checkout"
	"github.com/tq/tq/actions/spec"
)

// minImplied is the least length of a value that is masked in a step which was not given it as a secret.
// A shorter one would also match much that is harmless.
const minImplied = 8

func values(c *checkout.Checkout, globs []string) (all []string) {
	for _, name := range c.Variables(globs) {
		// A value read from a file often ends in a newline that is not printed with it.
		if value := strings.TrimSpace(c.Env[name]); value != "" {
			all = append(all, value)
		}
	}
	return all
}

func distinct(values []string) []string {
	slices.SortFunc(values, func(x, y string) int { return cmp.Or(len(y)-len(x), strings.Compare(x, y)) })
	return slices.Compact(values)
}

// ProjectSecrets returns the values of the secrets of all steps.
func ProjectSecrets(c *checkout.Checkout, project *spec.Project) []string {
	var globs []string
	for _, step := range project.Steps {
		globs = append(globs, step.Secrets...)
	}
	slices.Sort(globs)
	return distinct(values(c, slices.Compact(globs)))
}

// Reaching returns the values of the secrets that the step gets, or can read in what its needs have written.
func (s Sources) Reaching(needs iter.Seq[*spec.Step], inPlace bool) []string {
	all := values(s.Checkout, s.Step.Secrets)
	for need := range needs {
		if !need.Shareable && (need.HasOutputs() || inPlace) {
			all = append(all, values(s.Checkout, need.Secrets)...)
		}
	}
	return distinct(all)
}

var credentialName = regexp.MustCompile(`(?i)token|password|secret|auth`)

// Masked returns the values that the step must not show or store, longest first: the secrets
// that reach it, the project's others, and the credentials that tq gives it for the network.
func (s Sources) Masked(reaching, project []string, tools []*spec.Tool) []string {
	implied := slices.Clone(project)
	if s.Step.Network {
		globs := slices.Clone(networkNames)
		for _, tool := range tools {
			globs = append(globs, tool.NetworkEnv...)
		}
		for name, value := range s.pass(globs) {
			implied = append(implied, credentials(name, value)...)
		}
	}
	return distinct(append(slices.DeleteFunc(implied, func(value string) bool { return len(value) < minImplied }), reaching...))
}

var userInfo = regexp.MustCompile(`(?:^|://)([^/@\s]+)@`)

// credentials returns the secret parts of a setting for the network.
func credentials(name, value string) (found []string) {
	if credentialName.MatchString(name) && !strings.HasPrefix(value, "/") {
		found = append(found, strings.TrimSpace(value))
	}
	for _, match := range userInfo.FindAllStringSubmatch(value, -1) {
		_, password, _ := strings.Cut(match[1], ":")
		decoded, _ := url.PathUnescape(password)
		found = append(found, match[1], password, decoded)
	}
	return found
}
