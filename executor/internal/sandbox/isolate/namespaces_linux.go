package isolate

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/kernel"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/paths"
)

// OverlayFailed is part of every error for which the workspace's file system is to blame.
const OverlayFailed = "laying an overlay on the workspace"

// RequestNamespaces makes attr start a process that can call NewNamespaces: process 1
// of new namespaces, in which the user keeps their ids.
func RequestNamespaces(attr *syscall.SysProcAttr) {
	attr.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC
	uid, gid := os.Geteuid(), os.Getegid()
	if uid == 0 && kernel.Capable(unix.CAP_SETUID) && kernel.Capable(unix.CAP_SETGID) {
		attr.UidMappings, attr.GidMappings = allIDs("/proc/self/uid_map"), allIDs("/proc/self/gid_map")
		attr.GidMappingsEnableSetgroups = kernel.ReadText("/proc/self/setgroups") == "allow"
		return
	}
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
	attr.AmbientCaps = []uintptr{
		unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SYS_PTRACE,
		unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_CHOWN, // an overlay works with its creator's rights
	}
}

// allIDs maps each id that this process's namespace has to itself.
func allIDs(mapFile string) (ids []syscall.SysProcIDMap) {
	for line := range strings.Lines(kernel.ReadText(mapFile)) {
		var first, outside, size int
		if _, err := fmt.Sscan(line, &first, &outside, &size); err == nil {
			ids = append(ids, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: size})
		}
	}
	return ids
}

// Namespaces gives each command a mount namespace of its own. That is a copy of this
// process's, in which the host is still writable and nothing is hidden. For each
// command in turn, call Prepare, View and Finish.
//
// Its folder holds mem (a tmpfs for the layers and /dev/shm), the other private
// temporary folders, and the upper and work folders of each command's overlay.
type Namespaces struct {
	root, dir string
	layers    *overlayLayers
	temps     []*tempDir
	network   int            // an unused network namespace, or -1
	serial    int            // numbers the commands
	overlay   int            // the next command's, not mounted yet
	caches    []Bind         // of the running command
	forwarded []net.Listener // likewise
	removals  sync.WaitGroup
}

// NewNamespaces sets up for the workspace root, with its files in dir. Close the result even after an error.
func NewNamespaces(root, dir string) (*Namespaces, error) {
	n := &Namespaces{root: root, dir: dir, network: -1, overlay: -1}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return n, fmt.Errorf("making mounts private: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return n, fmt.Errorf("mounting /proc: %w", err)
	}
	mem := filepath.Join(dir, "mem")
	if err := os.MkdirAll(mem, 0o700); err != nil {
		return n, err
	}
	// Without extended attributes an overlay would mount, and fail later when a folder is replaced.
	if err := unix.Setxattr(dir, "user.tq", []byte{1}, 0); err != nil {
		return n, fmt.Errorf("%s: extended attributes: %w", OverlayFailed, err)
	}
	if err := unix.Mount("tmpfs", mem, "tmpfs", unix.MS_NOSUID, "mode=0700"); err != nil {
		return n, fmt.Errorf("mounting a tmpfs: %w", err)
	}
	for _, place := range [][2]string{{"/tmp", "tmp"}, {"/var/tmp", "var"}, {"/dev/shm", "mem/shm"}} {
		at, err := filepath.EvalSymlinks(place[0])
		if err == nil && !paths.Within(at, root) && tempHolding(n.temps, at) == nil {
			n.temps = append(n.temps, &tempDir{path: filepath.Join(dir, place[1]), at: at})
		}
	}
	var err error
	n.layers, err = newOverlayLayers(root, mem)
	return n, err
}

func (n *Namespaces) upper() string { return "upper" + strconv.Itoa(n.serial) }
func (n *Namespaces) work() string  { return "work" + strconv.Itoa(n.serial) }

// Prepare gives the thread that will start the next command a read-only copy of the host, and
// creates the overlay. The kernel has cached nothing of that yet, so View can still change its layers.
func (n *Namespaces) Prepare(launcher kernel.Thread) error {
	if n.serial > 0 {
		used := filepath.Join(n.dir, n.work())
		n.removals.Go(func() { _ = os.RemoveAll(used) })
	}
	n.serial++
	for _, t := range n.temps {
		if err := t.reset(); err != nil {
			return err
		}
	}
	if n.network < 0 {
		thread := kernel.NewThread()
		defer close(thread)
		if err := thread.Call(n.makeNetwork); err != nil {
			return fmt.Errorf("making a network namespace: %w", err)
		}
	}
	return launcher.Call(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return fmt.Errorf("making a mount namespace: %w", err)
		}
		if err := n.makeOverlay(); err != nil {
			return fmt.Errorf("%s: %w", OverlayFailed, err)
		}
		err := unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		if err = cmp.Or(err, makeWritable("/proc", 0)); err != nil {
			return fmt.Errorf("making the host read-only: %w", err)
		}
		return nil
	})
}

func (n *Namespaces) makeNetwork() error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	if err := unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback); err != nil {
		return err
	}
	// With AI_ADDRCONFIG, the C library resolves not even localhost unless there is some address but 127.0.0.1.
	alias, err := unix.NewIfreq("lo:1")
	if err == nil {
		err = cmp.Or(alias.SetInet4Addr([]byte{127, 0, 0, 2}), unix.IoctlIfreq(socket, unix.SIOCSIFADDR, alias))
	}
	if err != nil {
		return err
	}
	n.network, err = unix.Open("/proc/thread-self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return err
}

