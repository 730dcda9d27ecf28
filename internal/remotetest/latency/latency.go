// Package latency makes a server on loopback seem far away, for tests and benchmarks.
package latency

import (
	"bytes"
	"net"
	"time"
)

// Proxy listens on loopback and forwards to target, a HOST:PORT. It adds roundTrip of delay, and
// does not limit bandwidth. Closing the listener also closes its connections.
func Proxy(target string, roundTrip time.Duration) (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target)
			if err != nil {
				client.Close()
				continue
			}
			defer client.Close()
			defer server.Close()
			go forward(client, server, roundTrip/2)
			go forward(server, client, roundTrip/2)
		}
	}()
	return listener, nil
}

// forward keeps reading while earlier bytes wait out their delay, so that throughput is unaffected.
func forward(to, from net.Conn, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 1<<16)
	defer close(packets)
	go func() {
		defer to.Close()
		for p := range packets {
			time.Sleep(time.Until(p.due))
			if _, err := to.Write(p.data); err != nil {
				from.Close()
			}
		}
	}()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		packets <- packet{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
	}
}
