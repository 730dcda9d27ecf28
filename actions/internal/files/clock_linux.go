package files

import "golang.org/x/sys/unix"

// Tick returns a time that no later change to a file precedes. The kernel stamps
// files by a clock that lags the usual one by up to a few milliseconds.
func Tick() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // cannot fail with this clock
	return now.Nano()
}
