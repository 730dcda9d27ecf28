package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

const overlayFailed = "laying an overlay on the workspace"

// An isolation gives each command a mount namespace of its own, copied from the
// helper's, in which the host is still writable and whole.
//
// Its folder holds mem, a tmpfs for the veil and /dev/shm; the other temporary
// folders; and for each command the overlay's upper and work folders.
type isolation struct {
	root, dir string
	veil      *veil
	temps     []*privateDir
	network   int // a namespace that is as new, or -1
	serial    int
	overlay   int // the next command's, mounted nowhere yet
	chores    sync.WaitGroup
}

// A privateDir stands in for one of the host's folders for temporary files.
type privateDir struct {
	tempDir
	at string
}

func newIsolation(root, dir string) (*isolation, error) {
	s := &isolation{root: root, dir: dir, network: -1, overlay: -1}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return s, fmt.Errorf("making mounts private: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return s, fmt.Errorf("mounting /proc: %w", err)
	}
	mem := filepath.Join(dir, "mem")
	if err := os.MkdirAll(mem, 0o700); err != nil {
		return s, err
	}
	// Without these an overlay mounts, and then cannot replace a folder.
	if err := unix.Setxattr(dir, "user.tq", []byte{1}, 0); err != nil {
		return s, fmt.Errorf("%s: extended attributes: %w", overlayFailed, err)
	}
	if err := unix.Mount("tmpfs", mem, "tmpfs", unix.MS_NOSUID, "mode=0700"); err != nil {
		return s, fmt.Errorf("mounting a tmpfs: %w", err)
	}
	for _, place := range [][2]string{{"/tmp", "tmp"}, {"/var/tmp", "var"}, {"/dev/shm", "mem/shm"}} {
		at, err := filepath.EvalSymlinks(place[0])
		if err == nil && !within(at, root) && s.tempHolding(at) == nil {
			s.temps = append(s.temps, &privateDir{tempDir: tempDir{path: filepath.Join(dir, place[1])}, at: at})
		}
	}
	var err error
	s.veil, err = newVeil(root, mem)
	return s, err
}

func (s *isolation) tempHolding(path string) *privateDir {
	for _, t := range s.temps {
		if within(path, t.at) {
			return t
		}
	}
	return nil
}

func (s *isolation) upper() string { return "upper" + strconv.Itoa(s.serial) }
func (s *isolation) work() string  { return "work" + strconv.Itoa(s.serial) }

// prepare gives the next launcher a read-only copy of the host, and makes its
// overlay. Nothing has looked into the overlay, so its layers can still change.
func (s *isolation) prepare(launcher thread) error {
	if s.serial > 0 {
		spent := filepath.Join(s.dir, s.work())
		s.chores.Go(func() { _ = os.RemoveAll(spent) })
	}
	s.serial++
	for _, t := range s.temps {
		if err := t.renew(); err != nil {
			return err
		}
	}
	if s.network < 0 {
		maker := newThread()
		defer close(maker)
		if err := maker.call(s.makeNetwork); err != nil {
			return fmt.Errorf("making a network namespace: %w", err)
		}
	}
	return launcher.call(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return fmt.Errorf("making a mount namespace: %w", err)
		}
		if err := s.makeOverlay(); err != nil {
			return fmt.Errorf("%s: %w", overlayFailed, err)
		}
		err := unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		if err = cmp.Or(err, makeWritable("/proc", 0)); err != nil {
			return fmt.Errorf("making the host read-only: %w", err)
		}
		return nil
	})
}

func makeWritable(mount string, flags uint) error {
	return unix.MountSetattr(unix.AT_FDCWD, mount, flags, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY})
}

