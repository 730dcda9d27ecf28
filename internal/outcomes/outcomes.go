// Package outcomes reads test reports: go test -json, TAP, JUnit XML, Jest's JSON, TRX and CTRF.
//
// A reader keeps what it could read, and names what is empty, cut off or
// malformed. A test that started and never ended has failed. Reports are
// streamed, and messages are capped and hold no colour codes or control bytes.
package outcomes

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tq/tq/executor/journal"
)

const (
	maxReport   = 256 << 20
	maxProblems = 10 // for one report
)

// Names of the cases that stand for a failure outside any test.
const (
	buildCase   = "(build)"
	packageCase = "(package)"
	suiteCase   = "(suite)"
)

var (
	errTooLarge = errors.New("is over the limit of 256 MiB for a test report; split the step, or have its tests print less")
	errEmpty    = errors.New("is empty")
)

// A Case is a test, with what its report says of its duration.
type Case struct {
	journal.Test
	Timed       bool   // the report gives a valid duration, which may be 0
	BadDuration string // the report's text, if it is not a valid duration
}

// AddTo appends the case to into, and counts its outcome.
func (c Case) AddTo(into *journal.Tests) {
	switch c.Outcome {
	case journal.TestPassed:
		into.Passed++
	case journal.TestFailed:
		into.Failed++
	case journal.TestSkipped:
		into.Skipped++
	}
	if c.Flaky {
		into.Flaky++
	}
	into.Cases = append(into.Cases, c.Test)
}

// Scan calls each for every test in a report, whose format is go, tap, junit, jest, trx or ctrf. It returns
// what is wrong with the report, with name before each problem.
func Scan(format, name string, r io.Reader, each func(Case)) []string {
	rep := &report{name: name, each: each}
	if err := rep.read(format, r); err != nil {
		rep.problems = append(rep.problems, name+": "+describe(err))
	}
	return rep.problems
}

// A report collects what a reader finds.
type report struct {
	name     string
	each     func(Case)
	problems []string
}

func (rep *report) read(format string, r io.Reader) error {
	if f, ok := r.(interface{ Stat() (fs.FileInfo, error) }); ok {
		if info, err := f.Stat(); err == nil && info.Size() > maxReport {
			return errTooLarge
		}
	}
	r = &limitedReader{r: r, left: maxReport}
	switch format {
	case "go":
		return readGo(r, rep)
	case "tap":
		return readTAP(r, rep)
	case "junit":
		return readJUnit(r, rep)
	case "jest":
		return readJest(r, rep)
	case "trx":
		return readTRX(r, rep)
	case "ctrf":
		return readCTRF(r, rep)
	}
	return fmt.Errorf("has the unknown format %q; use go, tap, junit, jest, trx or ctrf", format)
}

func (rep *report) add(c Case) {
	c.Suite, c.Name, c.File = shortLine(c.Suite), shortLine(c.Name), shortLine(c.File)
	c.Flaky = c.Flaky && c.Outcome == journal.TestPassed
	if c.Outcome == journal.TestPassed && !c.Flaky {
		c.Message = ""
	}
	c.Message = cleanMessage(c.Message)
	rep.each(c)
}

func (rep *report) problem(format string, args ...any) {
	if len(rep.problems) < maxProblems {
		rep.problems = append(rep.problems, rep.name+": "+shortLine(fmt.Sprintf(format, args...)))
	}
}

func describe(err error) string {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return "is cut off"
	}
	return shortLine(err.Error())
}

// setDuration takes a decimal number of units. Empty text is no duration.
func (c *Case) setDuration(text string, unit time.Duration) {
	text = strings.TrimSpace(text)
	if text == "" {
		return
	}
	n, err := strconv.ParseFloat(text, 64)
	n = math.Round(n * float64(unit))
	if valid := err == nil && n >= 0 && n < math.MaxInt64; !valid {
		c.BadDuration = shortLine(text)
		return
	}
	c.Duration, c.Timed = time.Duration(n), true
}

// A limitedReader fails past its limit. io.LimitReader would return EOF, which looks like a normal end.
type limitedReader struct {
	r    io.Reader
	left int64
}

func (l *limitedReader) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	l.left -= int64(n)
	if l.left < 0 {
		return 0, errTooLarge
	}
	return n, err
}
