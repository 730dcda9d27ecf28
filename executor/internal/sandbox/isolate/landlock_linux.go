package isolate

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/kernel"
	"github.com/tq/tq/internal/paths"
)

// HasLandlock reports whether writes can be limited without namespaces.
func HasLandlock() bool { return landlockRights() != 0 }

// ConfinedView is View with the writes limited to what r allows, if the kernel has Landlock.
// The command's output files stay writable, because it may open them again as /dev/stdout.
func (p *InPlace) ConfinedView(r *Request, observed bool, outputs ...*os.File) (*View, error) {
	v := p.View()
	v.Zones = map[string]Zone{"/dev/shm": ZoneTemp} // unlike the rest of /dev, it holds plain files
	writable := slices.Concat([]string{p.root, "/dev", "/proc"}, v.Private)
	for _, temp := range []string{"/tmp", "/var/tmp"} {
		kept := slices.DeleteFunc(slices.Clone(r.Expose), func(path string) bool { return path == temp || !paths.Within(path, temp) })
		// Landlock cannot leave a folder out of one that it allows. The observer can.
		if info, err := os.Lstat(temp); err != nil || !info.IsDir() || len(kept) > 0 && !observed {
			continue
		}
		writable, v.Zones[temp] = append(writable, temp), ZoneTemp
		for _, path := range kept {
			v.Zones[path] = ZoneHost
		}
	}
	for _, path := range r.Writable {
		path, err := filepath.EvalSymlinks(path)
		if err != nil {
			return nil, fmt.Errorf("a writable path: %w", err)
		}
		maps.DeleteFunc(v.Zones, func(start string, zone Zone) bool { return zone == ZoneHost && paths.Within(start, path) })
		writable, v.Zones[path] = append(writable, path), ZoneShared
	}
	v.Zones[v.Home], v.Zones[v.Temp], v.Zones[p.root] = ZonePrivate, ZonePrivate, ZoneWorkspace
	if rights := landlockRights(); rights != 0 && !r.Unconfined {
		v.ReadOnlyHost = true
		v.Enter = func() error { return limitWrites(rights, writable, outputs) }
	}
	return v, nil
}

// landlockRights returns the rights to write that this kernel can withhold, or 0.
// The first version is of no use: it refuses every rename between folders.
func landlockRights() uint64 {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 || version < 2 {
		return 0
	}
	rights := uint64(unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK | unix.LANDLOCK_ACCESS_FS_MAKE_DIR |
		unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO |
		unix.LANDLOCK_ACCESS_FS_MAKE_SYM)
	if version >= 3 {
		rights |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	return rights
}

// limitWrites lets this thread, and what it starts, write only within paths and to files.
func limitWrites(rights uint64, paths []string, files []*os.File) error {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: rights}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return fmt.Errorf("making a Landlock ruleset: %w", errno)
	}
	defer unix.Close(int(ruleset))
	allow := func(fd int) error {
		rule := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(fd)}
		var st unix.Stat_t
		if unix.Fstat(fd, &st) == nil && st.Mode&unix.S_IFMT != unix.S_IFDIR {
			rule.Allowed_access &= unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
		}
		_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
		return kernel.ErrorOf(errno)
	}
	for _, file := range files {
		_ = allow(int(file.Fd())) // a pipe takes no rule, and needs none
	}
	for _, path := range paths {
		fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err == nil {
			err = allow(fd)
			unix.Close(fd)
		}
		if err != nil {
			return fmt.Errorf("allowing writes to %s: %w", path, err)
		}
	}
	if err := kernel.AllowRestrictions(); err != nil {
		return err
	}
	_, _, errno = unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0)
	return kernel.ErrorOf(errno)
}
