package link

import (
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// progressBytes is the least that counts as progress: about 50 kB/s at the default stall timeout.
	progressBytes = 256 << 10
	// maxStallTimeouts bounds how long a stalled call may wait because other calls are making progress.
	maxStallTimeouts = 24
)

// traffic notes when the connection last made progress, in either direction.
type traffic struct {
	bytes        atomic.Int64
	lastProgress atomic.Pointer[time.Time]
}

func (t *traffic) add(n int) {
	if total := t.bytes.Add(int64(n)); total/progressBytes != (total-int64(n))/progressBytes {
		t.lastProgress.Store(new(time.Now()))
	}
}

// Meter returns a connection whose traffic counts as the link's progress.
func (l *Link) Meter(conn net.Conn) net.Conn { return meteredConn{conn, &l.traffic} }

type meteredConn struct {
	net.Conn
	traffic *traffic
}

func (m meteredConn) Read(p []byte) (int, error) {
	n, err := m.Conn.Read(p)
	m.traffic.add(n)
	return n, err
}

func (m meteredConn) Write(p []byte) (int, error) {
	n, err := m.Conn.Write(p)
	m.traffic.add(n)
	return n, err
}

// A StallTimer gives the remote up when one call has waited on the server for the stall timeout
// without progress. Time spent in the caller does not count. A call gets longer while the connection
// as a whole makes progress, since it may be queued behind others.
type StallTimer struct {
	link *Link

	mu     sync.Mutex
	waited time.Duration // since the last progress, not counting the wait under way
	since  time.Time     // when the wait under way began, else zero
	moved  int
	timer  *time.Timer
}

// Wait runs block, and counts its duration as time spent waiting on the server.
func (s *StallTimer) Wait(block func() error) error {
	s.mu.Lock()
	s.since = time.Now()
	left := s.link.StallTimeout - s.waited
	if s.timer == nil {
		s.timer = time.AfterFunc(left, s.expire)
	} else {
		s.timer.Reset(left)
	}
	s.mu.Unlock()

	err := block()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.timer.Stop()
	s.waited += time.Since(s.since)
	s.since = time.Time{}
	return err
}

func (s *StallTimer) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.since.IsZero() {
		return
	}
	stallTimeout, waited := s.link.StallTimeout, s.waited+time.Since(s.since)
	left := stallTimeout - waited
	if last := s.link.traffic.lastProgress.Load(); last != nil && waited < maxStallTimeouts*stallTimeout {
		left = max(left, stallTimeout-time.Since(*last))
	}
	if left > 0 {
		s.timer.Reset(left)
		return
	}
	_ = s.link.GiveUp(fmt.Sprintf("no progress for %v", stallTimeout))
}

// Advance counts n bytes of a blob as moved.
func (s *StallTimer) Advance(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.moved += n
	if s.moved >= progressBytes {
		s.moved, s.waited = 0, 0
	}
}

// Restart resets the timer, and allows extra time beyond the stall timeout.
func (s *StallTimer) Restart(extra time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.moved, s.waited = 0, -extra
}
