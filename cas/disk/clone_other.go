//go:build !linux

package disk

import "os"

// Only Linux can clone into a file that is open already.
func clone(_, _ *os.File) bool { return false }
