package journal

import (
	"maps"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const cleanTable = "step\tstatus\tseconds\tkey\nlint\tPASS\t1.001\tk\n試験\tCACHED\t60\t\nlate\tNOT RUN\t\t\n"

func TestTimesAsPeopleSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(cleanTable)
	must(t, err)
	want := map[string]time.Duration{"lint": 1001 * time.Millisecond, "試験": time.Minute}
	for name, table := range map[string]string{
		"clean":          cleanTable,
		"CRLF and mark":  "\ufeff" + strings.ReplaceAll(cleanTable, "\n", "\r\n"),
		"blank lines":    "\n \n" + strings.ReplaceAll(cleanTable, "\n", "\n\t\t\n\n"),
		"UTF-16":         utf16,
		"trimmed":        strings.TrimSpace(cleanTable),
		"joined":         cleanTable + "\ufeffstep\tstatus\tseconds\nlint\tPASS\t0.5\n",
		"quoted, turned": "\"seconds\"\t\"step\"\n\"1.001\"\t\"lint\"\n60\t試験\n",
	} {
		if got, err := parseTimes(strings.NewReader(table)); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: %v, %v", name, got, err)
		}
	}
}

func TestBadTimesNameTheLine(t *testing.T) {
	for table, want := range map[string]string{
		"":                             "empty",
		"step,seconds\na,1\n":          "line 1 does not name the columns",
		"step\tseconds\n\na\tsoon\n":   `line 3: "soon" is not a number`,
		"step\tseconds\na\tNaN\n":      "line 2",
		"step\tseconds\na\t-1\n":       "line 2",
		"step\tstatus\tseconds\na\tPA": "line 2 has too few columns",
	} {
		path := t.TempDir() + "/times.tsv"
		put(t, path, table)
		if _, err := ReadTimes(path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%q: %v, want %q", table, err, want)
		}
	}
}

func FuzzParseTimes(f *testing.F) {
	f.Add(cleanTable)
	f.Fuzz(func(t *testing.T, table string) {
		times, _ := parseTimes(strings.NewReader(table))
		for name, took := range times {
			if took < 0 {
				t.Errorf("%q takes %v", name, took)
			}
		}
	})
}
