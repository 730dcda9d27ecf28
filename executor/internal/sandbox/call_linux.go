package sandbox

import (
	"bytes"
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A call is a system call that waits for the observer.
type call struct {
	*observer
	tid  int
	args [6]uint64

	rooted    bool       // its paths cannot leave the folder at which they start
	refusal   unix.Errno // what it is to fail with
	ifSuccess string     // what the accesses lack if it succeeds
}

func (c *call) program() string { return readText(procPath(c.tid, "comm")) }

func (c *call) flags(position int) uint64 {
	if position == none {
		return 0
	}
	return uint64(uint32(c.args[position]))
}

// read copies the caller's memory, and returns how much of it there was.
func (c *call) read(address uint64, into []byte) int {
	local := [1]unix.Iovec{{Base: &into[0], Len: uint64(len(into))}}
	remote := [1]unix.RemoteIovec{{Base: uintptr(address), Len: len(into)}}
	n, err := unix.ProcessVMReadv(c.tid, local[:], remote[:], 0)
	// With a bad address the call fails too, and a caller that has died makes none.
	if err != nil && !errors.Is(err, unix.EFAULT) && !errors.Is(err, unix.ESRCH) {
		c.lack("the memory of " + c.program() + " cannot be read: " + err.Error())
	}
	return max(n, 0)
}

// text reads a string that is no longer than a path may be.
func (c *call) text(address uint64) (string, bool) {
	if address == 0 {
		return "", true
	}
	for _, size := range [...]int{256, unix.PathMax} {
		n := c.read(address, c.textSpace[:size])
		if end := bytes.IndexByte(c.textSpace[:n], 0); end >= 0 {
			return string(c.textSpace[:end]), true
		}
	}
	return "", false
}

// path resolves a path argument. An empty one stands for the descriptor itself.
func (c *call) path(p pathArg) *node { return c.argument(p, true) }

// asked is path for a question. One about a descriptor adds nothing to its open.
func (c *call) asked(p pathArg) *node { return c.argument(p, false) }

func (c *call) argument(p pathArg, orDescriptor bool) *node {
	dir, flags := unix.AT_FDCWD, c.flags(p.flags)
	if p.dir != none {
		dir = int(int32(c.args[p.dir]))
	}
	name := ""
	if p.name != none {
		var ok bool
		name, ok = c.text(c.args[p.name])
		if !ok || name == "" && (!orDescriptor || flags&unix.AT_EMPTY_PATH == 0 && c.args[p.name] != 0) {
			return nil
		}
	}
	follow := p.follow && flags&unix.AT_SYMLINK_NOFOLLOW == 0 || flags&unix.AT_SYMLINK_FOLLOW != 0
	return c.resolve(dir, name, follow)
}

func (c *call) resolve(dirFD int, name string, follow bool) *node {
	files := &c.files
	if strings.HasPrefix(name, "/") && !c.rooted {
		return files.find(c.tid, name, follow)
	}
	link := "cwd"
	if dirFD != unix.AT_FDCWD {
		link = "fd/" + strconv.Itoa(dirFD)
	}
	base := files.openFile(procPath(c.tid, link))
	switch {
	case base == "":
		return nil
	case name == "":
		return files.find(c.tid, base, false)
	case c.rooted:
		if top := files.find(c.tid, base, false); top != nil {
			return files.walk(c.tid, top, top, name, follow)
		}
		return nil
	}
	return files.find(c.tid, base+"/"+name, follow)
}
