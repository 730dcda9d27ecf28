package remote

import (
	"net"
	"testing"
)

func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"grpcs://cache.invalid", "grpc://[::1]:80/", "grpc://a:b@c", "grpc://]:80"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, address string) {
		if server, err := parseAddress(address); err == nil {
			if _, port, err := net.SplitHostPort(server.hostPort); err != nil || port == "" {
				t.Errorf("%q gave %q: %v", address, server.hostPort, err)
			}
		}
	})
}
