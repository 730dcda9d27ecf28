package outcomes

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tq/tq/executor/journal"
)

const (
	neverEnded    = "started and never ended"
	subtestFailed = "a subtest failed"
)

var goLocation = lazyRegexp(`(?m)^\s*(\S+\.go):(\d+):`)

// A goEvent is a line of go test -json, as cmd/test2json documents it.
type goEvent struct {
	Action      string
	Package     string
	Test        string
	Elapsed     json.Number
	Output      string
	ImportPath  string
	FailedBuild string
}

// parseGoEvent finds the event in a line. It also returns any text before the event, which another
// process wrote to the same log without a newline.
func parseGoEvent(line []byte) (before []byte, e goEvent, ok bool) {
	start := 0
	if !startsGoEvent(line) {
		start = max(0, bytes.Index(line, []byte(`{"Time":"`)))
	}
	if bytes.Contains(line, []byte(`"Action"`)) && json.Unmarshal(line[start:], &e) == nil && e.Action != "" {
		return line[:start], e, true
	}
	return line, goEvent{}, false
}

func startsGoEvent(line []byte) bool {
	return bytes.HasPrefix(line, []byte(`{"Time":`)) || bytes.HasPrefix(line, []byte(`{"Action":`)) ||
		bytes.HasPrefix(line, []byte(`{"ImportPath":`))
}

// goOutput is what a test or a package printed.
type goOutput struct {
	text  excerpt
	crash []byte // the start of a panic; its end would only show the last goroutine
}

func (o *goOutput) add(s string) {
	switch {
	case o.crash != nil || strings.HasPrefix(s, "panic: ") || strings.HasPrefix(s, "fatal error: "):
		o.crash = append(o.crash, s[:min(len(s), excerptHalf-len(o.crash))]...)
	case !isGoFraming(s):
		o.text.add(s)
	}
}

func (o *goOutput) String() string { return o.text.String() + string(o.crash) }

func isGoFraming(line string) bool {
	line = strings.TrimLeft(line, " ")
	for _, prefix := range [...]string{"=== RUN ", "=== PAUSE ", "=== CONT ", "=== NAME ", "--- PASS: ", "--- FAIL: ", "--- SKIP: ", "FAIL\n", "PASS\n", "FAIL\t"} {
		if strings.HasPrefix(line, prefix) {
			return true
		}
	}
	return false
}

type goTest struct {
	name        string
	order       int
	paused      bool
	childFailed bool
	output      goOutput
}

type goPackage struct {
	name    string
	running map[string]*goTest
	failed  bool // one of its tests failed
	output  goOutput
}

type goReader struct {
	rep       *report
	events    int
	packages  map[string]*goPackage // those that have not ended
	builds    map[string]*excerpt
	nonEvents excerpt // lines that are not events, such as the go command's own errors
}

func readGo(r io.Reader, rep *report) error {
	g := &goReader{rep: rep, packages: map[string]*goPackage{}, builds: map[string]*excerpt{}}
	err := eachLine(r, func(number int, line []byte) {
		_, e, ok := parseGoEvent(line)
		switch {
		case ok:
			g.event(e)
		case startsGoEvent(line):
			rep.problem("line %d is cut off or malformed", number)
		case len(line) > 0:
			g.nonEvents.add(string(line) + "\n")
		}
	})
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(g.packages)) {
		rep.problem("is cut off: package %s never ended", name)
		g.endRunning(g.packages[name], false)
	}
	if g.events == 0 {
		return errors.New("holds no events of go test; run it with -json")
	}
	return nil
}

