//go:build interop

package httpcache_test

import (
	"testing"

	"github.com/tq/tq/internal/remotetest/peers"
)

func TestInteropNginx(t *testing.T) {
	server, err := peers.Nginx(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer server.Stop()
	conform(t, "http://"+server.HostPort)
}
