package remotetest

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"
)

// A Link says how a proxy slows traffic down.
type Link struct {
	RoundTrip time.Duration
	// BytesPerSecond limits each direction of each connection. Zero means no limit.
	BytesPerSecond int
}

// Proxy returns an address on loopback that leads to address over link, until
// the test ends. Both addresses have a scheme, as in grpc://127.0.0.1:PORT.
func Proxy(t testing.TB, address string, link Link) string {
	t.Helper()
	scheme, target, _ := strings.Cut(address, "://")
	listener, ctx := listen(t), t.Context()
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				_ = near.Close()
				continue
			}
			context.AfterFunc(ctx, func() { _, _ = near.Close(), far.Close() })
			go link.carry(near, far)
			go link.carry(far, near)
		}
	}()
	return scheme + "://" + listener.Addr().String()
}

// carry reads on while earlier bytes wait, so that delay does not limit throughput.
func (l Link) carry(to, from net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 1024)
	defer close(packets)
	go func() {
		defer to.Close()
		for p := range packets {
			time.Sleep(time.Until(p.due))
			if _, err := to.Write(p.data); err != nil {
				_ = from.Close()
			}
		}
	}()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if l.BytesPerSecond > 0 {
			time.Sleep(time.Duration(n) * time.Second / time.Duration(l.BytesPerSecond))
		}
		packets <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(l.RoundTrip / 2)}
	}
}
