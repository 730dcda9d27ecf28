package journal

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// stepsTable gives steps.tsv. What was not measured is an empty field, never 0.
func stepsTable(run *Run) []byte {
	b := make([]byte, 0, 128*(len(run.Steps)+1))
	b = append(b, "step\tstatus\tseconds\tcpu_seconds\tprocesses\ttests\tkey\tscope\n"...)
	for _, step := range run.Steps {
		b = append(appendField(b, step.Name), '\t')
		b = append(append(b, step.Status...), '\t')
		switch step.Status {
		case NotRun:
		case Cached:
			b = appendSeconds(b, step.Saved)
		default:
			b = appendSeconds(b, step.End-step.Start)
		}
		if b = append(b, '\t'); step.CPU > 0 {
			b = appendSeconds(b, step.CPU)
		}
		if b = append(b, '\t'); step.Processes > 0 {
			b = strconv.AppendInt(b, int64(step.Processes), 10)
		}
		if b = append(b, '\t'); step.Tests != nil {
			b = strconv.AppendInt(b, int64(step.Tests.Total()), 10)
		}
		b = appendField(append(b, '\t'), step.Key)
		b = append(appendField(append(b, '\t'), step.Scope), '\n')
	}
	return b
}

// appendField quotes as CSV does, and only where it must.
func appendField(b []byte, text string) []byte {
	for _, c := range []byte(text) { // several times quicker than ContainsAny on short fields
		if c < ' ' || c == '"' {
			return append(b, `"`+strings.ReplaceAll(text, `"`, `""`)+`"`...)
		}
	}
	return append(b, text...)
}

func appendSeconds(b []byte, d time.Duration) []byte {
	ms := max(d.Round(time.Millisecond).Milliseconds(), 0)
	b = strconv.AppendInt(b, ms/1000, 10)
	return append(b, '.', byte('0'+ms/100%10), byte('0'+ms/10%10), byte('0'+ms%10))
}

// ReadTimes returns how long each step takes, by the columns step and seconds of a
// steps.tsv. The tables of several shards may be joined end to end: of two times
// for one step, the longer counts.
func ReadTimes(path string) (map[string]time.Duration, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	times, err := parseTimes(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; give a copy of %s/steps.tsv", path, err, lastLink)
	}
	return times, nil
}

func parseTimes(r io.Reader) (map[string]time.Duration, error) {
	table := csv.NewReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	table.Comma, table.FieldsPerRecord, table.LazyQuotes = '\t', -1, true
	times := map[string]time.Duration{}
	nameAt, secondsAt := -1, -1
	for {
		row, err := table.Read()
		switch {
		case errors.Is(err, io.EOF) && nameAt < 0:
			return nil, errors.New("the file is empty")
		case errors.Is(err, io.EOF):
			return times, nil
		case err != nil:
			return nil, err
		}
		line, _ := table.FieldPos(0)
		row[0] = strings.TrimPrefix(row[0], "\ufeff") // that of a joined file
		switch {
		case strings.TrimSpace(strings.Join(row, "")) == "":
		case slices.Contains(row, "step") && slices.Contains(row, "seconds"):
			nameAt, secondsAt = slices.Index(row, "step"), slices.Index(row, "seconds")
		case nameAt < 0:
			return nil, fmt.Errorf("line %d does not name the columns step and seconds, with tabs between", line)
		case len(row) <= max(nameAt, secondsAt):
			if !slices.Contains(row, string(NotRun)) { // whose trailing tabs an editor may drop
				return nil, fmt.Errorf("line %d has too few columns", line)
			}
		case strings.TrimSpace(row[secondsAt]) != "":
			seconds, err := strconv.ParseFloat(strings.TrimSpace(row[secondsAt]), 64)
			if inRange := seconds >= 0 && seconds < 1e9; err != nil || !inRange {
				return nil, fmt.Errorf("line %d: %q is not a number of seconds", line, row[secondsAt])
			}
			took := time.Duration(seconds * float64(time.Second)).Round(time.Microsecond)
			times[row[nameAt]] = max(times[row[nameAt]], took)
		}
	}
}