func (g *goReader) event(e goEvent) {
	g.events++
	if strings.HasPrefix(e.Action, "build-") {
		if g.builds[e.ImportPath] == nil {
			g.builds[e.ImportPath] = new(excerpt)
		}
		g.builds[e.ImportPath].add(e.Output)
		return
	}
	p := g.packages[e.Package]
	if p == nil {
		p = &goPackage{name: e.Package, running: map[string]*goTest{}}
		g.packages[e.Package] = p
	}
	t := p.running[e.Test]
	switch e.Action {
	case "run":
		p.running[e.Test] = &goTest{name: e.Test, order: g.events}
	case "pause", "cont":
		if t != nil {
			t.paused = e.Action == "pause"
		}
	case "output":
		if t != nil {
			t.output.add(e.Output)
		} else {
			p.output.add(e.Output)
		}
	case "pass", "bench", "fail", "skip":
		if e.Test == "" {
			g.endPackage(p, e)
			return
		}
		c := Case{Test: journal.Test{Outcome: journal.TestPassed}}
		switch e.Action {
		case "fail":
			c.Outcome = journal.TestFailed
		case "skip":
			c.Outcome = journal.TestSkipped
		}
		c.setDuration(string(e.Elapsed), time.Second)
		g.endTest(p, cmp.Or(t, &goTest{name: e.Test}), c)
	}
}

func (g *goReader) endTest(p *goPackage, t *goTest, c Case) {
	delete(p.running, t.name)
	c.Suite, c.Name = p.name, t.name
	switch c.Outcome {
	case journal.TestFailed:
		p.failed = true
		for name := t.name; strings.Contains(name, "/"); {
			name = name[:strings.LastIndexByte(name, '/')]
			if parent := p.running[name]; parent != nil {
				parent.childFailed = true
				break
			}
		}
		c.Message = joinDetails(c.Message, t.output.String())
		if c.Message == "" && t.childFailed {
			c.Message = subtestFailed
		}
		c.setLocation(goLocation(), c.Message)
	case journal.TestSkipped:
		// The reason is the last line that the test logged. Its file and line are removed, so that
		// equal reasons can be grouped.
		c.Message = joinDetails(c.Message, t.output.String())
		if all := goLocation().FindAllStringIndex(c.Message, -1); all != nil {
			last := all[len(all)-1]
			c.setLocation(goLocation(), c.Message[last[0]:])
			c.Message = c.Message[last[1]:]
		}
	}
	g.rep.add(c)
}

// endRunning ends the tests that the test binary left open.
func (g *goReader) endRunning(p *goPackage, passed bool) {
	for _, t := range slices.SortedFunc(maps.Values(p.running), func(a, b *goTest) int { return a.order - b.order }) {
		c := journal.Test{Outcome: journal.TestFailed, Message: neverEnded}
		switch {
		case strings.HasPrefix(t.name, "Benchmark") && (passed || p.failed): // a benchmark that passes has no last event
			c = journal.Test{Outcome: journal.TestPassed}
		case t.paused && !passed:
			c = journal.Test{Outcome: journal.TestSkipped, Message: "the test binary ended before its turn"}
		}
		g.endTest(p, t, Case{Test: c})
	}
}

func (g *goReader) endPackage(p *goPackage, e goEvent) {
	delete(g.packages, p.name)
	g.endRunning(p, e.Action != "fail")
	if e.Action != "fail" || p.failed && p.output.crash == nil {
		return
	}
	c := Case{Test: journal.Test{Suite: p.name, Name: packageCase, Outcome: journal.TestFailed}}
	c.Message = cmp.Or(p.output.String(), g.nonEvents.String(), "failed outside its tests")
	if build := g.builds[e.FailedBuild]; build != nil {
		c.Name, c.Message = buildCase, build.String()
		c.setLocation(goLocation(), c.Message)
	}
	g.rep.add(c)
}

// Readable copies a log to w for a person to read. The output of go test -json becomes that of go test
// -v, and other formats are unchanged.
func Readable(format string, w io.Writer, log io.Reader) error {
	if format != "go" {
		_, err := io.Copy(w, log)
		return err
	}
	in, out := bufio.NewReaderSize(log, maxLine), bufio.NewWriter(w)
	for {
		line, readErr := in.ReadSlice('\n')
		text, e, _ := parseGoEvent(line)
		_, _ = out.Write(text) // a bufio.Writer repeats its first error
		if _, err := out.WriteString(e.Output); err != nil {
			return err
		}
		switch {
		case errors.Is(readErr, io.EOF):
			return out.Flush()
		case readErr != nil && !errors.Is(readErr, bufio.ErrBufferFull):
			return errors.Join(readErr, out.Flush())
		}
	}
}
