package fsutil

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOpenForWriting(t *testing.T) {
	path := filepath.Join(t.TempDir(), "data")
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	expect := func(when string, want bool) {
		t.Helper()
		if got := OpenForWriting(path); got != want {
			t.Errorf("%s: got %v, want %v", when, got, want)
		}
	}
	expect("missing", false)
	check(os.WriteFile(path, []byte("good"), 0o644))
	reader, err := os.Open(path)
	check(err)
	defer reader.Close()
	expect("open for reading", false)

	writer, err := os.OpenFile(path, os.O_RDWR|unix.O_NONBLOCK, 0) // fails if a lease is left
	check(err)
	expect("open for writing", true)
	mapping, err := unix.Mmap(int(writer.Fd()), 0, 4, unix.PROT_WRITE, unix.MAP_SHARED)
	check(err)
	check(writer.Close())
	var st unix.Statfs_t
	check(unix.Statfs(path, &st))
	if st.Type != unix.OVERLAYFS_SUPER_MAGIC {
		expect("only mapped", true)
	}
	check(unix.Munmap(mapping))
	expect("unmapped", false)

	check(os.Remove(path))
	check(unix.Mkfifo(path, 0o644))
	expect("a pipe", false)
}
