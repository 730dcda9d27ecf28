//go:build unix

package files

import (
	"crypto/sha256"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/internal/fsutil"
)

// A folder is where a scan looks at many names. An open one spares the kernel the way to it.
type folder struct {
	fd     int
	prefix string
}

func openFolder(path string, names int) folder {
	if names > 4 {
		if fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
			return folder{fd: fd}
		}
	}
	return folder{unix.AT_FDCWD, path}
}

func (f folder) lstat(name string) (fsutil.Status, error) {
	var st unix.Stat_t
	err := lstatIn(f.fd, f.prefix+name, &st)
	return fsutil.StatusOf(&st), err
}

func (f folder) close() {
	if f.fd != unix.AT_FDCWD {
		unix.Close(f.fd)
	}
}

// hashFile returns a file's hash, and its state once it has been read. written is set if it is open for writing.
func hashFile(path string, written *bool) (hash [32]byte, _ fsutil.Status, err error) {
	// Not blocking, in case a pipe has taken the file's place.
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return hash, fsutil.Status{}, err
	}
	defer unix.Close(fd)
	*written = fsutil.HasWriter(fd)
	buffer := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buffer)
	sum := sha256.New()
	for total := int64(0); ; {
		n, err := unix.Read(fd, buffer[:])
		if err == unix.EINTR {
			continue
		}
		if err != nil {
			return hash, fsutil.Status{}, err
		}
		sum.Write(buffer[:n])
		total += int64(n)
		if n < len(buffer) {
			var st unix.Stat_t
			if err := unix.Fstat(fd, &st); err != nil {
				return hash, fsutil.Status{}, err
			}
			if n == 0 || total == st.Size {
				sum.Sum(hash[:0])
				return hash, fsutil.StatusOf(&st), nil
			}
		}
	}
}
