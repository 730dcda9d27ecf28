package fsutil

import (
	"io/fs"
	"os"
)

// MakePrivate closes a folder to all but its owner, if it can. Only the owner may change a mode, and a CI
// runner or a volume may hand over a folder of root's. A sticky folder, such as /tmp, is everyone's, and
// is left alone.
func MakePrivate(dir string) {
	info, err := os.Stat(dir)
	if err == nil && info.IsDir() && info.Mode()&0o077 != 0 && info.Mode()&fs.ModeSticky == 0 {
		_ = os.Chmod(dir, info.Mode()&^0o077)
	}
}
