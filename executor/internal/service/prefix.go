package service

import (
	"bytes"
	"io"
)

// maxLine is the most that waits for the end of its line.
const maxLine = 64 << 10

// A Prefixer passes on whole lines, each in one write and after a prefix. It drops what To refuses.
type Prefixer struct {
	To     io.Writer
	Prefix string

	pending []byte
}

// Write implements io.Writer.
func (p *Prefixer) Write(data []byte) (int, error) {
	for line := range bytes.Lines(data) {
		if p.pending = append(p.pending, line...); line[len(line)-1] == '\n' || len(p.pending) > maxLine {
			p.Flush()
		}
	}
	return len(data), nil
}

// Flush ends the line under way.
func (p *Prefixer) Flush() {
	if len(p.pending) > 0 {
		_, _ = io.WriteString(p.To, p.Prefix+string(bytes.TrimSuffix(p.pending, []byte("\n")))+"\n")
		p.pending = p.pending[:0]
	}
}
