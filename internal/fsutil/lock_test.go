package fsutil

import (
	"errors"
	"os"
	"testing"
)

func TestLocksOfFilesAndFolders(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/file", []byte("text"), 0o666); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{dir, dir + "/file"} {
		try := func(mode LockMode, want error) *os.File {
			t.Helper()
			file, err := OpenLocked(path, os.O_RDONLY, mode|NoWait)
			if !errors.Is(err, want) {
				t.Fatalf("%s: got %v, want %v", path, err, want)
			}
			return file
		}
		first, second := try(Shared, nil), try(Shared, nil)
		Unlock(first)
		try(Exclusive, ErrLocked)
		Unlock(second)
		only := try(Exclusive, nil)
		try(Shared, ErrLocked)
		if text, err := os.ReadFile(dir + "/file"); string(text) != "text" {
			t.Errorf("a lock keeps a file from being read: %v", err)
		}
		Unlock(only)
	}
}
