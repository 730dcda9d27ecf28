package observe

import (
	"encoding/binary"
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"
)

func TestParseAddress(t *testing.T) {
	raw := func(family uint16, rest string) []byte {
		return append(binary.NativeEndian.AppendUint16(nil, family), rest...)
	}
	ip := func(text string) address { return address{ip: netip.MustParseAddrPort(text)} }
	ipv6 := func(text string) []byte {
		return raw(unix.AF_INET6, "\x01\xbbflow"+string(netip.MustParseAddr(text).AsSlice()))
	}
	for name, c := range map[string]struct {
		raw  []byte
		want address
	}{
		"IPv4":           {raw(unix.AF_INET, "\x00\x50\x7f\x00\x00\x01"), ip("127.0.0.1:80")},
		"IPv6":           {ipv6("2001:db8::1"), ip("[2001:db8::1]:443")},
		"IPv4 as IPv6":   {ipv6("::ffff:127.0.0.1"), ip("127.0.0.1:443")},
		"cut short":      {raw(unix.AF_INET, "\x00\x50\x7f"), address{}},
		"path":           {raw(unix.AF_UNIX, "/run/x\x00junk"), address{path: "/run/x"}},
		"path with no 0": {raw(unix.AF_UNIX, "s"), address{path: "s"}},
		"abstract":       {raw(unix.AF_UNIX, "\x00a\x00b"), address{abstract: "@a\x00b"}},
		"unnamed":        {raw(unix.AF_UNIX, ""), address{}},
		"netlink":        {raw(unix.AF_NETLINK, "0123456789"), address{}},
	} {
		if got := parseAddress(c.raw); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func FuzzParseAddress(f *testing.F) {
	f.Add([]byte("\x02\x00\x00\x50\x7f\x00\x00\x01"))
	f.Add([]byte("\x01\x00/run/x\x00junk"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		if a := parseAddress(raw); a.ip.IsValid() && a.path+a.abstract != "" || len(a.path+a.abstract) > len(raw) {
			t.Errorf("%+v", a)
		}
	})
}

func TestServesLibc(t *testing.T) {
	for path, want := range map[string]bool{
		"/dev/log": true, "/run/nscd/socket": true, "/var/run/nscd/socket": true, "/var/lib/sss/pipes/nss": true,
		"/run/docker.sock": false, "/run/nscd2/socket": false, "/run/systemd/private": false,
	} {
		if servesLibc(path) != want {
			t.Errorf("%s: want %v", path, want)
		}
	}
}
