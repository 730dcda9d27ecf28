package report

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/tq/tq/executor/journal"
)

const (
	red    = "\x1b[1;31m"
	green  = "\x1b[32m"
	yellow = "\x1b[33m"
	cyan   = "\x1b[36m"
	reset  = "\x1b[0m"
)

// A printer buffers lines, coloured and escaped to suit their destination.
type printer struct {
	buf    bytes.Buffer
	colour bool
	inCI   bool // a CI runner may look for commands in the lines
}

func printerFor(out io.Writer, getenv func(string) string) printer {
	_, isTerminal := terminal(out, getenv)
	return printer{colour: isTerminal && getenv("NO_COLOR") == "", inCI: inCI(getenv)}
}

// terminal gives the descriptor of out, if that is a terminal that knows control sequences.
func terminal(out io.Writer, getenv func(string) string) (fd int, ok bool) {
	file, ok := out.(*os.File)
	if !ok || getenv("TERM") == "dumb" {
		return 0, false
	}
	fd = int(file.Fd())
	return fd, term.IsTerminal(fd)
}

// linef adds one line. Any text from steps in args must have been through Label or cleanLine.
func (p *printer) linef(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	if p.inCI {
		line = escapeCICommands(line)
	}
	p.buf.WriteString(line)
	p.buf.WriteByte('\n')
}

// paragraph adds a heading and a message, whose further lines are indented.
func (p *printer) paragraph(heading, text string) {
	for _, line := range cleanLines(text, false) {
		p.linef("%s %s", heading, line)
		heading = "   "
	}
}

func (p *printer) paint(colour, text string) string {
	if !p.colour {
		return text
	}
	return colour + text + reset
}

func (p *printer) status(status journal.Status) string {
	colour := yellow
	switch status {
	case journal.Fail, journal.Stuck:
		colour = red
	case journal.Pass:
		colour = green
	case journal.Cached:
		colour = cyan
	}
	return p.paint(colour, Label(string(status)))
}

func (p *printer) warning(text string) { p.paragraph(p.paint(yellow, "warning:"), text) }
