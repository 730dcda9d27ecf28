// Package env says which of the user's variables a step gets, and which of them are in its key.
package env

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/command"

	"github.com/tq/tq/actions/internal/checkout"
	"github.com/tq/tq/actions/spec"
)

const defaultPath = "/usr/local/bin:/usr/bin:/bin"

// networkNames is the user's settings that a step with network gets, outside its key.
var networkNames = []string{
	"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO",
}

// Sources is where one step's variables come from.
type Sources struct {
	Checkout *checkout.Checkout // has the user's
	Step     *spec.Step
	Mode     map[string]string
}

// Declared yields the keyed variables that the WORKSPACE asks for, in a fixed order. Of two with one name, the later holds.
func (s Sources) Declared(yield func(name, value string)) {
	for _, name := range s.Checkout.Variables(s.Step.PassEnv) {
		if !command.MatchesVariable(s.Step.Secrets, name) && !command.MatchesVariable(s.Step.UnkeyedEnv, name) {
			yield(name, s.Checkout.Env[name])
		}
	}
	for _, env := range [...]map[string]string{s.Step.Env, s.Mode} {
		if len(env) > 0 {
			for _, name := range slices.Sorted(maps.Keys(env)) {
				yield(name, env[name])
			}
		}
	}
}

// Keyed returns all the variables that are in the key.
func (s Sources) Keyed() map[string]string {
	env := map[string]string{"CI": "true", "LANG": "C.UTF-8", "TZ": "UTC", "TQ_STEP": s.Step.Name}
	if s.Step.Invocation.Write { // under CI, test runners write no snapshot
		delete(env, "CI")
	}
	s.Declared(func(name, value string) { env[name] = value })
	return env
}

// Stored is Keyed with digests in place of the user's own values, which may be secrets that nobody declared.
func (s Sources) Stored() map[string]string {
	env := s.Keyed()
	for _, name := range s.Checkout.Variables(s.Step.PassEnv) {
		if value, keyed := env[name]; keyed && value == s.Checkout.Env[name] {
			env[name] = "(passed) " + cas.Sum([]byte(name+"="+value)).Hex()
		}
	}
	return env
}

// Unkeyed returns the variables that the step passes through outside its key, secrets included.
func (s Sources) Unkeyed() map[string]string {
	return s.pass(slices.Concat(s.Step.UnkeyedEnv, s.Step.Secrets))
}

// Network returns the user's proxies and certificates, if the step has the network.
func (s Sources) Network() map[string]string {
	if !s.Step.Network {
		return map[string]string{}
	}
	return s.pass(networkNames)
}

func (s Sources) pass(globs []string) map[string]string {
	env := map[string]string{}
	for _, name := range s.Checkout.Variables(globs) {
		env[name] = s.Checkout.Env[name]
	}
	return env
}

// Path returns the step's PATH.
func (s Sources) Path() string {
	return cmp.Or(s.Mode["PATH"], s.Step.Env["PATH"], s.Checkout.Env["PATH"], defaultPath)
}

// SecretsSet returns the names of the step's secrets that the user has set.
func (s Sources) SecretsSet() []string { return s.Checkout.Variables(s.Step.Secrets) }
