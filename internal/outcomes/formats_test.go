package outcomes

import (
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/tq/tq/executor/journal"
)

var formats = []string{"go", "tap", "junit", "jest", "trx", "ctrf"}

func sample(t testing.TB, format string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/sample." + strings.Replace(format, "go", "go.json", 1))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestSamples(t *testing.T) {
	for format, tc := range map[string]struct {
		first time.Duration
		want  map[string]string
	}{
		"go": {1500 * time.Millisecond, map[string]string{"shop|TestCafé": "passed", "shop|TestTotal": "failed: want 3"}},
		"tap": {1500 * time.Millisecond, map[string]string{
			"|café": "passed", "cart|inner": "passed", "cart|total": "failed: want 3\ngot 4", "|cart": "failed",
			"|test 3": "failed: in test file", "|later": "skipped: no database",
		}},
		"junit": {1200500 * time.Millisecond, map[string]string{
			"shop.CartTest|café": "passed", "shop.CartTest|total": "failed: want 3\nat CartTest.total",
			"shop.CartTest|wobbly": "passed: once", "shop.CartTest|later": "skipped: no database",
		}},
		"trx": {25*time.Hour + 123500*time.Millisecond, map[string]string{
			"Shop.Cart|Café": "passed", "Shop.Sums|Total (1)": "passed", "Shop.Sums|Total (2)": "failed: want 3\nat Total()",
			"Shop.Cart|Later": "skipped: no database", "Shop.Cart|Slow": "failed: Timeout",
		}},
		"jest": {1500 * time.Millisecond, map[string]string{
			"shop|café": "passed", "shop > cart|total": "failed: want 3", "|later": "skipped: todo", "broken.test.js|(suite)": "failed: no such module",
		}},
		"ctrf": {1500 * time.Millisecond, map[string]string{
			"shop|café": "passed", "shop > cart|total": "failed: want 3\nat total", "|later": "skipped: pending",
		}},
	} {
		t.Run(format, func(t *testing.T) {
			tests := read(format, sample(t, format))
			expect(t, tests, tc.want)
			if got := tests.Cases[0].Duration; got != tc.first {
				t.Errorf("the first test took %v, want %v", got, tc.first)
			}
		})
	}
}

func TestSavedAnotherWay(t *testing.T) {
	encode := func(e encoding.Encoding, label, text string) string {
		text, err := e.NewEncoder().String(strings.Replace(text, "UTF-8", label, 1))
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for _, format := range formats {
		clean := sample(t, format)
		variants := map[string]string{
			"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
			"byte-order mark": "\ufeff" + clean,
			"blank lines":     "\n" + strings.ReplaceAll(clean, "\n", "\n\n"),
			"no last newline": strings.TrimSpace(clean),
			"UTF-16":          encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "UTF-16", clean),
		}
		if clean[0] == '<' {
			variants["Latin-1"] = encode(charmap.ISO8859_1, "ISO-8859-1", clean)
			variants["UTF-8 that says UTF-16"] = encode(unicode.UTF8, "utf-16", clean)
		}
		for name, text := range variants {
			got := new(journal.Tests)
			readInto(format, "report", iotest.OneByteReader(strings.NewReader(text)), got)
			if want := read(format, clean); !reflect.DeepEqual(got, want) {
				t.Errorf("%s with %s:\n got %+v\nwant %+v", format, name, got, want)
			}
		}
	}
}

func TestReportCutAnywhereIsNamed(t *testing.T) {
	for _, format := range formats {
		whole := strings.TrimSpace(sample(t, format))
		end := len(whole)
		if format == "tap" { // its last line is a test point from its first word on
			end = strings.LastIndex(whole, "ok 4")
		}
		for n := range end {
			if got := read(format, whole[:n]); len(got.Problems) == 0 || !strings.HasPrefix(got.Problems[0], "report: ") {
				t.Errorf("%s cut after %q gives %+v", format, whole[:n], got)
			}
		}
	}
}

