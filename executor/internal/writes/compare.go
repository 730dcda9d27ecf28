package writes

import (
	"bytes"
	"errors"
	"io"
	"os"
)

// compare reports whether the file a has the bytes of b, and whether b starts with them.
func compare(a, b string) (same, isStart bool) {
	first, errA := os.Open(a)
	second, errB := os.Open(b)
	defer first.Close()
	defer second.Close()
	if errA != nil || errB != nil {
		return false, false
	}
	for x, y := make([]byte, 32<<10), make([]byte, 32<<10); ; {
		n, errA := io.ReadFull(first, x)
		m, errB := io.ReadFull(second, y)
		if failed(errA) || failed(errB) {
			return false, false
		}
		if isStart = bytes.HasPrefix(y[:m], x[:n]); !isStart || n < len(x) {
			return isStart && n == m, isStart
		}
	}
}

func failed(err error) bool {
	return err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF)
}

func sameBytes(a, b string, size int64) bool {
	if info, err := os.Lstat(b); err != nil || !info.Mode().IsRegular() || info.Size() != size {
		return false
	}
	same, _ := compare(a, b)
	return same
}
