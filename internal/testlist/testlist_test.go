package testlist

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func savedForms(text string) map[string][]byte {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes([]byte(text))
	return map[string][]byte{
		"CRLF":     []byte(strings.ReplaceAll(text, "\n", "\r\n")),
		"CR":       []byte(strings.ReplaceAll(text, "\n", "\r")),
		"BOM":      []byte("\ufeff" + text),
		"UTF-16":   wide,
		"trailing": []byte(strings.ReplaceAll(text, "\n", " \t\n") + "\n# end\n"),
		"unended":  []byte(strings.TrimSpace(text)),
	}
}

func TestListsReadTheSameHoweverSaved(t *testing.T) {
	for form, data := range savedForms("a.js\n\n./тест/b c.js\n") {
		if got, err := Names("f", data); err != nil || !slices.Equal(got, []Name{{"a.js", 1}, {"тест/b c.js", 3}}) {
			t.Errorf("%s: %v, %v", form, got, err)
		}
	}
	want := map[string]Expectation{"a.js": {Fail, []string{"#1 :: x", "né"}, 1}, "b c.js": {Timeout, nil, 4}}
	for form, data := range savedForms("FAIL a.js :: né\nfail\ta.js :: #1 :: x\n\nTIMEOUT  b c.js\n") {
		if got, err := Expectations("f", data); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v, %v", form, got, err)
		}
	}
}

func TestBadExpectations(t *testing.T) {
	for text, want := range map[string]string{
		"a.js":                 `f:1: "a.js" is not`,
		"\nFLAKY a":            `f:2: "FLAKY a" is not`,
		"TIMEOUT a :: x":       "is not",
		"FAIL :: x":            "is not",
		"FAIL a\nFAIL ./a":     "f:2: this repeats line 1",
		"FAIL a :: x\nFAIL a":  "f:2: a is on line 1 too",
		"FAIL a\nTIMEOUT a":    "f:2: a is on line 1 too",
		"FAIL a\nFAIL caf\xe9": "f:2: this is not UTF-8",
	} {
		if _, err := Expectations("f", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestUpdateRefusesANameThatWouldNotBeReadBack(t *testing.T) {
	for file, test := range map[string]string{"nul\x00": "x", "caf\xe9": "x", "a": "caf\xe9", "b": "two\nlines", "c :: d": "x"} {
		updated, _, _, err := Update("f", nil, map[string]Expectation{file: {Kind: Fail, Tests: []string{test}}})
		if err == nil || !strings.Contains(err.Error(), "cannot be written on a line") {
			t.Errorf("%q, %q: got %q, %v", file, test, updated, err)
		}
	}
}

// FuzzUpdate checks that an update says what was found, and leaves every other file as it was.
func FuzzUpdate(f *testing.F) {
	f.Add([]byte("# why\nFAIL a :: x\nTIMEOUT b\n"), "a", "y")
	f.Add([]byte("FAIL a"), "c :: d", "y")
	f.Fuzz(func(t *testing.T, data []byte, file, test string) {
		before, err := Expectations("f", data)
		if err != nil || test == "" {
			return
		}
		updated, _, _, err := Update("f", data, map[string]Expectation{file: {Kind: Fail, Tests: []string{test}}})
		if err != nil {
			return
		}
		after, err := Expectations("f", updated)
		before[file] = Expectation{Kind: Fail, Tests: []string{test}}
		if err != nil || len(after) != len(before) {
			t.Fatalf("%q: %v", updated, err)
		}
		for file, want := range before {
			if got := after[file]; got.Kind != want.Kind || !slices.Equal(got.Tests, want.Tests) {
				t.Fatalf("%q: %s is %v, want %v", updated, file, got, want)
			}
		}
	})
}

var anyName = rapid.StringMatching(`(a/|é/)?[a-c0-9.]{1,3}`)

func TestChunksCoverEveryFileOnceAndANewOneChangesOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfNDistinct(anyName, 1, 200, rapid.ID).Draw(t, "names")
		size := rapid.IntRange(1, 30).Draw(t, "size")
		before := Chunks(slices.Sorted(slices.Values(names[1:])), size)
		slices.Sort(names)
		after := Chunks(names, size)
		if !slices.Equal(slices.Concat(after...), names) || slices.ContainsFunc(after, func(c []string) bool { return len(c) == 0 || len(c) > size*3/2 }) {
			t.Fatalf("got %q", after)
		}
		changed := slices.DeleteFunc(before, func(old []string) bool {
			return slices.ContainsFunc(after, func(c []string) bool { return slices.Equal(c, old) })
		})
		if len(changed) > 1 {
			t.Fatalf("one new name changed %q", changed)
		}
	})
}

func TestChunksAreAboutTheirSize(t *testing.T) {
	var names []string
	for i := range 300 {
		names = append(names, fmt.Sprintf("test/%03d.js", i))
	}
	if n := len(Chunks(names, 30)); n != 9 {
		t.Errorf("got %d chunks", n)
	}
}

// A seed that was printed once must give the same order in every later version.
func TestShuffleIsFixed(t *testing.T) {
	for seed, want := range map[string]string{"1": "aebcdf", "2": "cdafbe"} {
		if got := strings.Join(Shuffle(strings.Split("abcdef", ""), seed), ""); got != want {
			t.Errorf("seed %s: got %s, want %s", seed, got, want)
		}
	}
}
