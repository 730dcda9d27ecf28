package pattern

import (
	"path"
	"reflect"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
)

func mustParse(t *testing.T, text string) Pattern {
	t.Helper()
	p, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestParse(t *testing.T) {
	p := mustParse(t, `!a/\[id\]/*/**/*.go`)
	want := []Part{{Literal, "a"}, {Literal, "[id]"}, {Star, "*"}, {DoubleStar, "**"}, {Glob, "*.go"}}
	if !p.Exclude || !reflect.DeepEqual(p.Parts, want) || p.Prefix() != "a/[id]" {
		t.Errorf("got %+v with prefix %q", p, p.Prefix())
	}
	if _, ok := p.Literal(); ok {
		t.Error("a glob counts as literal")
	}
	for text, want := range map[string]string{".": ".", "*.go": ".", "!a/b/*": "a/b", "a/b": "a/b"} {
		if got := mustParse(t, text).Prefix(); got != want {
			t.Errorf("prefix of %q is %q, want %q", text, got, want)
		}
	}
	for text, want := range map[string]string{
		"": "clean", "/a": "clean", "a/../b": "clean", `\.\.`: "clean", "a/": "clean",
		"a[": "other half", "{a,b": "other half", "{a/b,c}": `cannot hold a "/"`,
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, want %q", text, err, want)
		}
	}
}

func TestEscape(t *testing.T) {
	for _, name := range []string{".", "a/b", "!a", `a\b/[id]/{x,y}*?`, "é/\xff*"} {
		p := mustParse(t, Escape(name))
		if got, ok := p.Literal(); !ok || got != name || p.Exclude {
			t.Errorf("%q came back as %q", name, got)
		}
	}
}

// paths returns every path of up to depth names.
func paths(names []string, depth int) []string {
	all := names
	if depth > 1 {
		all = nil
		below := paths(names, depth-1)
		for _, name := range names {
			all = append(all, name)
			for _, rest := range below {
				all = append(all, name+"/"+rest)
			}
		}
	}
	return all
}

func TestAgainstEnumeration(t *testing.T) {
	files := paths([]string{"a", "b", "ab"}, 4)
	var patterns []Pattern
	var covered [][]bool
	for _, text := range paths([]string{"a", "b", "*", "**", "a*", "*b"}, 2) {
		patterns = append(patterns, mustParse(t, text))
	}
	patterns = append(patterns, mustParse(t, "**/a/b"), mustParse(t, "**/a/**/b"))
	for _, p := range patterns {
		covers, reaches := make([]bool, len(files)), map[string]bool{}
		for i, file := range files {
			for at := file; at != "."; at = path.Dir(at) {
				covers[i] = covers[i] || doublestar.MatchUnvalidated(strings.TrimSuffix(p.Text, "/**"), at)
			}
			if p.Covers(file) != covers[i] {
				t.Errorf("%q covers %q: want %v", p.Text, file, covers[i])
			}
			for at := path.Dir(file); covers[i] && at != "."; at = path.Dir(at) {
				reaches[at] = true
			}
		}
		for _, dir := range paths([]string{"a", "b", "ab"}, 2) {
			if p.Reaches(dir) != reaches[dir] {
				t.Errorf("%q reaches %q: want %v", p.Text, dir, reaches[dir])
			}
		}
		covered = append(covered, covers)
	}
	for i, a := range patterns {
		for j, b := range patterns {
			want := false
			for k := range files {
				if covered[j][k] && !covered[i][k] && a.Contains(b) {
					t.Fatalf("%q does not contain %q", a.Text, b.Text)
				}
				want = want || covered[i][k] && covered[j][k]
			}
			if Overlap(a, b) != want {
				t.Errorf("%q overlaps %q: want %v", a.Text, b.Text, want)
			}
		}
	}
}

func TestOverlap(t *testing.T) {
	for pair, want := range map[string]bool{
		"**/*.pb.go **/*.css": false, "gen/*.go gen/*.h": false, "*.{js,map} *.{css,h}": false,
		"[a-m]* [n-z]*": false, "[!a]x ax*": false, "**/*.go src/*/x.h": false,
		"**/*.pb.go gen/*.go": true, "**/*.css out": true, "*.{js,c{ss,c}} a*.css": true,
		"[a-n]* [n-z]*": true, "[!a]* [!b]*": true, ". a": true, "*/.cache **/*.js": true,
	} {
		x, y, _ := strings.Cut(pair, " ")
		if a, b := mustParse(t, x), mustParse(t, y); Overlap(a, b) != want || Overlap(b, a) != want {
			t.Errorf("%s: want %v", pair, want)
		}
	}
}

func TestOverlappingFindsEveryPair(t *testing.T) {
	patterns := []Pattern{mustParse(t, ".")}
	for _, text := range paths([]string{"a", "a.go", `\[a`, "*", "**", "a*", "*.go", "*.pb.go", "*.h"}, 2) {
		patterns = append(patterns, mustParse(t, text))
	}
	found := map[[2]int]int{}
	for i, j := range Overlapping(patterns) {
		found[[2]int{i, j}]++
	}
	for j, b := range patterns {
		for i, a := range patterns[:j] {
			if n := found[[2]int{i, j}]; n > 1 || Overlap(a, b) != (n == 1) {
				t.Errorf("%q and %q came %d times", a.Text, b.Text, n)
			}
		}
	}
}

func TestCoversDoesNotAllocate(t *testing.T) {
	p := mustParse(t, "a/**/x?[0-9]/*.go")
	if n := testing.AllocsPerRun(10, func() { p.Covers("a/b/c/xy1/d.go") }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`!a/**/{b,c[d-f]}\*`, "a/b*")
	f.Fuzz(func(t *testing.T, text, file string) {
		p, err := Parse(text)
		if err != nil || len(text) > 100 {
			return
		}
		if !p.Reaches(p.Prefix()) {
			t.Errorf("%q does not reach its prefix", text)
		}
		Overlap(p, p)
		if q, err := Parse(Escape(file)); err == nil && !q.Covers(file) {
			t.Errorf("%q does not cover itself", file)
		}
	})
}
