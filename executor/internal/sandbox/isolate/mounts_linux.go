package isolate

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

	"github.com/tq/tq/executor/internal/sandbox/kernel"
	"github.com/tq/tq/internal/paths"
)

// A mount shows a tree of the helper's mount namespace in a command's. It is
// writable, unless its zone is ZoneHost.
type mount struct {
	from, at string
	zone     Zone
	tree     int // the descriptor of the detached copy
}

// detach copies the tree. It runs in the helper's namespace, where the host is writable.
func (m *mount) detach() (err error) {
	if m.from == "" || m.at == "/" {
		return nil
	}
	m.tree, err = unix.OpenTree(unix.AT_FDCWD, m.from, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil || m.zone != ZoneHost {
		return err
	}
	return unix.MountSetattr(m.tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

// attach puts the copy in its place, in the calling thread's namespace.
func (m *mount) attach() error {
	if m.at == "/" { // paths would not lead into a mount on top of the root
		if makeWritable("/", unix.AT_RECURSIVE) == nil {
			return nil
		}
		return makeWritable("/", 0) // some mount is read-only on the host too
	}
	defer unix.Close(m.tree)
	return unix.MoveMount(m.tree, "", unix.AT_FDCWD, m.at, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

func makeWritable(mount string, flags uint) error {
	return unix.MountSetattr(unix.AT_FDCWD, mount, flags, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY})
}

// tempHolding returns the private folder that is mounted over a host path, or nil.
func tempHolding(temps []*tempDir, path string) *tempDir {
	if i := slices.IndexFunc(temps, func(t *tempDir) bool { return paths.Within(path, t.at) }); i >= 0 {
		return temps[i]
	}
	return nil
}

// A plan is what must be mounted for one command, apart from the overlay.
type plan struct {
	root    string
	temps   []*tempDir
	entries map[*tempDir][]entry

	mounts     []mount // outside the workspace
	binds      []Bind  // inside it
	home, temp string
	private    []string
}

// planMounts works out the mounts for r, and makes their mount points in the private folders.
func planMounts(root string, temps []*tempDir, r *Request) (*plan, error) {
	p := &plan{root: root, temps: temps, binds: r.Binds, entries: map[*tempDir][]entry{}}
	p.keep(root, fs.ModeDir, "")
	for _, path := range r.Writable {
		path, kind, err := p.resolve(path)
		target, inWorkspace := paths.Rel(root, path)
		switch {
		case err != nil:
			return nil, fmt.Errorf("a writable path: %w", err)
		case path == root:
		case inWorkspace:
			p.binds = append(p.binds, Bind{Source: path, Target: target})
		default:
			p.keep(path, kind, "")
			p.mounts = append(p.mounts, mount{from: path, at: path, zone: ZoneShared})
		}
	}
	for _, path := range r.Expose {
		path, kind, err := p.resolve(path)
		t := tempHolding(temps, path)
		if err != nil || t == nil || path == t.at || paths.Within(path, root) {
			continue
		}
		if !slices.ContainsFunc(p.mounts, func(m mount) bool { return paths.Within(path, m.at) && paths.Within(m.at, t.at) }) {
			p.keep(path, kind, "")
			p.mounts = append(p.mounts, mount{from: path, at: path, zone: ZoneHost})
		}
	}
	for _, t := range temps {
		if slices.ContainsFunc(p.mounts, func(m mount) bool { return m.at == t.at }) {
			continue // the command may write to the host's folder, so it gets no private one
		}
		p.private = append(p.private, t.at)
		if p.home == "" {
			p.home, p.temp = p.newFolder(t, "tq-home"), p.newFolder(t, "tq-tmp")
			p.private = append(p.private, p.home, p.temp)
		}
		if err := t.fill(p.entries[t]); err != nil {
			return nil, err
		}
		p.mounts = append(p.mounts, mount{from: t.path, at: t.at, zone: ZonePrivate})
	}
	if p.home == "" {
		return nil, errors.New("no place is left for HOME: one of /tmp, /var/tmp and /dev/shm must exist and not be writable")
	}
	return p, nil
}

// keep recreates a host path in the private folder that is mounted over it, if there is one.
func (p *plan) keep(path string, kind fs.FileMode, target string) {
	if t := tempHolding(p.temps, path); t != nil && path != t.at {
		p.entries[t] = append(p.entries[t], entry{path: path[len(t.at)+1:], kind: kind, target: target})
	}
}

// newFolder adds an empty folder to t, under a name that no other entry has.
func (p *plan) newFolder(t *tempDir, base string) string {
	name := base
	for n := 2; slices.ContainsFunc(p.entries[t], func(e entry) bool { return paths.Within(e.path, name) }); n++ {
		name = base + strconv.Itoa(n)
	}
	p.entries[t] = append(p.entries[t], entry{path: name, kind: fs.ModeDir})
	return filepath.Join(t.at, name)
}

// resolve follows a host path, and keeps the links on the way so that the command can follow it too.
func (p *plan) resolve(path string) (resolved string, kind fs.FileMode, err error) {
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
		links++
		if err != nil || links > kernel.MaxLinks {
			return "", 0, &fs.PathError{Op: "resolve", Path: path, Err: unix.ELOOP}
		}
		if !paths.Within(next, p.root) {
			p.keep(next, fs.ModeSymlink, target)
		}
		rest = target + "/" + rest
		if filepath.IsAbs(target) {
			resolved = "/"
		}
	}
	return resolved, kind, nil
}
