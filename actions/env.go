package actions

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// networkEnv is what a step with network gets of the user's settings, outside its key.
var networkEnv = []string{
	"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO",
}

const defaultPath = "/usr/local/bin:/usr/bin:/bin"

// matchingEnv returns, sorted, the user's variables that match globs.
func (c *Cache) matchingEnv(globs []string) []string {
	if len(globs) == 0 {
		return nil
	}
	var names []string
	for name := range c.env {
		if matchesName(globs, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// declaredEnv yields the keyed variables in a fixed order; of two with one name, the later holds.
func (a *Action) declaredEnv(yield func(name, value string)) {
	for _, name := range a.matchingEnv(a.step.PassEnv) {
		if !matchesName(a.step.Secrets, name) && !matchesName(a.step.UnkeyedEnv, name) {
			yield(name, a.env[name])
		}
	}
	for _, env := range [...]map[string]string{a.step.Env, a.ModeEnv} {
		if len(env) > 0 {
			for _, name := range slices.Sorted(maps.Keys(env)) {
				yield(name, env[name])
			}
		}
	}
}

func (a *Action) keyedEnv() map[string]string {
	env := map[string]string{"LANG": "C.UTF-8", "TZ": "UTC", "TQ_STEP": a.step.Name}
	a.declaredEnv(func(name, value string) { env[name] = value })
	return env
}

// searchPath returns the step's PATH.
func (a *Action) searchPath() string {
	return cmp.Or(a.ModeEnv["PATH"], a.step.Env["PATH"], a.env["PATH"], defaultPath)
}

// Secrets returns the values that must not be shown or kept, longest first.
func (a *Action) Secrets() []string {
	var values []string
	for _, name := range a.matchingEnv(a.step.Secrets) {
		// A value read from a file often ends in a newline that is not printed with it.
		if value := strings.TrimSpace(a.env[name]); value != "" {
			values = append(values, value)
		}
	}
	slices.SortFunc(values, func(x, y string) int { return len(y) - len(x) })
	return values
}