func (n *Namespaces) makeOverlay() error {
	// The options use relative paths and a descriptor, as the user's paths may hold a comma or a colon.
	root, err := unix.Open(n.root, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(root)
	var st unix.Stat_t
	if err := cmp.Or(unix.Fstat(root, &st), unix.Chdir(n.dir)); err != nil {
		return err
	}
	if err := cmp.Or(mkdirLike(unix.AT_FDCWD, n.upper(), &st), unix.Mkdir(n.work(), 0o700)); err != nil {
		return err
	}
	config, err := unix.Fsopen("overlay", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(config)
	err = cmp.Or(
		unix.FsconfigSetFlag(config, "userxattr"),
		unix.FsconfigSetFlag(config, "volatile"), // else unmounting would flush the whole file system
		unix.FsconfigSetString(config, "lowerdir", "mem/points:mem/hide:mem/mask:/proc/self/fd/"+strconv.Itoa(root)),
		unix.FsconfigSetString(config, "upperdir", n.upper()),
		unix.FsconfigSetString(config, "workdir", n.work()),
		unix.FsconfigCreate(config),
	)
	if err != nil {
		return err
	}
	if n.overlay, err = unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0); err != nil {
		return err
	}
	var volume unix.Statfs_t
	if err := unix.Fstatfs(n.overlay, &volume); err != nil || volume.Flags&unix.ST_RDONLY != 0 {
		return cmp.Or[error](err, unix.EROFS)
	}
	return nil
}

// View arranges the layers and temporary folders for r. Enter it on the thread that was prepared.
func (n *Namespaces) View(r *Request) (*View, error) {
	p, err := planMounts(n.root, n.temps, r)
	if err != nil {
		return nil, err
	}
	if err := n.hideFiles(r); err != nil {
		return nil, fmt.Errorf("hiding files: %w", err)
	}
	binds, err := n.layers.makePoints(slices.Concat(p.binds, r.Caches))
	if err != nil {
		return nil, fmt.Errorf("making a mount point: %w", err)
	}
	mounts := append(p.mounts, mount{at: n.root, tree: n.overlay, zone: ZoneWorkspace})
	n.overlay, n.caches = -1, nil
	zones := map[string]Zone{}
	for _, b := range binds {
		if slices.Contains(r.Caches, b) {
			n.caches, zones[filepath.Join(n.root, b.Target)] = append(n.caches, b), ZoneShared
			if err := n.moveCacheIn(b); err != nil {
				return nil, fmt.Errorf("placing the cache %s: %w", b.Target, err)
			}
			continue
		}
		mounts = append(mounts, mount{from: b.Source, at: filepath.Join(n.root, b.Target), zone: ZoneShared})
	}
	if len(r.HostPorts) > 0 && !r.Network {
		if n.forwarded, err = forwardPorts(n.network, r.HostPorts); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(mounts, func(a, b mount) int { return cmp.Compare(a.at, b.at) })
	v := &View{
		Enter: func() error { return n.enter(mounts, r.Network) }, Isolated: true, ReadOnlyHost: true, Zones: zones,
		Root: n.root, Writes: filepath.Join(n.dir, n.upper()), Home: p.home, Temp: p.temp, Private: p.private,
	}
	for i := range mounts {
		v.Zones[mounts[i].at] = mounts[i].zone
		if err := mounts[i].detach(); err != nil {
			return nil, fmt.Errorf("mounting %s: %w", mounts[i].from, err)
		}
	}
	return v, nil
}

func (n *Namespaces) hideFiles(r *Request) error {
	if r.NewMask {
		if err := n.layers.setMask(r.Mask); err != nil {
			return err
		}
	}
	// An overlay fails any lookup that leads into its own upper folder, so hide that too.
	hide := r.Hide
	for _, cache := range r.Caches {
		hide = append(hide, cache.Target)
	}
	if scratch, inside := paths.Rel(n.root, filepath.Dir(n.dir)); inside && scratch != "." {
		hide = append(hide, scratch)
	}
	return n.layers.adjust(r.Unhide, hide)
}

func (n *Namespaces) enter(mounts []mount, hostNetwork bool) error {
	for _, m := range mounts {
		if err := m.attach(); err != nil {
			return fmt.Errorf("mounting %s: %w", m.at, err)
		}
	}
	if !hostNetwork {
		if err := unix.Setns(n.network, unix.CLONE_NEWNET); err != nil {
			return err
		}
	}
	if os.Geteuid() != 0 {
		var none [2]unix.CapUserData
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
			return fmt.Errorf("dropping capabilities: %w", err)
		}
	}
	return nil
}

// Finish returns the changes of the command that has ended. The next command reuses the network
// namespace only if this one certainly did not use it, because even a closed port stays taken for a while.
func (n *Namespaces) Finish(networkUnused bool) ([]access.Change, error) {
	for _, listener := range n.forwarded {
		listener.Close()
	}
	n.forwarded = nil
	if !networkUnused {
		unix.Close(n.network)
		n.network = -1
	}
	changes, err := flatten(filepath.Join(n.dir, n.upper()), func(path string) bool { return n.layers.visible(path, new(unix.Stat_t)) })
	for _, cache := range slices.Backward(n.caches) {
		if err == nil {
			changes, err = n.moveCacheOut(cache, changes)
		}
	}
	return changes, err
}

// Close removes its files, except for the upper folders, which the caller may still need.
func (n *Namespaces) Close() {
	n.removals.Wait()
	for _, t := range n.temps {
		t.removals.Wait()
		_ = os.RemoveAll(t.path)
	}
	_ = os.RemoveAll(filepath.Join(n.dir, n.work()))
}
