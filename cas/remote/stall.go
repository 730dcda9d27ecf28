package remote

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/credentials"
)

const (
	// progressBytes is the least that counts as progress: about 50 kB/s at the usual patience.
	progressBytes = 256 << 10
	// maxPatiences bounds how long others' traffic can excuse a call that gets nowhere.
	maxPatiences = 24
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

// meteredTransport counts traffic at the handshake, as a dialer of our own would
// turn off gRPC's support for proxies.
type meteredTransport struct {
	credentials.TransportCredentials
	traffic *traffic
}

func (m meteredTransport) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return m.TransportCredentials.ClientHandshake(ctx, authority, meteredConn{conn, m.traffic})
}

func (m meteredTransport) Clone() credentials.TransportCredentials {
	return meteredTransport{m.TransportCredentials.Clone(), m.traffic}
}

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

// A stallClock makes the client give up when one call has waited on the server
// for its patience without progress. Time that the caller takes does not count,
// and a call may queue behind others on a connection that is making progress.
type stallClock struct {
	client *Client

	mu     sync.Mutex
	waited time.Duration // since the last progress, not counting the wait under way
	since  time.Time     // when the wait under way began, else zero
	moved  int
	timer  *time.Timer
}

// wait runs block, which waits on the server.
func (s *stallClock) wait(block func() error) error {
	s.mu.Lock()
	s.since = time.Now()
	if left := s.client.patience - s.waited; s.timer == nil {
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

func (s *stallClock) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.since.IsZero() {
		return
	}
	patience, waited := s.client.patience, s.waited+time.Since(s.since)
	left := patience - waited
	if last := s.client.traffic.lastProgress.Load(); last != nil && waited < maxPatiences*patience {
		left = max(left, patience-time.Since(*last))
	}
	if left > 0 {
		s.timer.Reset(left)
		return
	}
	_ = s.client.giveUp(fmt.Sprintf("no progress for %v", patience))
}

// advance counts n bytes of a blob as moved.
func (s *stallClock) advance(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.moved += n; s.moved >= progressBytes {
		s.moved, s.waited = 0, 0
	}
}

// restart begins afresh, with extra time beyond the client's patience.
func (s *stallClock) restart(extra time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.moved, s.waited = 0, -extra
}
