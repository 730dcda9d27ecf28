package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/tq/tq/executor/journal"
)

// progress is how far a run has got. Its zero value is no run.
type progress struct {
	run                  *journal.Run // only ID and Selected: the run itself changes between events
	started              time.Time
	running              []*runningStep // the oldest first
	done, cached, failed int
	transfer             journal.Transfer
}

type runningStep struct {
	name    string
	since   time.Time
	attempt int
	log     *logFollower // nil unless logs are streamed
}

func (s *runningStep) retry() string {
	if s.attempt < 2 {
		return ""
	}
	return fmt.Sprint("attempt ", s.attempt)
}

func (s *runningStep) age() string { return time.Since(s.since).Truncate(time.Second).String() }

func (p *progress) find(name string) *runningStep {
	for _, step := range p.running {
		if step.name == name {
			return step
		}
	}
	return nil
}

func (p *progress) finish(step *journal.Step) {
	p.running = slices.DeleteFunc(p.running, func(s *runningStep) bool { return s.name == step.Name })
	p.done++
	if step.Status == journal.Cached {
		p.cached++
	} else if step.Status.Failed() {
		p.failed++
	}
}

func (p *progress) counts() string {
	return joinNonEmpty(", ", fmt.Sprintf("%d of %d done", p.done, max(p.done, p.run.Selected)), countIfAny(p.failed, "failed"), countIfAny(p.cached, "cached"))
}

func (p *progress) transfers() string {
	if p.transfer.Done >= p.transfer.Total {
		return ""
	}
	return fmt.Sprintf("remote: %s of %s", humanize.IBytes(uint64(p.transfer.Done)), humanize.IBytes(uint64(p.transfer.Total)))
}

func (p *progress) elapsed() time.Duration { return time.Since(p.started).Round(time.Second) }

// heartbeat says what is running, and for how long.
func (p *progress) heartbeat(out *printer) {
	if p.run == nil {
		return
	}
	var steps []string
	for _, step := range p.running {
		steps = append(steps, Label(step.name)+" "+step.age()+parenthesize(step.retry()))
	}
	running := ""
	if len(steps) > 0 {
		running = "running " + strings.Join(steps, ", ")
	}
	out.linef("after %s: %s", p.elapsed(), joinNonEmpty("; ", p.counts(), running, p.transfers()))
}

// lines gives the live progress, in at most so many rows.
func (p *progress) lines(rows int) []string {
	// Wait a moment, so that a run with nothing to do draws no progress at all.
	if p.run == nil || time.Since(p.started) < frameInterval/2 {
		return nil
	}
	lines := []string{fmt.Sprintf("[%s] %s", p.elapsed(), p.counts())}
	if transfers := p.transfers(); transfers != "" {
		lines = append(lines, "  "+transfers)
	}
	for i, step := range p.running {
		if left := len(p.running) - i; len(lines) == rows-1 && left > 1 {
			lines = append(lines, fmt.Sprintf("  and %d more", left))
			break
		}
		lines = append(lines, fmt.Sprintf("  %5s %s%s", step.age(), Label(step.name), parenthesize(step.retry())))
	}
	return lines[:min(len(lines), rows)]
}

// A screen keeps the live progress at the bottom of a terminal.
type screen struct {
	fd    int
	drawn []string
}

// redraw returns the bytes that erase the old progress, print text, and draw the current progress.
func (s *screen) redraw(text []byte, p *progress) []byte {
	columns, rows, err := term.GetSize(s.fd)
	if err != nil || columns == 0 || rows == 0 {
		columns, rows = 80, 24
	}
	lines := p.lines(min(rows-1, 14))
	for i, line := range lines {
		lines[i] = truncate(line, columns-1)
	}
	if len(text) == 0 && slices.Equal(lines, s.drawn) {
		return nil
	}
	var b []byte
	if len(s.drawn) > 0 {
		b = fmt.Appendf(b, "\r\x1b[%dA\x1b[J", len(s.drawn))
	}
	b = append(b, text...)
	if len(lines) > 0 {
		// Turn wrapping off, so that each line takes one row even if the terminal draws a character
		// wider than expected.
		b = fmt.Appendf(b, "\x1b[?7l%s\n\x1b[?7h", strings.Join(lines, "\n"))
	}
	s.drawn = lines
	return b
}
