//go:build !linux

package fsutil

// OpenForWriting is always false, since only Linux can tell whether a file is open for writing.
func OpenForWriting(string) bool { return false }

// HasWriter is OpenForWriting for a file that is open for reading.
func HasWriter(int) bool { return false }
