//go:build unix && !linux

package files

import "time"

// Tick returns a time that no later change to a file precedes.
func Tick() int64 { return time.Now().Add(-time.Millisecond).UnixNano() }
