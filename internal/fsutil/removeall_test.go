//go:build unix

package fsutil

import (
	"errors"
	"os"
	"syscall"
	"testing"
)

func TestRemoveAllOpensClosedFoldersButFollowsNoLink(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(t.TempDir())
	// Permissions do not stop root, so become a plain user where there is one.
	const user = 54321
	if os.Geteuid() == 0 && os.Chown(".", user, -1) == nil && syscall.Seteuid(user) == nil {
		defer func() { check(syscall.Seteuid(0)) }()
	}
	check(os.MkdirAll("tree/shut/fixed/deep", 0o755))
	check(os.Mkdir("kept", 0o500))
	check(os.Symlink("../../kept", "tree/shut/link"))
	check(errors.Join(os.Chmod("tree/shut/fixed", 0o500), os.Chmod("tree/shut", 0), os.Chmod("tree", 0)))
	check(RemoveAll("tree"))
	left, err := os.ReadDir(".")
	check(err)
	kept, err := os.Stat("kept")
	check(err)
	if len(left) != 1 || kept.Mode().Perm() != 0o500 {
		t.Errorf("left %v, with mode %v", left, kept.Mode())
	}
}
