package fsutil

import "io/fs"

// A Status is what the file system says of a file.
type Status struct {
	Mode               fs.FileMode
	Size, Mtime, Ctime int64
	Inode              uint64
}
