package timing

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadJSONL adds a file that holds a record on each line.
func (c *Collector) ReadJSONL(name string, r io.Reader) { c.readLines(name, r, false) }

// ReadLog adds the records that follow a Marker in console output.
func (c *Collector) ReadLog(name string, r io.Reader) { c.readLines(name, r, true) }

func (c *Collector) readLines(name string, r io.Reader, isLog bool) {
	at := position{file: int32(len(c.files))}
	c.files = append(c.files, name)
	in := bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), 4*maxLine)
	opening := []byte(Marker + "{")
	for {
		at.line++
		line, err := in.ReadSlice('\n')
		start := 0
		if isLog && bytes.HasPrefix(line, []byte(Marker)) {
			start = len(Marker)
		} else if isLog {
			if start = bytes.Index(line, opening); start >= 0 {
				start += len(Marker)
			}
		}
		long := len(bytes.TrimRight(line, "\r\n")) > maxLine
		for errors.Is(err, bufio.ErrBufferFull) {
			overlap := bytes.Clone(line[len(line)-len(opening):])
			line, err = in.ReadSlice('\n')
			long = true
			if bytes.Contains(append(overlap, line...), opening) {
				start = 0
			}
		}
		switch {
		case start < 0:
		case long:
			c.Problem("%s: the line is over 16 KiB", c.where(at))
		case len(bytes.TrimSpace(line)) > 0:
			if record, err := parse(line[start:], isLog); err != nil {
				c.Problem("%s: bad record: %v", c.where(at), err)
			} else {
				c.add(record, at)
			}
		}
		if err != nil {
			if !errors.Is(err, io.EOF) {
				c.Problem("%s: %v", name, err)
			}
			return
		}
	}
}

func parse(line []byte, isLog bool) (*Record, error) {
	if end := bytes.LastIndexByte(line, '}'); isLog && end >= 0 { // a console may add to the line, as with a colour code
		line = line[:end+1]
	}
	r := new(Record)
	err := json.Unmarshal(line, r)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		switch wrong.Field {
		case "":
			return nil, errors.New("it is not a JSON object")
		case "start_ns", "end_ns", "total_ns":
			return nil, fmt.Errorf("invalid duration: %s must be a whole number of nanoseconds", wrong.Field)
		}
		return nil, fmt.Errorf("%s takes a value of type %s", wrong.Field, wrong.Type)
	}
	if err != nil {
		return nil, err
	}
	return r, r.Check()
}
