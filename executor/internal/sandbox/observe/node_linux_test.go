package observe

import (
	"cmp"
	"io/fs"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestFileModeAgreesWithLstat(t *testing.T) {
	t.Chdir(t.TempDir())
	err := cmp.Or(os.WriteFile("file", nil, 0o640), os.Chmod("file", 0o750|fs.ModeSetuid), os.Symlink("file", "link"),
		os.Mkdir("dir", 0o700), os.Chmod("dir", 0o777|fs.ModeSticky), unix.Mkfifo("pipe", 0o600), unix.Mknod("socket", unix.S_IFSOCK|0o600, 0))
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"file", "link", "dir", "pipe", "socket", os.DevNull} {
		var st unix.Stat_t
		info, err := os.Lstat(path)
		if err := cmp.Or(err, unix.Lstat(path, &st)); err != nil {
			t.Fatal(err)
		}
		if got := fileMode(st.Mode); got != info.Mode() {
			t.Errorf("%s: got %v, want %v", path, got, info.Mode())
		}
	}
}
