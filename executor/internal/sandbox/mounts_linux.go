package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxLinks is the number of links that the kernel follows for one path.
const maxLinks = 40

// A mount shows a tree of the helper's namespace in a command's. The host's zone
// is read-only.
type mount struct {
	from, at string
	zone     zone
	tree     int
}

// detach copies the tree, in the helper's namespace.
func (m *mount) detach() (err error) {
	if m.from == "" || m.at == "/" {
		return nil
	}
	m.tree, err = unix.OpenTree(unix.AT_FDCWD, m.from, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil || m.zone != zoneHost {
		return err
	}
	return unix.MountSetattr(m.tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

// attach puts the copy in its place, in the calling thread's namespace.
func (m *mount) attach() error {
	if m.at == "/" { // a mount on top of it would never be reached
		if makeWritable("/", unix.AT_RECURSIVE) == nil {
			return nil
		}
		return makeWritable("/", 0) // some mount is read-only on the host too
	}
	defer unix.Close(m.tree)
	return unix.MoveMount(m.tree, "", unix.AT_FDCWD, m.at, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// A plan is what one command has mounted, but for the overlay.
type plan struct {
	*isolation
	mounts   []mount
	binds    []Bind // in the workspace
	fixtures map[*privateDir][]fixture
}

// plan works out j's mounts, and furnishes its temporary folders to take them.
func (s *isolation) plan(j *job) (*plan, error) {
	p := &plan{isolation: s, binds: j.Binds, fixtures: map[*privateDir][]fixture{}}
	p.keep(s.root, fs.ModeDir, "")
	for _, path := range j.Writable {
		path, kind, err := p.trace(path)
		switch {
		case err != nil:
			return nil, fmt.Errorf("a writable path: %w", err)
		case path == s.root:
		case within(path, s.root):
			p.binds = append(p.binds, Bind{Source: path, Target: s.relative(path)})
		default:
			p.keep(path, kind, "")
			p.mounts = append(p.mounts, mount{from: path, at: path, zone: zoneShared})
		}
	}
	for _, path := range j.Expose {
		path, kind, err := p.trace(path)
		t := s.tempHolding(path)
		if err != nil || t == nil || path == t.at || within(path, s.root) {
			continue
		}
		if !slices.ContainsFunc(p.mounts, func(m mount) bool { return within(path, m.at) && within(m.at, t.at) }) {
			p.keep(path, kind, "")
			p.mounts = append(p.mounts, mount{from: path, at: path, zone: zoneHost})
		}
	}
	housed := false
	for _, t := range s.temps {
		if slices.ContainsFunc(p.mounts, func(m mount) bool { return m.at == t.at }) {
			continue // the host's own is writable
		}
		j.result.Private = append(j.result.Private, t.at)
		if !housed {
			housed = true
			home, tmp := p.freeFolder(t, "tq-home"), p.freeFolder(t, "tq-tmp")
			j.setDefault("HOME", home)
			j.setDefault("TMPDIR", tmp)
			j.result.Private = append(j.result.Private, home, tmp)
		}
		if err := t.furnish(p.fixtures[t]); err != nil {
			return nil, err
		}
		p.mounts = append(p.mounts, mount{from: t.path, at: t.at, zone: zonePrivate})
	}
	if !housed {
		return nil, errors.New("no place is left for HOME: one of /tmp, /var/tmp and /dev/shm must exist and not be writable")
	}
	return p, nil
}

// keep has path stand in the private folder that would otherwise cover it.
func (p *plan) keep(path string, kind fs.FileMode, target string) {
	if t := p.tempHolding(path); t != nil && path != t.at {
		p.fixtures[t] = append(p.fixtures[t], fixture{path: path[len(t.at)+1:], kind: kind, target: target})
	}
}

// freeFolder adds an empty folder to t, under a name that nothing kept there has.
func (p *plan) freeFolder(t *privateDir, base string) string {
	name := base
	for n := 2; slices.ContainsFunc(p.fixtures[t], func(f fixture) bool { return within(f.path, name) }); n++ {
		name = base + strconv.Itoa(n)
	}
	p.fixtures[t] = append(p.fixtures[t], fixture{path: name, kind: fs.ModeDir})
	return filepath.Join(t.at, name)
}

// trace resolves a host path, and keeps the links on the way.
func (p *plan) trace(path string) (resolved string, kind fs.FileMode, err error) {
	resolved, kind = "/", fs.ModeDir
	for rest, links := path, 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(resolved, name)
		info, err := os.Lstat(next)
		if err != nil {
			return "", 0, err
		}
		if info.Mode().Type() != fs.ModeSymlink {
			resolved, kind = next, info.Mode().Type()
			continue
		}
		target, err := os.Readlink(next)
		if links++; err != nil || links > maxLinks {
			return "", 0, &fs.PathError{Op: "resolve", Path: path, Err: unix.ELOOP}
		}
		if !within(next, p.root) {
			p.keep(next, fs.ModeSymlink, target)
		}
		if rest = target + "/" + rest; filepath.IsAbs(target) {
			resolved = "/"
		}
	}
	return resolved, kind, nil
}
