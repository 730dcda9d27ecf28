package link

import (
	"testing"
	"testing/synctest"
	"time"
)

// These run on a fake clock: each Sleep stands for time that passes at once.
func TestStallClock(t *testing.T) {
	second := func() error { time.Sleep(time.Second); return nil }
	for _, c := range []struct {
		name       string
		eachSecond func(*StallTimer)
		// givesUpBy is the second in which the client gives up, or 0 for never.
		givesUpBy int
	}{
		{"silence", func(s *StallTimer) { _ = s.Wait(second) }, 5},
		{"a drip", func(s *StallTimer) { _ = s.Wait(second); s.Advance(1000); s.link.traffic.add(1000) }, 5},
		{"a slow link", func(s *StallTimer) { _ = s.Wait(second); s.Advance(100_000) }, 0},
		{"a slow caller", func(s *StallTimer) { _ = s.Wait(func() error { return nil }); _ = second() }, 0},
		{"a queue behind others", func(s *StallTimer) { _ = s.Wait(second); s.Advance(5000); s.link.traffic.add(100_000) }, 0},
		{"only others' traffic", func(s *StallTimer) { _ = s.Wait(second); s.link.traffic.add(100_000) }, 5 * maxStallTimeouts},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				link := New(Options{StallTimeout: 5*time.Second - time.Millisecond})
				clock, gaveUp := &StallTimer{link: link}, 0
				for i := 1; i <= 1000 && gaveUp == 0; i++ {
					if c.eachSecond(clock); link.Lifetime.Err() != nil {
						gaveUp = i
					}
				}
				if gaveUp < c.givesUpBy || gaveUp > c.givesUpBy+c.givesUpBy/50 {
					t.Errorf("gave up in second %d, want %d", gaveUp, c.givesUpBy)
				}
			})
		})
	}
}
