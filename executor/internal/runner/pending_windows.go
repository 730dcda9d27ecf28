package runner

import (
	"io"
	"os"
)

// pending is empty, as a pipe is read to its end.
type pending struct{ _ *os.File }

func (pending) Read([]byte) (int, error) { return 0, io.EOF }
