package files

import "time"

// pastTick reports whether a change made at the tick now, or later, would get
// another ctime than this one.
func pastTick(ctime, now int64) bool {
	if ctime%int64(time.Second) == 0 {
		ctime += 2 * int64(time.Second) // a file system that keeps whole seconds, or even ones
	}
	// A ctime well ahead comes from a clock that was set back, and will not recur soon.
	return ctime < now || ctime > now+int64(time.Minute)
}

// ChangedSince reports whether the stamp may come from a change at or after the given tick.
func (s Stamp) ChangedSince(tick int64) bool {
	return !pastTick(s.Ctime, tick) || s.Ctime >= tick && s.Ctime <= time.Now().UnixNano()
}

// TickAfter waits until the file system's clock has passed t, which takes a few
// milliseconds at most, and returns its reading.
func TickAfter(t time.Time) int64 {
	for time.Since(t) < 40*time.Millisecond { // bounded, for a clock that is set back
		if Tick() > t.UnixNano() {
			break
		}
		time.Sleep(200 * time.Microsecond)
	}
	return Tick()
}