func (s *isolation) makeNetwork() error {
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
	s.network, err = unix.Open("/proc/thread-self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return err
}

func (s *isolation) makeOverlay() error {
	// The options name no path of the user's, which might hold a comma or a colon.
	root, err := unix.Open(s.root, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(root)
	var st unix.Stat_t
	if err := cmp.Or(unix.Fstat(root, &st), unix.Chdir(s.dir)); err != nil {
		return err
	}
	if err := cmp.Or(mkdirLike(unix.AT_FDCWD, s.upper(), &st), unix.Mkdir(s.work(), 0o700)); err != nil {
		return err
	}
	config, err := unix.Fsopen("overlay", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(config)
	err = cmp.Or(
		unix.FsconfigSetFlag(config, "userxattr"),
		unix.FsconfigSetFlag(config, "volatile"), // else its end would flush the whole file system
		unix.FsconfigSetString(config, "lowerdir", "mem/points:mem/hide:mem/mask:/proc/self/fd/"+strconv.Itoa(root)),
		unix.FsconfigSetString(config, "upperdir", s.upper()),
		unix.FsconfigSetString(config, "workdir", s.work()),
		unix.FsconfigCreate(config),
	)
	if err != nil {
		return err
	}
	if s.overlay, err = unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0); err != nil {
		return err
	}
	var volume unix.Statfs_t
	if err := unix.Fstatfs(s.overlay, &volume); err != nil || volume.Flags&unix.ST_RDONLY != 0 {
		return cmp.Or[error](err, unix.EROFS)
	}
	return nil
}

// view arranges the layers and temporary folders for j.
func (s *isolation) view(j *job) (*view, error) {
	p, err := s.plan(j)
	if err != nil {
		return nil, err
	}
	// An overlay refuses a look into its own upper folder.
	hide := j.Hide
	if scratch := filepath.Dir(s.dir); within(scratch, s.root) && scratch != s.root {
		hide = append(hide, s.relative(scratch))
	}
	if err := s.veil.adjust(j.Unhide, hide); err != nil {
		return nil, fmt.Errorf("hiding files: %w", err)
	}
	binds, err := s.veil.makePoints(p.binds)
	if err != nil {
		return nil, fmt.Errorf("making a mount point: %w", err)
	}
	mounts := append(p.mounts, mount{at: s.root, tree: s.overlay, zone: zoneWorkspace})
	s.overlay = -1
	for _, b := range binds {
		mounts = append(mounts, mount{from: b.Source, at: filepath.Join(s.root, b.Target), zone: zoneShared})
	}
	slices.SortStableFunc(mounts, func(a, b mount) int { return cmp.Compare(a.at, b.at) })
	v := &view{zones: map[string]zone{}, guarded: true}
	for i := range mounts {
		v.zones[mounts[i].at] = mounts[i].zone
		if err := mounts[i].detach(); err != nil {
			return nil, fmt.Errorf("mounting %s: %w", mounts[i].from, err)
		}
	}
	v.enter = func() error {
		for _, m := range mounts {
			if err := m.attach(); err != nil {
				return fmt.Errorf("mounting %s: %w", m.at, err)
			}
		}
		if j.Network {
			return nil
		}
		return unix.Setns(s.network, unix.CLONE_NEWNET)
	}
	return v, nil
}

func (s *isolation) relative(path string) string { return path[len(s.root)+1:] }

// collect reads the command's changes. The network namespace serves again only if
// the command is known to have left it alone: a closed port lingers.
func (s *isolation) collect(j *job, networkUnused bool) (err error) {
	if !j.Network && !networkUnused {
		unix.Close(s.network)
		s.network = -1
	}
	j.result.Isolated = true
	j.result.Writes = filepath.Join(s.dir, s.upper())
	j.result.Changes, err = flatten(j.result.Writes, s.veil.showed)
	return err
}

// close leaves only the upper folders, which are the pool's to remove.
func (s *isolation) close() {
	s.chores.Wait()
	for _, t := range s.temps {
		t.chores.Wait()
		_ = os.RemoveAll(t.path)
	}
	_ = os.RemoveAll(filepath.Join(s.dir, s.work()))
}
