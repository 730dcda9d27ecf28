package journal

import (
	"os"
	"path/filepath"
	"testing"
)

func TestFolderIsPrivate(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, ".tq")
	for _, state := range []string{"new", "open"} {
		if err := Prepare(root); err != nil {
			t.Fatal(err)
		}
		if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o700 {
			t.Errorf("%s: got %v, %v", state, info.Mode(), err)
		}
		if err := os.Chmod(dir, 0o755); err != nil {
			t.Fatal(err)
		}
	}
}
