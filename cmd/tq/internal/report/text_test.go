package report

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

func TestCleanLine(t *testing.T) {
	for _, c := range []struct{ line, plain, coloured string }{
		{"a\tb\r", "a\tb", "a\tb"},
		{"\x1b[1;31mred", "red", "\x1b[1;31mred" + reset},
		{"10%\r100%\r\x1b[K", "100%", "100%"},
		{"\x1b[2J\x1b[>4;2m\x1bm\x1b(Bx\x07\u009b", "x", "x"},
		{"\x1b]8;;file:///a\x1b\\link\x1b]8;;\x07", "link", "link"},
		{"caf\xe9\x00\x1b", "caf\ufffd", "caf\ufffd"},
	} {
		if plain, coloured := cleanLine(c.line, false), cleanLine(c.line, true); plain != c.plain || coloured != c.coloured {
			t.Errorf("%q gives %q and %q", c.line, plain, coloured)
		}
	}
}

func TestLabel(t *testing.T) {
	same(t, Label("試験 a\n\x1b[0m\u202e\xff"), `試験 a\n\x1b[0m\u202e`+"\ufffd")
}

func TestFit(t *testing.T) {
	for _, c := range []struct {
		text    string
		columns int
		want    string
	}{
		{"試験試験", 8, "試験試験"},
		{"試験試験a", 8, "試験..."},
		{"試験", 3, "試"},
		{strings.Repeat("e\u0301", 7), 6, "e\u0301e\u0301e\u0301..."},
		{"a", 0, ""},
	} {
		same(t, truncate(c.text, c.columns), c.want)
	}
}

func FuzzText(f *testing.F) {
	f.Add("\x1b[31m ::error::試\r\x1b]0;x\x07##[group]\xff", uint8(9))
	f.Add("##[##[###vso[#\x00#[", uint8(0))
	f.Add(":::a::", uint8(3))
	f.Fuzz(func(t *testing.T, text string, columns uint8) {
		for _, line := range []string{Label(text), strings.ReplaceAll(cleanLine(text, false), "\t", " ")} {
			if !utf8.ValidString(line) || strings.ContainsFunc(line, unicode.IsControl) {
				t.Errorf("%q is not text", line)
			}
			if cut := truncate(line, int(columns)); uniseg.StringWidth(cut) > int(columns) {
				t.Errorf("%q is wider than %d", cut, columns)
			}
			if isCommand(escapeCICommands(line)) {
				t.Errorf("%q is a command", escapeCICommands(line))
			}
		}
	})
}
