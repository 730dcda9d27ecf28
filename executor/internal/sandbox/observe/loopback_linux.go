package observe

import (
	"encoding/binary"
	"math"
	"net/netip"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/kernel"
)

// namePort is that of DNS. The C library asks a resolver on the loopback by itself, as it does the services of servesLibc.
const namePort = 53

// socketPath names the socket that is a call's first argument.
func socketPath(c *call) string {
	return kernel.ProcPath(c.tid, "fd/"+strconv.Itoa(int(int32(c.args[0]))))
}

// ownsSocket is for calls that can give a socket a port.
func ownsSocket(c *call) {
	var st unix.Stat_t
	if c.network.guarded && unix.Stat(socketPath(c), &st) == nil {
		c.network.ownSockets[st.Ino] = true
	}
}

// reachesOutside reports whether a call is about to reach, at an address of the host's loopback,
// a socket that is not the command's. If the kernel cannot list sockets, it assumes so.
func reachesOutside(c *call, to netip.AddrPort) bool {
	if to.Port() == 0 || to.Port() == namePort {
		return false
	}
	protocol := uint8(unix.IPPROTO_TCP)
	var name [32]byte
	if n, err := unix.Getxattr(socketPath(c), "system.sockprotoname", name[:]); err == nil && strings.HasPrefix(string(name[:n]), "UDP") {
		protocol = unix.IPPROTO_UDP
	}
	for _, family := range [...]uint8{unix.AF_INET, unix.AF_INET6} {
		sockets, err := socketsAt(family, protocol, to.Port())
		if err != nil {
			return true
		}
		for _, s := range sockets {
			if receives(s.address(), to.Addr()) && !c.network.ownSockets[uint64(s.Inode)] {
				return true
			}
		}
	}
	return false
}

// receives reports whether a socket that is bound to one address may get what is sent to another.
func receives(bound, to netip.Addr) bool {
	if bound.Is4() && !to.Is4() {
		return false
	}
	return bound == to || bound.IsUnspecified() || to.IsUnspecified() && bound.IsLoopback()
}

// A socketID is a struct inet_diag_sockid. Its ports are big-endian.
type socketID struct {
	Port, _    [2]byte
	Address, _ [16]byte
	_          [3]uint32
}

// A socketQuery is a struct inet_diag_req_v2, with its netlink header.
type socketQuery struct {
	Header                 unix.NlMsghdr
	Family, Protocol, _, _ uint8
	States                 uint32
	ID                     socketID
}

// A socketInfo is a struct inet_diag_msg.
type socketInfo struct {
	Family, _, _, _ uint8
	ID              socketID
	_               [4]uint32
	Inode           uint32
}

func (s socketInfo) address() netip.Addr {
	if s.Family == unix.AF_INET {
		return netip.AddrFrom4([4]byte(s.ID.Address[:4]))
	}
	return netip.AddrFrom16(s.ID.Address).Unmap()
}

// socketsAt lists the sockets that receive at a port, as sock_diag(7) describes.
// /proc/net/tcp would also go through every connection of the machine.
func socketsAt(family, protocol uint8, port uint16) ([]socketInfo, error) {
	query := socketQuery{Family: family, Protocol: protocol, States: math.MaxUint32}
	query.Header = unix.NlMsghdr{Len: uint32(binary.Size(query)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST | unix.NLM_F_DUMP}
	binary.BigEndian.PutUint16(query.ID.Port[:], port)
	if protocol == unix.IPPROTO_TCP {
		query.States = 1 << unix.BPF_TCP_LISTEN
	}
	request, err := binary.Append(nil, binary.NativeEndian, query)
	if err != nil {
		return nil, err
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	if _, err := unix.Write(fd, request); err != nil {
		return nil, err
	}
	return readSockets(fd)
}

func readSockets(fd int) (sockets []socketInfo, err error) {
	buffer := make([]byte, 8<<10) // the size that netlink(7) asks for
	for {
		n, err := unix.Read(fd, buffer)
		if err != nil {
			return nil, err
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:n])
		if err != nil {
			return nil, err
		}
		for _, m := range messages {
			if m.Header.Type != unix.SOCK_DIAG_BY_FAMILY { // the end and an error both begin with a negated errno
				return sockets, kernel.ErrorOf(unix.Errno(-binary.NativeEndian.Uint32(m.Data)))
			}
			var s socketInfo
			if _, err := binary.Decode(m.Data, binary.NativeEndian, &s); err != nil {
				return nil, err
			}
			sockets = append(sockets, s)
		}
	}
}
