package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// clone makes dst share src's blocks until either is written, where the file system can.
func clone(dst, src *os.File) bool {
	return unix.IoctlFileClone(int(dst.Fd()), int(src.Fd())) == nil
}
