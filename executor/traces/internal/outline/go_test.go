package outline

import (
	"slices"
	"strings"
	"testing"
)

const sample = `//go:build linux

package p

import "os"

type T[X any] struct {
	A
	B
}

var hook = func() int { return 1 }

// Doc.
func (t *T[X]) M(n int) int { return n + 2 }

func init() { os.Exit(3) }

func init() { os.Exit(4) }

func TestA(t *testing.T) { t.Log(5) }
`

func parse(t *testing.T, source string) *Outline {
	t.Helper()
	o, err := Parse("p_test.go", []byte(source))
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestAnEditIsLaidToItsPart(t *testing.T) {
	before := parse(t, sample)
	for _, c := range []struct{ old, replacement, want string }{
		{"// Doc.", "// Other\n// words.", ""},
		{"n + 2", "n +\n\t\t3", "T.M"},
		{"Exit(4)", "Exit(5)", "init#2"},
		{"Log(5)", "Log(6)", "TestA"},
		{"// Doc.", "func TestB(*testing.T) {} // new\n", "TestB"},
		{"// Doc.", "func Testify() {}", "declarations Testify"},
		{"// Doc.", "func TestMain(m *testing.M) {}", "declarations TestMain"},
		{"// Doc.", "func TestMain(t *testing.T) {}", "TestMain"},
		{"// Doc.", "func (T[X]) String() string { return `` }", "declarations T.String"},
		{"// Doc.", "//go:noinline", "declarations"},
		{"linux", "darwin", "declarations"},
		{"(t *T[X])", "(t T[X])", "declarations"},
		{"A\n\tB", "A B", "declarations"},
		{"return 1", "return 2", "declarations"},
		{`"os"`, `os "other/os"`, "declarations"},
	} {
		after := parse(t, strings.Replace(sample, c.old, c.replacement, 1))
		var changed []string
		if after.Declarations != before.Declarations {
			changed = append(changed, "declarations")
		}
		for _, f := range after.Functions {
			if !slices.ContainsFunc(before.Functions, func(old Function) bool { return old.Name == f.Name && old.Hash == f.Hash }) {
				changed = append(changed, f.Name)
			}
		}
		if got := strings.Join(changed, " "); got != c.want {
			t.Errorf("%q for %q changes %q, want %q", c.replacement, c.old, got, c.want)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean, saved := parse(t, sample), parse(t, "\ufeff"+strings.ReplaceAll(sample, "\n", "\r\n"))
	if clean.Declarations != saved.Declarations || clean.Functions[0].First != saved.Functions[0].First {
		t.Error("a byte-order mark and CRLF change the outline")
	}
}

func TestIndivisible(t *testing.T) {
	for source, want := range map[string]bool{
		sample:                                 false,
		"package p\n// int f();\nimport \"C\"": true,
		"package p\nfunc f() {\n//line other.y:7\nf()\n}": true,
	} {
		if parse(t, source).Indivisible != want {
			t.Errorf("want %t of %q", want, source)
		}
	}
}

func TestHeader(t *testing.T) {
	for edit, matters := range map[[2]string]bool{
		{"n + 2", "n + 3"}: false, {"linux", "darwin"}: true, {"package p", "package q"}: true, {`"os"`, `"os`}: true,
	} {
		if differs := Header([]byte(sample)) != Header([]byte(strings.Replace(sample, edit[0], edit[1], 1))); differs != matters {
			t.Errorf("%q: differs is %t", edit, differs)
		}
	}
}

func TestReach(t *testing.T) {
	g := NewGraph([]*Outline{parse(t, `package p
type fake struct{}
type holder struct{ f fake }
type level int
type alias = Real
const ( low level = iota; high )
var table = []func(){inTable}
var Exported = forOutsiders
func (fake) Read() { deep() }
func (level) String() string { return "" }
func (Real) Extra() {}
func (alias) Other() {}
func deep() { deep() }
func inTable() {}
func forOutsiders() {}
func setUp() {}
func unused() {}
func Helper() {}
func TestMain(m *testing.M) { setUp() }
func TestFake(t *testing.T) { use(holder{}) }
func TestLevel(t *testing.T) { print(high) }
`), parse(t, `package p_test
type Real struct{}
func TestOutside(t *testing.T) { p.Helper() }
`)})
	for test, want := range map[string]string{
		"":            "Real.Extra TestMain alias.Other forOutsiders inTable setUp",
		"TestFake":    "TestFake deep fake.Read",
		"TestLevel":   "TestLevel level.String",
		"TestOutside": "Helper TestOutside",
	} {
		functions := g.From(test)
		if test == "" {
			functions = g.Shared()
		}
		var got []string
		for _, f := range functions {
			got = append(got, f.Name)
		}
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("%q reaches %q, want %q", test, got, want)
		}
	}
}

// A new declaration must show, whatever stands before it.
func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add("package p; func () m() {}; func TestA() {}")
	f.Fuzz(func(t *testing.T, source string) {
		before, err := Parse("p_test.go", []byte(source))
		if err != nil {
			return
		}
		NewGraph([]*Outline{before}).Shared()
		if after, err := Parse("p_test.go", []byte(source+"\nvar x int\n")); err == nil && after.Declarations == before.Declarations {
			t.Error("a new variable changes nothing")
		}
	})
}
