package outcomes

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/tq/tq/executor/journal"
)

var errNotCTRF = errors.New("is in another format: it has no list at results.tests")

type ctrfTest struct {
	Name     string
	Status   string
	Duration json.Number // milliseconds
	Suite    any         // a list, or a string in older reports
	Message  string
	Trace    string
	FilePath string
	Line     float64
	Flaky    bool
	Retries  float64
}

type ctrfReader struct {
	rep     *report
	d       *json.Decoder
	listed  bool
	tests   int
	failed  int
	summary struct{ Failed json.Number }
}

func readCTRF(r io.Reader, rep *report) error {
	c := &ctrfReader{rep: rep, d: json.NewDecoder(decodeBOM(r))}
	err := c.object(map[string]func() error{
		"results": func() error {
			return c.object(map[string]func() error{
				"tests":   c.list,
				"summary": func() error { return c.d.Decode(&c.summary) },
			})
		},
	})
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("is malformed near byte %d: %w", c.d.InputOffset(), err)
	}
	declared, _ := c.summary.Failed.Float64()
	switch {
	case errors.Is(err, io.EOF) && c.d.InputOffset() == 0:
		return errEmpty
	case errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF
	case err != nil:
		return err
	case !c.listed:
		return errNotCTRF
	case declared > 0 && c.failed == 0:
		return fmt.Errorf("counts %v failures and lists none", declared)
	case c.d.More():
		return fmt.Errorf("is malformed: more follows the report, near byte %d", c.d.InputOffset())
	}
	return nil
}

// container reads a JSON object or array, calling next for each of its members.
func (c *ctrfReader) container(open json.Delim, next func() error) error {
	token, err := c.d.Token()
	if err != nil {
		return err
	}
	if token != open {
		return errNotCTRF
	}
	for c.d.More() {
		if err := next(); err != nil {
			return err
		}
	}
	_, err = c.d.Token()
	return err
}

func (c *ctrfReader) object(members map[string]func() error) error {
	return c.container('{', func() error {
		token, err := c.d.Token()
		if err != nil {
			return err
		}
		if key, _ := token.(string); members[key] != nil {
			return members[key]()
		}
		return c.d.Decode(new(json.RawMessage))
	})
}

func (c *ctrfReader) list() error {
	c.listed = true
	return c.container('[', func() error {
		var t ctrfTest
		err := c.d.Decode(&t)
		c.tests++
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			c.rep.problem("test %d has a %s for %s", c.tests, wrong.Value, cmp.Or(wrong.Field, "an object"))
		} else if err != nil {
			return err
		}
		c.add(t)
		return nil
	})
}

func (c *ctrfReader) add(t ctrfTest) {
	test := Case{Test: journal.Test{Name: t.Name, File: t.FilePath, Line: int(t.Line), Message: t.Message}}
	switch t.Status {
	case "passed":
		test.Outcome, test.Flaky = journal.TestPassed, t.Flaky || t.Retries > 0
	case "failed":
		test.Outcome, test.Message = journal.TestFailed, joinDetails(cleanMessage(t.Message), cleanMessage(t.Trace))
		c.failed++
	case "skipped":
		test.Outcome = journal.TestSkipped
	case "pending", "other":
		test.Outcome, test.Message = journal.TestSkipped, cmp.Or(t.Message, "reported as "+t.Status)
	default:
		c.rep.problem("test %d has the unknown status %q", c.tests, t.Status)
		return
	}
	switch suite := t.Suite.(type) {
	case string:
		test.Suite = suite
	case []any:
		for _, part := range suite[:min(len(suite), maxNesting)] {
			test.Suite = joinSuites(test.Suite, fmt.Sprint(part))
		}
	}
	test.setDuration(string(t.Duration), time.Millisecond)
	c.rep.add(test)
}
