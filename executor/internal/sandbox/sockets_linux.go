package sandbox

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/internal/access"
)

const maxRefused = 32

// An address is a struct sockaddr: an IP address, a path, an abstract name that
// begins with @, or none of these.
type address struct {
	ip             netip.AddrPort
	path, abstract string
}

func parseAddress(raw []byte) (a address) {
	if len(raw) < 3 {
		return a
	}
	switch family := binary.NativeEndian.Uint16(raw); {
	case family == unix.AF_INET && len(raw) >= 8:
		a.ip = netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw[4:8])), binary.BigEndian.Uint16(raw[2:]))
	case family == unix.AF_INET6 && len(raw) >= 24:
		a.ip = netip.AddrPortFrom(netip.AddrFrom16([16]byte(raw[8:24])).Unmap(), binary.BigEndian.Uint16(raw[2:]))
	case family == unix.AF_UNIX && raw[2] == 0:
		a.abstract = "@" + string(raw[3:])
	case family == unix.AF_UNIX:
		path, _, _ := bytes.Cut(raw[2:], []byte{0})
		a.path = string(path)
	}
	return a
}

func (c *call) address(pointer, length uint64) address {
	raw := c.textSpace[:min(uint32(length), unix.SizeofSockaddrAny)]
	if pointer == 0 || len(raw) == 0 {
		return address{}
	}
	return parseAddress(raw[:c.read(pointer, raw)])
}

func (c *call) bind() {
	switch a := c.address(c.args[1], c.args[2]); {
	case a.path != "":
		c.files.created(c.resolve(unix.AT_FDCWD, a.path, false))
	case a.abstract != "":
		c.ownSockets[a.abstract] = true
	}
}

func (c *call) connect() { c.reach(c.address(c.args[1], c.args[2])) }
func (c *call) sendTo()  { c.reach(c.address(c.args[4], c.args[5])) }

// sendMessages reads an array of struct mmsghdr, each of which begins as a struct
// msghdr does: with an address and its length.
func (c *call) sendMessages(count int) {
	const size, most = unix.SizeofMsghdr + 8, 1024
	var head [12]byte
	for i := range min(count, most) {
		if c.read(c.args[1]+uint64(i)*size, head[:]) == len(head) {
			c.reach(c.address(binary.NativeEndian.Uint64(head[:]), uint64(binary.NativeEndian.Uint32(head[8:]))))
		}
	}
}

func (c *call) reach(a address) {
	hostSocket := ""
	switch ip := a.ip.Addr(); {
	case a.path != "":
		n := c.resolve(unix.AT_FDCWD, a.path, true)
		if n == nil || n.touched || n.zone == zonePrivate || servesLibc(n.path) {
			return
		}
		c.files.note(n, access.Traverse)
		hostSocket = n.path
	case a.abstract != "":
		if !c.ownSockets[a.abstract] && (c.files.inPlace || c.job.Network) {
			hostSocket = a.abstract
		}
	case ip.IsValid() && !ip.IsLoopback() && !ip.IsUnspecified() && !c.job.Network && !c.job.Unconfined:
		refused := &c.job.result.Refused
		if text := a.ip.String(); len(*refused) < maxRefused && !slices.Contains(*refused, text) {
			*refused = append(*refused, text)
		}
		if c.files.inPlace { // a network namespace refuses by itself
			c.refusal = unix.ENETUNREACH
		}
	}
	if hostSocket != "" {
		c.ifSuccess = c.program() + " handed work to a process outside, through the socket " + hostSocket
	}
}

// servesLibc reports whether the C library uses a socket unasked, to look up users
// and hosts or to log.
func servesLibc(path string) bool {
	path = strings.TrimPrefix(path, "/var")
	return path == "/dev/log" || slices.ContainsFunc(
		[]string{"/run/nscd", "/run/systemd/userdb", "/run/systemd/journal", "/run/systemd/resolve", "/lib/sss/pipes/nss"},
		func(dir string) bool { return within(path, dir) })
}
