package report

import (
	"bytes"
	"encoding/json"
	"io"
	"os"

	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/hostpath"
)

// Lines prints a command's own output. The lines may quote steps' text, so they are escaped.
func Lines(out io.Writer, getenv func(string) string, lines []string) error {
	p := printer{inCI: inCI(getenv)}
	for _, line := range lines {
		p.linef("%s", Label(line))
	}
	_, err := p.buf.WriteTo(out)
	return err
}

// JSON prints what a command was asked for with --json.
func JSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// Warnings returns an event handler that prints only warnings and waits, for a command that shows no run.
func Warnings(out io.Writer, getenv func(string) string) func(journal.Event) {
	return func(event journal.Event) {
		p := printerFor(out, getenv)
		switch e := event.(type) {
		case journal.Waiting:
			p.paragraph("waiting:", e.Reason)
		case journal.Warning:
			p.warning(e.Text)
		}
		_, _ = p.buf.WriteTo(out)
	}
}

// WriteFile exports a run to a file. If format fails, the file is left as it was.
func WriteFile(path string, format func(io.Writer, *journal.Run, string) error, run *journal.Run, root string) error {
	var whole bytes.Buffer
	if err := format(&whole, run, root); err != nil {
		return err
	}
	if err := os.MkdirAll(hostpath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, whole.Bytes(), 0o666)
}
