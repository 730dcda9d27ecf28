package remote

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// These run on a fake clock: each Sleep stands for time that passes at once.
func TestStallClock(t *testing.T) {
	second := func() error { time.Sleep(time.Second); return nil }
	for _, c := range []struct {
		name       string
		eachSecond func(*stallTimer)
		// givesUpBy is the second in which the client gives up, or 0 for never.
		givesUpBy int
	}{
		{"silence", func(s *stallTimer) { _ = s.wait(second) }, 5},
		{"a drip", func(s *stallTimer) { _ = s.wait(second); s.advance(1000); s.client.traffic.add(1000) }, 5},
		{"a slow link", func(s *stallTimer) { _ = s.wait(second); s.advance(100_000) }, 0},
		{"a slow caller", func(s *stallTimer) { _ = s.wait(func() error { return nil }); _ = second() }, 0},
		{"a queue behind others", func(s *stallTimer) { _ = s.wait(second); s.advance(5000); s.client.traffic.add(100_000) }, 0},
		{"only others' traffic", func(s *stallTimer) { _ = s.wait(second); s.client.traffic.add(100_000) }, 5 * maxStallTimeouts},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := &Client{stallTimeout: 5*time.Second - time.Millisecond, traffic: &traffic{}}
				client.lifetime, client.cancel = context.WithCancelCause(t.Context())
				clock, gaveUp := &stallTimer{client: client}, 0
				for i := 1; i <= 1000 && gaveUp == 0; i++ {
					if c.eachSecond(clock); client.lifetime.Err() != nil {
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
