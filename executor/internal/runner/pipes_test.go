package runner

import (
	"bytes"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestALogEndsWithItsCommandThoughADaemonHoldsThePipe(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	printed := bytes.Repeat([]byte("line\n"), 100_000)
	cut, err := throughPipes(Log{file, file}, nil, func(stdout, _ *os.File) error {
		held, err := syscall.Dup(int(stdout.Fd()))
		if err == nil {
			t.Cleanup(func() { _ = syscall.Close(held) })
			_, err = stdout.Write(printed)
		}
		return err
	})
	if kept, _ := os.ReadFile(file.Name()); cut != nil || err != nil || !bytes.Equal(kept, printed) {
		t.Errorf("the log has %d of %d bytes: %v, %v", len(kept), len(printed), cut, err)
	}
}
