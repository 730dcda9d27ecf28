package scope

import (
	"strings"
	"testing"
)

func TestParseRefuses(t *testing.T) {
	for _, text := range []string{"", "master", "pr", "pr/", "pr/0", "pr/07", "pr/+7", "pr/x", "pr/1/2", "branch/", "branch/a b", "branch/a\nb", "branch/\xff", "trusted/x"} {
		if s, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) = %q, want an error", text, s)
		}
	}
}

func TestInstance(t *testing.T) {
	for _, c := range []struct {
		scope        Scope
		prefix, want string
	}{
		{Trusted, "", "trusted"},
		{Local, "acme/", "acme/local"},
		{"pr/12", "acme/web", "acme/web/pr-12"},
		{"branch/blobs", "", "branch-blobs"},
		{"branch/x/trusted", "", "branch-x%2Ftrusted"},
		{"branch/x%2Ftrusted", "", "branch-x%252Ftrusted"},
		{"branch/fix-é", "", "branch-fix-%C3%A9"},
	} {
		if got := c.scope.Instance(c.prefix); got != c.want {
			t.Errorf("%q.Instance(%q) = %q, want %q", c.scope, c.prefix, got, c.want)
		}
		if got, ok := FromInstance(c.want); !ok || got != c.scope {
			t.Errorf("FromInstance(%q) = %q, %t, want %q", c.want, got, ok, c.scope)
		}
	}
}

func TestFromInstanceRefusesOtherSpellings(t *testing.T) {
	for _, instance := range []string{"", "main", "trusted/", "trusted/x", "%74rusted", "pr%2F1", "pr-01", "branch-a%2fb", "branch-%61", "branch-%", "branch-"} {
		if s, ok := FromInstance(instance); ok {
			t.Errorf("FromInstance(%q) = %q, want no scope", instance, s)
		}
	}
}

func FuzzInstance(f *testing.F) {
	for _, seed := range []string{"trusted", "pr/1", "pr-1", "branch/a/b+c", "branch-a%2Fb"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := Parse(text); err == nil {
			instance := s.Instance("prefix")
			if back, _ := FromInstance(instance); back != s || strings.Count(instance, "/") != 1 {
				t.Errorf("%q became %q and then %q", s, instance, back)
			}
		}
		if s, ok := FromInstance(text); ok && !strings.HasSuffix(text, s.Instance("")) {
			t.Errorf("%q is a second spelling of %q", text, s)
		}
	})
}
