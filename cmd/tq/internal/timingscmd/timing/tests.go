package timing

import (
	"io"
	"slices"
	"time"

	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/outcomes"
)

// Tests sums the durations in test reports. The figures are nil where no test has one.
type Tests struct {
	File    string         `json:"file,omitempty"`
	Timed   int            `json:"timed"`
	Untimed int            `json:"untimed"`
	Skipped int            `json:"skipped"`
	Mean    *time.Duration `json:"mean_ns"`
	P50     *time.Duration `json:"p50_ns"`
	P95     *time.Duration `json:"p95_ns"`
	Max     *time.Duration `json:"max_ns"`
}

type testFile struct {
	name             string
	durations        []time.Duration
	untimed, skipped int
}

// ReadTests adds a test report in the format junit or trx.
func (c *Collector) ReadTests(format, name string, r io.Reader) {
	f := testFile{name: name}
	problems := outcomes.Scan(format, name, r, func(t outcomes.Case) {
		if t.BadDuration != "" {
			c.Problem("%s: invalid duration %q for test %q", name, t.BadDuration, t.Name)
		}
		switch {
		case t.Outcome == journal.TestSkipped:
			f.skipped++
		case t.Timed:
			f.durations = append(f.durations, t.Duration)
		default:
			f.untimed++
		}
	})
	for _, problem := range problems {
		c.Problem("%s", problem)
	}
	c.tests = append(c.tests, f)
}

func summarizeTests(files []testFile) (each []Tests, all *Tests) {
	if len(files) == 0 {
		return nil, nil
	}
	var sum testFile
	for _, f := range files {
		each = append(each, f.summary())
		sum.durations = append(sum.durations, f.durations...)
		sum.untimed, sum.skipped = sum.untimed+f.untimed, sum.skipped+f.skipped
	}
	return each, new(sum.summary())
}

func (f testFile) summary() Tests {
	n := len(f.durations)
	t := Tests{File: f.name, Timed: n, Untimed: f.untimed, Skipped: f.skipped}
	if n == 0 {
		return t
	}
	slices.Sort(f.durations)
	var mean, remainder time.Duration // divided as it goes, so that no sum overflows
	for _, d := range f.durations {
		mean, remainder = mean+d/time.Duration(n), remainder+d%time.Duration(n)
	}
	nearestRank := func(percent int) *time.Duration { return &f.durations[(n*percent+99)/100-1] }
	t.Mean, t.P50, t.P95, t.Max = new(mean+remainder/time.Duration(n)), nearestRank(50), nearestRank(95), nearestRank(100)
	return t
}
