package observe

import (
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"
)

func TestReceives(t *testing.T) {
	for addresses, want := range map[[2]string]bool{
		{"127.0.0.1", "127.0.0.1"}: true,
		{"127.0.0.2", "127.0.0.1"}: false,
		{"0.0.0.0", "127.0.0.2"}:   true,
		{"127.0.0.1", "0.0.0.0"}:   true,
		{"192.0.2.1", "0.0.0.0"}:   false,
		{"::", "127.0.0.1"}:        true,
		{"::1", "127.0.0.1"}:       false,
		{"0.0.0.0", "::1"}:         false,
	} {
		if got := receives(netip.MustParseAddr(addresses[0]), netip.MustParseAddr(addresses[1])); got != want {
			t.Errorf("bound to %s, sent to %s: got %v", addresses[0], addresses[1], got)
		}
	}
}

func TestSocketsThatCannotBeListedAreAnError(t *testing.T) {
	if sockets, err := socketsAt(unix.AF_INET, unix.IPPROTO_EGP, 1); err == nil {
		t.Errorf("got %v", sockets)
	}
}
