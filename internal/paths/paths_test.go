package paths

import (
	"slices"
	"testing"
)

func TestRel(t *testing.T) {
	for _, c := range []struct{ dir, path, want string }{
		{"/a", "/a", "."}, {"/a", "/a/b/c", "b/c"}, {"/a", "/ab", ""}, {"/", "/a", "a"}, {".", ".a/b", ".a/b"}, {"a", "b/a", ""},
	} {
		got, inside := Rel(c.dir, c.path)
		if got != c.want || inside != (c.want != "") || Within(c.path, c.dir) != inside {
			t.Errorf("Rel(%q, %q) = %q, %v", c.dir, c.path, got, inside)
		}
	}
}

func TestUpwardsEndsAtTheTop(t *testing.T) {
	for path, want := range map[string][]string{"a/b": {"a/b", "a", "."}, "/a": {"/a", "/"}, ".": {"."}} {
		if got := slices.Collect(Upwards(path)); !slices.Equal(got, want) {
			t.Errorf("%s: got %q", path, got)
		}
	}
}

func TestMatchesName(t *testing.T) {
	for name, want := range map[string]bool{"APP_X": true, "a.md": true, "APP": false, "": false} {
		if MatchesName([]string{"APP_*", "*.md"}, name) != want {
			t.Errorf("%q: want %v", name, want)
		}
	}
}