func TestDamagedReports(t *testing.T) {
	for _, tc := range []struct {
		format, text string
		want         map[string]string
		problems     []string
	}{
		{
			"junit", "<testsuite><testcase name='a'><failure message='\x1b[1mx\x00&#x1b;[0my&#1;'>\xff\x07z&#27;[31m!\uffff</failure>" +
				"<system-out>\x01\x1b[0m</system-out></testcase><testcase name='b'/></testsuite>",
			map[string]string{"|a": "failed: xy\n\ufffdz!", "|b": "passed"}, nil,
		},
		{
			"junit", "<testsuite><testcase name='a'/><testcase name='b'><error message='boom'>at b",
			map[string]string{"|a": "passed", "|b": "failed: boom"}, []string{"is cut off"},
		},
		{"junit", "<testsuite><testcase name='a'>", nil, []string{"is cut off"}},
		{"junit", "<testsuite>\n<testcase name=a/>", nil, []string{"is malformed at line 2"}},
		{"junit", "<testsuite name='s' errors='1'/>", nil, []string{"lists none"}},
		{"junit", "<testsuite name='s' errors='1'><error message='no browser'/></testsuite>", map[string]string{"s|(suite)": "failed: no browser"}, nil},
		{
			"junit", "<testsuite><testcase name='a'><skipped message='=== RUN   a&#xA;  why&#xA;--- SKIP: a (0.00s)&#xA;'/></testcase>" +
				"<testcase name='b'><failure message='Failed'>=== RUN   b&#xA;  want 3&#xA;</failure></testcase></testsuite>",
			map[string]string{"|a": "skipped: why", "|b": "failed: Failed\nwant 3"}, nil,
		},
		{"junit", "<html/>", nil, []string{"begins with <html>"}},
		{"junit", " \n", nil, []string{"is empty"}},
		{"junit", "<?xml version='1.0' encoding='x-none'?><testsuite/>", nil, []string{"unknown encoding"}},
		{"junit", strings.Repeat("<testsuite>", 1000), nil, []string{"over 256 deep"}},
		{"trx", `<TestRun><ResultSummary outcome="Failed"><RunInfo outcome="Error"><Text>host crashed</Text></RunInfo></ResultSummary></TestRun>`, nil, []string{"host crashed"}},
		{"ctrf", `{"results":{"tests":[{"name":"a","status":"good"},7]}}`, nil, []string{`unknown status "good"`, "number for an object", "unknown status"}},
		{"ctrf", `{"results":{"summary":{"failed":2.0},"tests":[]}}`, nil, []string{"lists none"}},
		{"ctrf", `{"tests":[]}`, nil, []string{"results.tests"}},
		{"tap", "1..3\nok 1 a\nBail out! no database\nok 2 b\n", map[string]string{"|a": "passed"}, []string{"bailed out: no database"}},
		{"tap", "1..3\nok 1 a\n", map[string]string{"|a": "passed"}, []string{"planned 3 tests and reported 1"}},
		{"tap", "    1..2\n    ok 1 b\nok 1 a\n1..1\n", map[string]string{"a|b": "passed", "|a": "passed"}, []string{`"a" planned 2`}},
		{
			"tap", "# Subtest: s\n    # Subtest: a\n    ok 1 - a\n    # Subtest: b\n",
			map[string]string{"s|a": "passed", "s|b": "failed: never ended", "|s": "failed: never ended"}, []string{"no plan"},
		},
		{"tap", "ok 1 a\n1..1\nok 1 b\n1..1\nTAP version 13\n1..1\nok 1 c\n1..1\nok 1 d\n", map[string]string{"|a": "passed", "|b": "passed", "|c": "passed", "|d": "passed"}, nil},
		{"tap", "1..0 # Skipped: no database\n", map[string]string{"|(suite)": "skipped: no database"}, nil},
		{"tap", "okay\n", nil, []string{"holds no TAP"}},
		{"go", "ok  \tshop\t0.1s\n", nil, []string{"with -json"}},
		{
			"go", `{"Action":"run","Package":"p","Test":"TestA"}` + "\n" + `{"Action":"pass","Pack`,
			map[string]string{"p|TestA": "failed: never ended"}, []string{"line 2 is cut off", "package p never ended"},
		},
		{"xunit", "", nil, []string{"unknown format"}},
	} {
		t.Run(tc.format, func(t *testing.T) { expect(t, read(tc.format, tc.text), tc.want, tc.problems...) })
	}
}

func TestLongMessageKeepsBothEnds(t *testing.T) {
	text := "<testsuite><testcase name='a'><failure>first\n" + strings.Repeat("é\n", 100_000) + "last</failure></testcase></testsuite>"
	got := read("junit", text).Cases[0].Message
	if len(got) > maxMessage || !utf8.ValidString(got) || !strings.HasPrefix(got, "first") || !strings.HasSuffix(got, "last") || strings.Count(got, elision) != 1 {
		t.Errorf("message of %d bytes: %q", len(got), got)
	}
}

