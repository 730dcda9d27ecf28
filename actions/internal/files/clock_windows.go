package files

import "time"

// Tick returns a time that no later change to a file precedes. Windows' clock for files may move only 64 times a second.
func Tick() int64 { return time.Now().Add(-time.Second / 64).UnixNano() }
