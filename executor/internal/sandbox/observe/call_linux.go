package observe

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/kernel"
)

// A call is a system call that has been stopped before it runs, with what its handler may use.
type call struct {
	tid    int
	args   [6]uint64
	effect effect // set by the handler

	files    *recorder
	network  network
	isolated bool
	inspect  []string
	buffer   [unix.PathMax]byte
}

// An effect says what else must happen to a call. With the zero value it just goes ahead.
type effect struct {
	skip           bool // it must not run, and returns errno
	errno          unix.Errno
	incompleteIfOK string // why the trace is incomplete if it succeeds; only the tracer learns that
	conflict       string // why it may fail only because it is observed
	// first is slow work to do before the call goes ahead, while other calls are served. Only the listener can do that.
	first        func(*notification, listener)
	waitsForPipe bool // it will block until the pipe's other end is opened
}

// A network is what the observer knows of a command's use of sockets.
type network struct {
	allowed, used    bool
	guarded          bool            // it shares the host's network, and only the observer keeps it to the loopback
	ownNames         map[string]bool // the abstract Unix sockets that it has bound
	ownSockets       map[uint64]bool // if guarded, the inodes of the sockets at which it may receive
	refused, outside []string
	refusedTo        map[int]bool    // the processes that were refused
	refusedFailed    bool            // one of those has failed
	ports            map[uint16]bool // those that it has bound, or that were sought on the host
	hostServices     []netip.AddrPort
}

// none is the position of an argument that a call does not have.
const none = -1

// A pathArg says which arguments of a call make up a path: the positions of the
// folder's descriptor, of the string and of the AT_ flags.
type pathArg struct {
	dir, name, flags int
	follow           bool // a link at the end is followed, unless the flags say otherwise
}

func programName(tid int) string { return kernel.ReadText(kernel.ProcPath(tid, "comm")) }

func (c *call) flags(position int) uint64 {
	if position == none {
		return 0
	}
	return uint64(uint32(c.args[position]))
}

// read copies from the caller's memory, and returns how many bytes it got.
func (c *call) read(address uint64, into []byte) int {
	local := [1]unix.Iovec{{Base: &into[0], Len: uint64(len(into))}}
	remote := [1]unix.RemoteIovec{{Base: uintptr(address), Len: len(into)}}
	n, err := unix.ProcessVMReadv(c.tid, local[:], remote[:], 0)
	// Nothing is missed if the address is bad or the caller has died, as the call then does nothing.
	if err != nil && !errors.Is(err, unix.EFAULT) && !errors.Is(err, unix.ESRCH) {
		c.files.markIncomplete("the memory of " + programName(c.tid) + " cannot be read: " + err.Error())
	}
	return max(n, 0)
}

// text reads a string that is no longer than a path may be. Most are short, so it tries a short read first.
func (c *call) text(address uint64) (string, bool) {
	if address == 0 {
		return "", true
	}
	for _, size := range [...]int{256, unix.PathMax} {
		n := c.read(address, c.buffer[:size])
		if end := bytes.IndexByte(c.buffer[:n], 0); end >= 0 {
			return string(c.buffer[:end]), true
		}
	}
	return "", false
}

// texts reads an exec's arguments or environment: pointers to strings, up to a null pointer.
func (c *call) texts(address uint64) (list []string) {
	var pointer [8]byte
	for ; address != 0 && c.read(address, pointer[:]) == len(pointer) && pointer != [8]byte{}; address += 8 {
		var text []byte
		for ended := false; !ended; {
			n := c.read(binary.NativeEndian.Uint64(pointer[:])+uint64(len(text)), c.buffer[:])
			part, _, found := bytes.Cut(c.buffer[:n], []byte{0})
			text, ended = append(text, part...), found || n == 0
		}
		list = append(list, string(text))
	}
	return list
}

// decode reads a path's arguments. An empty name stands for the descriptor dir itself.
// It is not ok if the kernel will reject them.
func (c *call) decode(p pathArg) (dir int, name string, follow, ok bool) {
	dir, ok = unix.AT_FDCWD, true
	if p.dir != none {
		dir = int(int32(c.args[p.dir]))
	}
	flags := c.flags(p.flags)
	if p.name != none {
		name, ok = c.text(c.args[p.name])
		ok = ok && (name != "" || flags&unix.AT_EMPTY_PATH != 0 || c.args[p.name] == 0)
	}
	return dir, name, p.follow && flags&unix.AT_SYMLINK_NOFOLLOW == 0 || flags&unix.AT_SYMLINK_FOLLOW != 0, ok
}

// path resolves a path argument. It returns nil if that leads nowhere.
func (c *call) path(p pathArg) *node {
	if dir, name, follow, ok := c.decode(p); ok {
		return c.files.resolve(c.tid, dir, name, follow)
	}
	return nil
}
