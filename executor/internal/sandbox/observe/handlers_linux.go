package observe

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/isolate"
	"github.com/tq/tq/executor/internal/sandbox/kernel"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/paths"
)

// The usual positions of a path among a call's arguments.
var (
	plainPath  = pathArg{none, 0, none, true}
	plainLink  = pathArg{none, 0, none, false}
	pathAt     = pathArg{0, 1, none, true}
	linkAt     = pathArg{0, 1, none, false}
	descriptor = pathArg{0, none, none, true}
)

func flagsAt(position int) pathArg { return pathArg{0, 1, position, true} }

func alters(p pathArg) handler      { return func(c *call) { c.files.alter(c.path(p)) } }
func makesFolder(p pathArg) handler { return func(c *call) { c.files.makeFolder(c.path(p)) } }
func makes(p pathArg) handler       { return func(c *call) { c.files.create(c.path(p)) } }
func lists(c *call)                 { c.files.list(c.path(descriptor)) }

// stats ignores a question about a descriptor, since the open was recorded already.
func stats(p pathArg) handler {
	return func(c *call) {
		dir, name, follow, ok := c.decode(p)
		if label, isLabel := strings.CutPrefix(name, access.LabelFolder); ok && isLabel {
			c.files.lineage.label(c.tid, label)
		} else if ok && name != "" {
			c.files.note(c.files.resolve(c.tid, dir, name, follow), access.Stat)
		}
	}
}

func links(from, to pathArg) handler {
	return func(c *call) {
		c.files.link(c.path(from))
		c.files.create(c.path(to))
	}
}

func renames(from, to pathArg, flags int) handler {
	return func(c *call) {
		from, to := c.path(from), c.path(to)
		c.files.rename(from, to, c.flags(flags))
		if c.isolated && mayNeedCopying(from, to) {
			c.effect.skip, c.effect.errno = true, renameByCopy(c.files.fd, from, to, uint(c.flags(flags)))
		}
	}
}

// escapes is for calls after which the command can use files without being seen.
func escapes(what string) handler {
	return func(c *call) { c.files.markIncomplete(programName(c.tid) + " " + what) }
}

// executes is for calls in which the path is followed by the arguments and the environment.
func executes(p pathArg) handler {
	return func(c *call) {
		dir, name, follow, ok := c.decode(p)
		if !ok || c.files.starting {
			return
		}
		n := c.files.resolve(c.tid, dir, name, follow)
		attempt := access.Call{Interpreter: c.files.exec(c.tid, n)}
		if n != nil && n.now.exists {
			attempt.Program = n.path
			if slices.Contains(c.inspect, filepath.Base(cmp.Or(name, n.path))) {
				attempt.Args, attempt.Env = c.texts(c.args[p.name+1]), c.texts(c.args[p.name+2])
				attempt.Dir = c.files.procLinkTarget(kernel.ProcPath(c.tid, "cwd"))
			}
		}
		c.files.lineage.attempts[c.tid] = attempt
		c.effect.first = c.files.replayer.onExec(c, name, n, p.name+1)
		// In a user namespace the bit has no effect, with or without a tracer.
		if n != nil && n.now.mode&fs.ModeSetuid != 0 && !c.isolated && os.Geteuid() != 0 {
			c.effect.conflict = n.path + " is set-user-id, which has no effect under a tracer"
		}
	}
}

func onExit(c *call) { c.effect.first = c.files.replayer.onExit(c) }

func onPtrace(c *call) { c.effect.conflict = programName(c.tid) + " uses ptrace" }

func onNewListener(c *call) {
	if c.args[2] != 0 { // without a filter it only asks whether the flag is known
		c.effect.conflict = programName(c.tid) + " listens to system calls itself"
	}
}

func onOpen(c *call, p pathArg, flags int) {
	p.follow = followsOnOpen(flags)
	recordOpen(c, c.path(p), flags)
}

func onOpenat2(c *call) {
	var how [24]byte // struct open_how: flags, mode, resolve
	if c.read(c.args[2], how[:]) != len(how) {
		return
	}
	flags := int(binary.NativeEndian.Uint64(how[:]))
	if binary.NativeEndian.Uint64(how[16:])&unix.RESOLVE_IN_ROOT == 0 {
		onOpen(c, pathAt, flags)
	} else if dir, name, _, ok := c.decode(pathAt); ok {
		recordOpen(c, c.files.resolveInRoot(c.tid, dir, name, followsOnOpen(flags)), flags)
	}
}

func followsOnOpen(flags int) bool {
	const exclusive = unix.O_CREAT | unix.O_EXCL
	return flags&unix.O_NOFOLLOW == 0 && flags&exclusive != exclusive
}

