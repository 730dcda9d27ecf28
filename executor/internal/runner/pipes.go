package runner

import (
	"cmp"
	"errors"
	"io"
	"os"
	"time"

	"github.com/tq/tq/executor/internal/redact"
)

// maxPending is more than a pipe holds. It bounds what is taken from a writer that outlives the command.
const maxPending = 16 << 20

// throughPipes calls run with pipes that lead to a log. Given the file itself, a command could
// empty it by opening /dev/stderr, and a write that failed would go unseen. The log is whole only if cut is nil.
func throughPipes(log Log, secrets []string, run func(stdout, stderr *os.File) error) (cut, err error) {
	stdout, err := openPipe(log.Stdout, secrets)
	if err != nil {
		return nil, err
	}
	defer func() { cut = cmp.Or(stdout.close(), cut) }()
	if log.Stderr == log.Stdout { // one pipe keeps the order of the two streams
		return nil, run(stdout.in, stdout.in)
	}
	stderr, err := openPipe(log.Stderr, secrets)
	if err != nil {
		return nil, err
	}
	err = run(stdout.in, stderr.in)
	return stderr.close(), err
}

// A pipe carries one stream to its file, and masks secrets on the way.
type pipe struct {
	in, out *os.File
	copied  chan error
}

func openPipe(to *os.File, secrets []string) (*pipe, error) {
	out, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &pipe{in, out, make(chan error, 1)}
	go func() {
		from := io.MultiReader(untilClosed{out}, io.LimitReader(pending{out}, maxPending))
		err := redact.Copy(to, from, secrets)
		_, _ = io.Copy(io.Discard, from) // a full disk must not block the command
		p.copied <- err
	}()
	return p, nil
}

// close copies what is left in the pipe. It does not wait for the pipe's end, as a daemon may have been handed it.
func (p *pipe) close() error {
	defer p.out.Close()
	p.in.Close()
	_ = p.out.SetReadDeadline(time.Now()) // on Windows it takes none, but no writer outlives the command
	return <-p.copied
}

// untilClosed reads a pipe until its deadline.
type untilClosed struct{ pipe *os.File }

func (r untilClosed) Read(data []byte) (int, error) {
	n, err := r.pipe.Read(data)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = io.EOF
	}
	return n, err
}
