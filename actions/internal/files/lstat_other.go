//go:build unix && (!linux || !(amd64 || arm64))

package files

import "golang.org/x/sys/unix"

func lstatIn(dir int, name string, st *unix.Stat_t) error {
	return unix.Fstatat(dir, name, st, unix.AT_SYMLINK_NOFOLLOW)
}
