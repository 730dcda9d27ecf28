package disk

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func wantMode(t *testing.T, path string, want fs.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	if got := info.Mode().Perm(); got != want {
		t.Errorf("%s has the mode %o, want %o", path, got, want)
	}
}

func TestStoreIsPrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "store")
	s := openStore(t, dir, 0)
	put(t, s, content(1, 10))
	wantMode(t, dir, 0o700)

	must(t, os.Chmod(dir, 0o775))
	openStore(t, dir, 0)
	wantMode(t, dir, 0o700)

	must(t, os.RemoveAll(dir))
	must(t, os.Mkdir(dir, 0o700))
	must(t, os.Chmod(dir, 0o777))
	put(t, s, content(2, 10))
	wantMode(t, dir, 0o700)
}

func TestFolderWithOtherUsesKeepsItsMode(t *testing.T) {
	for name, prepare := range map[string]func(dir string) error{
		"other files": func(dir string) error { return os.WriteFile(dir+"/notes", nil, 0o666) },
		"sticky":      func(dir string) error { return os.Chmod(dir, fs.ModeSticky|0o755) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.Chmod(dir, 0o755))
			must(t, prepare(dir))
			must(t, os.Mkdir(dir+"/"+blobsDir, 0o700))
			must(t, os.Chmod(dir+"/"+blobsDir, 0o755))
			s := openStore(t, dir, 0)
			put(t, s, content(1, 10))
			_, release, err := s.Cache("tool")
			must(t, err)
			release()
			wantMode(t, dir, 0o755)
			for _, inner := range []string{blobsDir, cachesDir, tempDir} {
				wantMode(t, s.path(inner), 0o700)
			}
		})
	}
}