func recordOpen(c *call, n *node, flags int) {
	if n == nil {
		return
	}
	c.files.open(n, flags)
	if n.zone == isolate.ZoneProc && flags&unix.O_ACCMODE != unix.O_RDONLY {
		c.network.used = true // a network namespace's settings are files in /proc
	}
	c.effect.waitsForPipe = n.now.mode&fs.ModeNamedPipe != 0 && flags&(unix.O_NONBLOCK|unix.O_PATH|unix.O_RDWR) == 0
}

// maxAddresses bounds each list of addresses that is reported.
const maxAddresses = 32

func addAddress(list []string, a netip.AddrPort) []string {
	if len(list) == maxAddresses || slices.Contains(list, a.String()) {
		return list
	}
	return append(list, a.String())
}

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

func readAddress(c *call, pointer, length uint64) address {
	raw := c.buffer[:min(uint32(length), unix.SizeofSockaddrAny)]
	if pointer == 0 || len(raw) == 0 {
		return address{}
	}
	return parseAddress(raw[:c.read(pointer, raw)])
}

func onBind(c *call) {
	switch a := readAddress(c, c.args[1], c.args[2]); {
	case a.path != "":
		c.files.create(c.files.resolve(c.tid, unix.AT_FDCWD, a.path, false))
	case a.abstract != "":
		c.network.ownNames[a.abstract] = true
	default:
		c.network.ports[a.ip.Port()] = true
		c.network.hostServices = slices.DeleteFunc(c.network.hostServices, func(tried netip.AddrPort) bool { return tried.Port() == a.ip.Port() })
		ownsSocket(c)
	}
}

// contacts is for calls that have an address and its length at these positions.
func contacts(pointer, length int) handler {
	return func(c *call) { contact(c, readAddress(c, c.args[pointer], c.args[length])) }
}

// onMessages reads an array of struct mmsghdr, each of which begins as a struct
// msghdr does: with an address and its length.
func onMessages(c *call, count int) {
	const size, most = unix.SizeofMsghdr + 8, 1024
	var head [12]byte
	for i := range min(count, most) {
		if c.read(c.args[1]+uint64(i)*size, head[:]) == len(head) {
			contact(c, readAddress(c, binary.NativeEndian.Uint64(head[:]), uint64(binary.NativeEndian.Uint32(head[8:]))))
		}
	}
}

// contact refuses an IP address that the command may not reach. A Unix socket of another
// process makes the trace incomplete, since that process may read files for the command.
func contact(c *call, a address) {
	if a != (address{}) && !servesLibc(a.path) {
		c.files.replayer.recordings[c.tid].spoil("it used a socket")
	}
	hostSocket := ""
	switch ip := a.ip.Addr(); {
	case a.path != "":
		n := c.files.resolve(c.tid, unix.AT_FDCWD, a.path, true)
		if n == nil || n.touched || n.zone == isolate.ZonePrivate || servesLibc(n.path) {
			return
		}
		c.files.note(n, access.Traverse)
		hostSocket = n.path
	case a.abstract != "":
		if !c.network.ownNames[a.abstract] && (!c.isolated || c.network.allowed) {
			hostSocket = a.abstract
		}
	case ip.IsLoopback(), ip.IsUnspecified():
		ownsSocket(c)
		if c.network.guarded && reachesOutside(c, a.ip) {
			c.network.outside = addAddress(c.network.outside, a.ip)
		} else if c.isolated && !c.network.allowed && !c.network.ports[a.ip.Port()] {
			if c.network.ports[a.ip.Port()] = true; reachesOutside(c, a.ip) {
				c.network.hostServices = append(c.network.hostServices, a.ip)
			}
		}
	case ip.IsValid() && !c.network.allowed:
		c.network.refused = addAddress(c.network.refused, a.ip)
		c.network.refusedTo[statusField(c.tid, "Tgid")] = true
		if c.network.guarded { // a network namespace refuses by itself
			c.effect.skip, c.effect.errno = true, unix.ENETUNREACH
		}
	}
	if hostSocket != "" {
		c.effect.incompleteIfOK = programName(c.tid) + " handed work to a process outside, through the socket " + hostSocket
	}
}

// servesLibc reports whether the C library uses a socket on its own, to look up users
// and hosts or to log.
func servesLibc(path string) bool {
	path = strings.TrimPrefix(path, "/var")
	return path == "/dev/log" ||
		paths.WithinAny(path, []string{"/run/nscd", "/run/systemd/userdb", "/run/systemd/journal", "/run/systemd/resolve", "/lib/sss/pipes/nss"})
}