func TestSizeLimit(t *testing.T) {
	f, err := os.Create(filepath.Join(t.TempDir(), "huge"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if err := f.Truncate(maxReport + 1); err != nil {
		t.Fatal(err)
	}
	tests := new(journal.Tests)
	readInto("junit", "file", f, tests)
	if offset, _ := f.Seek(0, io.SeekCurrent); offset != 0 {
		t.Errorf("read %d bytes before refusing", offset)
	}
	readInto("tap", "stream", &limitedReader{r: f, left: 1 << 20}, tests) // a stream has no size; a lower limit is quicker
	expect(t, tests, nil, "file: is over the limit of 256 MiB", "stream: is over the limit of 256 MiB")
}

func TestReadableKeepsOtherText(t *testing.T) {
	for format, log := range map[string]string{"tap": sample(t, "go"), "go": strings.Repeat("x", 3*maxLine) + "\n{}\nend"} {
		var got strings.Builder
		if err := Readable(format, &got, strings.NewReader(log)); err != nil || got.String() != log {
			t.Errorf("%s: the log changed, or %v", format, err)
		}
	}
}

func TestRerunCommands(t *testing.T) {
	failed := func(suite, name string) *journal.Tests {
		return &journal.Tests{Cases: []journal.Test{{Suite: suite, Name: name, Outcome: journal.TestFailed}}}
	}
	sh := func(script string) []string { return []string{"sh", "-ec", script} }
	for _, tc := range []struct {
		format    string
		tests     *journal.Tests
		cmd, want []string
	}{
		{"go", failed("m/a", "TestA"), strings.Fields("go test -C d -race -tags x -json ./... -update -args -v"), strings.Fields("go test -C d m/a -race -tags x -update -run ^TestA$ -args -v")},
		{"go", failed("m/a", buildCase), strings.Fields("go test -json -run X ./..."), strings.Fields("go test m/a -run X")},
		{"go", failed("command-line-arguments", "TestA"), strings.Fields("go test -json a_test.go"), strings.Fields("go test a_test.go -run ^TestA$")},
		{"go", failed("m/a", "TestA/it's"), sh(`cd "$D" && X=1 go test -json ./... >log`), sh(`cd "$D" && X=1 go test m/a -run '^TestA$/^it'"'"'s$' >log`)},
		{"tap", failed("", "a"), sh(`node --test t/*.js`), sh(`node --test '--test-name-pattern=^\s*(a)\s*$' t/*.js`)},
		{"junit", failed("t.m", "test_a[x y]"), sh(`uv run pytest "-q"`), []string{"uv", "run", "pytest", "-q", "-k", "m and test_a"}},
		{"go", failed("m/a", "TestA"), sh("go test -json $FLAGS"), nil},
		{"go", failed("m/a", "TestA"), sh("go test -json ./a; go test -json ./b"), nil},
		{"go", failed("m/a", "TestA"), sh("go test 'unclosed"), nil},
		{"junit", failed("a", "b"), sh("make test"), nil},
		{"go", new(journal.Tests), strings.Fields("go test -json"), nil},
	} {
		if got := Rerun(tc.format, tc.cmd, tc.tests); !slices.Equal(got, tc.want) {
			t.Errorf("Rerun(%q) = %q, want %q", tc.cmd, got, tc.want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, format := range formats {
		f.Add(sample(f, format))
	}
	f.Add(sample(f, "vitest.tap"))
	f.Fuzz(func(t *testing.T, text string) {
		for _, format := range formats {
			tests := read(format, text)
			if tests.Passed+tests.Failed+tests.Skipped != len(tests.Cases) {
				t.Errorf("%s: the counts miss a case: %+v", format, tests)
			}
			for _, c := range tests.Cases {
				all := c.Suite + c.Name + c.Message
				if c.Duration < 0 || !utf8.ValidString(all) || strings.ContainsAny(all, "\x00\x1b\r") {
					t.Errorf("%s: %#v", format, c)
				}
			}
			for _, script := range []string{"go test", "pytest", "node --test", text} {
				Rerun(format, []string{"sh", "-c", script}, tests)
			}
		}
	})
}
