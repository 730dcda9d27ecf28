package auth

import (
	"slices"
	"strings"
	"testing"
)

func TestPatterns(t *testing.T) {
	instances := []string{"", "bazel", "trusted", "pr-1", "pr-12", "branch-a%2Fb", "acme", "acme/trusted", "acme/x/trusted"}
	for _, test := range []struct {
		prefix, pattern string
		want            []string
	}{
		{"", "trusted", []string{"trusted"}},
		{"", "pr/1", []string{"pr-1"}},
		{"", "pr/*", []string{"pr-1", "pr-12"}},
		{"", "branch/a/b", []string{"branch-a%2Fb"}},
		{"", "branch/*", []string{"branch-a%2Fb"}},
		{"", "*", []string{"", "trusted", "pr-1", "pr-12", "branch-a%2Fb"}},
		{"", "instance:", []string{""}},
		{"acme", "instance:bazel", []string{"bazel"}},
		{"acme", "*", []string{"acme", "acme/trusted"}},
		{"*", "trusted", []string{"trusted", "acme/trusted", "acme/x/trusted"}},
		{"*", "*", instances},
	} {
		r := rights{Prefix: test.prefix, Read: []string{test.pattern}}
		must(t, r.check())
		got := slices.DeleteFunc(slices.Clone(instances), func(instance string) bool { return !r.match(r.Read, instance) })
		if !slices.Equal(got, test.want) {
			t.Errorf("%q under %q matches %q", test.pattern, test.prefix, got)
		}
	}
}

func TestAnonymousReadersInAFileFromWindows(t *testing.T) {
	p, err := parse([]byte("\uFEFF{\r\n\"anonymous\": {\"read\": [\"trusted\"]}\r\n}\r\n\r\n"))
	must(t, err)
	if grant, err := p.Authorize(t.Context(), "trusted"); err != nil || !grant.ReadResults || grant.WriteResults || grant.WriteBlobs {
		t.Errorf("%+v, %v", grant, err)
	}
	if _, err := p.Authorize(bearing(t, "mistyped"), "trusted"); err == nil {
		t.Error("a wrong token passed for none")
	}
}

func TestBadFiles(t *testing.T) {
	const (
		token = `"name": "a", "token": "secret-0123456789"`
		oidc  = `{"oidc": [{"provider": "github", "issuer": "https://issuer.example.com", "audience": "a"`
	)
	for text, want := range map[string]string{
		"":                             "ends too soon",
		"{\n\"tokens\": [,]}":          "line 2",
		"{\n\n\"tokens\": {}}":         "line 3: tokens cannot be a JSON object",
		`{} {}`:                        "more after",
		`{"token": []}`:                `unknown field "token"`,
		`{"tokens": [{"token": "x"}]}`: `"name"`,
		`{"tokens": [{"name": "a"}]}`:  "either",
		`{"tokens": [{"name": "a", "token": "secret"}]}`:               "at least 16",
		`{"tokens": [{"name": "a", "sha256": "secret"}]}`:              "64 hex digits",
		`{"tokens": [{` + token + `}, {` + token + `}]}`:               "tokens[1]",
		`{"tokens": [{` + token + `, "write": ["master"]}]}`:           `"master" is not a scope`,
		`{"tokens": [{` + token + `, "write": ["branch/a*"]}]}`:        "not a scope",
		`{"tokens": [{` + token + `, "write": ["instance:trusted"]}]}`: "ends in a scope",
		`{"tokens": [{` + token + `, "expires": "soon"}]}`:             "write a time",
		`{"anonymous": {"write": ["trusted"]}}`:                        "only read",
		oidc + `, "default_branch": "main"}]}`:                         `"repository"`,
		oidc + `, "repository": "a/b"}]}`:                              `"default_branch"`,
		oidc + `, "audience": ""}]}`:                                   `"audience"`,
		oidc + `, "issuer": "http://issuer.example.com"}]}`:            "https",
		oidc + `, "provider": "other"}]}`:                              `"gitlab"`,
	} {
		if _, err := parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestTheExampleLoads(t *testing.T) {
	p, err := Load("../../../../../deploy/server/access.json")
	if err != nil || len(p.issuers) != 2 || len(p.tokens) == 0 {
		t.Errorf("%+v, %v", p, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"anonymous": {"read": ["*"]}, "tokens": [{"name": "a", "token": "0123456789abcdef", "write": ["pr/*"]}]}`), "trusted")
	f.Fuzz(func(t *testing.T, data []byte, instance string) {
		p, err := parse(data)
		if err != nil {
			return
		}
		if grant, _ := p.Authorize(t.Context(), instance); grant.WriteBlobs || grant.WriteResults {
			t.Errorf("%q lets a caller with no token write", data)
		}
	})
}
