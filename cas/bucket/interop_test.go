//go:build interop

package bucket

import (
	"crypto/rand"
	"testing"

	"github.com/tq/tq/internal/remotetest/peers"
)

func TestInteropSeaweedFS(t *testing.T) {
	server, err := peers.SeaweedFS(t.TempDir(), nil)
	must(t, err)
	t.Cleanup(server.Stop)
	for name, value := range peers.AWSEnv(server.HostPort, peers.Admin) {
		t.Setenv(name, value)
	}
	newAddress := func(*testing.T) string { return "s3://" + peers.Bucket + "/" + rand.Text() }
	conform(t, newAddress)

	t.Run("a renewed object is whole", func(t *testing.T) {
		store, name := open(t, newAddress(t)).objects, "branch-a%2Fb+c/packs/A"
		must(t, store.Write(t.Context(), name, []byte("abc")))
		must(t, store.Renew(t.Context(), name, 3))
		if data, err := store.Read(t.Context(), name, 3); string(data) != "abc" {
			t.Errorf("got %q, %v", data, err)
		}
	})
}
