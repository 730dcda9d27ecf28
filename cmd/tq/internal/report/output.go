package report

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"

	"github.com/tq/tq/executor/journal"
)

// Lines prints lines of a command's own, which may hold steps' text, as just that.
func Lines(out io.Writer, getenv func(string) string, lines []string) error {
	p := printer{inCI: inCI(getenv)}
	for _, line := range lines {
		p.linef("%s", Label(line))
	}
	_, err := p.WriteTo(out)
	return err
}

// JSON prints what a command was asked for with --json.
func JSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// Asides returns the handler of events for a command that draws no run: it says only warnings and waits.
func Asides(out io.Writer, getenv func(string) string) func(journal.Event) {
	return func(event journal.Event) {
		p := printerFor(out, getenv)
		switch e := event.(type) {
		case journal.Waiting:
			p.paragraph("waiting:", e.Reason)
		case journal.Warning:
			p.warning(e.Text)
		}
		_, _ = p.WriteTo(out)
	}
}

// WriteFile writes a run in another program's format, and leaves the file alone if that cannot be made.
func WriteFile(path string, format func(io.Writer, *journal.Run, string) error, run *journal.Run, root string) error {
	var whole bytes.Buffer
	if err := format(&whole, run, root); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, whole.Bytes(), 0o666)
}
