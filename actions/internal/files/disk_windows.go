package files

import (
	"crypto/sha256"
	"io"
	"os"

	"github.com/tq/tq/internal/fsutil"
)

// A folder is where a scan looks at many names.
type folder string

func openFolder(path string, _ int) folder { return folder(path) }

func (f folder) lstat(name string) (fsutil.Status, error) {
	return fsutil.Lstat(below(string(f), name))
}

func (folder) close() {}

// hashFile returns a file's hash, and its state once it has been read.
func hashFile(path string, _ *bool) (hash [32]byte, st fsutil.Status, err error) {
	file, err := fsutil.Open(path, os.O_RDONLY)
	if err != nil {
		return hash, st, err
	}
	defer file.Close()
	buffer := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buffer)
	sum := sha256.New()
	if _, err := io.CopyBuffer(sum, struct{ io.Reader }{file}, buffer[:]); err != nil {
		return hash, st, err
	}
	sum.Sum(hash[:0])
	st, err = fsutil.Fstat(file)
	return hash, st, err
}
