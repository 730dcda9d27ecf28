package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func socketPair() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(fds[0]), "helper"), os.NewFile(uintptr(fds[1]), "pool"), nil
}

// startHelper starts this program again, if isolate is set as process 1 of new
// namespaces in which the user keeps their ids.
func startHelper(process *exec.Cmd, isolate bool) error {
	process.Path = "/proc/self/exe"
	if !isolate {
		return process.Start()
	}
	attr := process.SysProcAttr
	attr.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC
	uid, gid := os.Geteuid(), os.Getegid()
	if uid == 0 && capable(unix.CAP_SETUID) && capable(unix.CAP_SETGID) {
		attr.UidMappings, attr.GidMappings = allIDs("/proc/self/uid_map"), allIDs("/proc/self/gid_map")
		attr.GidMappingsEnableSetgroups = readText("/proc/self/setgroups") == "allow"
		return process.Start()
	}
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
	attr.AmbientCaps = []uintptr{
		unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SYS_PTRACE,
		unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_CHOWN, // an overlay works with its maker's rights
	}
	return process.Start()
}

// allIDs maps each id that this process's namespace has to itself.
func allIDs(mapFile string) (ids []syscall.SysProcIDMap) {
	for line := range strings.Lines(readText(mapFile)) {
		var first, outside, size int
		if _, err := fmt.Sscan(line, &first, &outside, &size); err == nil {
			ids = append(ids, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: size})
		}
	}
	return ids
}

func capable(capability uint) bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[capability/32].Effective&(1<<(capability%32)) != 0
}

// readText returns a small file of /proc, or nothing if it cannot be read.
func readText(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimSpace(string(data))
}

// expect rules out what need not be tried.
func (p *Pool) expect() Abilities {
	can := Abilities{Isolate: Ability{OK: true}, Observe: Ability{OK: true}, Landlock: Ability{OK: true}}
	if landlockRights() == 0 {
		can.Landlock = Ability{
			Cause:  "the kernel offers no Landlock, or only its first version",
			Remedy: "use Linux 5.19 or later, with landlock in its lsm= boot parameter",
		}
	}
	var st unix.Stat_t
	if mount := mountBelow(p.options.Root); mount != "" {
		can.Isolate = Ability{
			Cause:  mount + " is a mount inside the workspace, which an overlay cannot show",
			Remedy: "mount it outside the workspace, and link to it",
		}
	} else if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 && unix.Stat(p.options.Root, &st) == nil && (int(st.Uid) != uid || int(st.Gid) != gid) {
		can.Isolate = Ability{
			Cause:  "the workspace belongs to another user or group, whose files an overlay could not change",
			Remedy: fmt.Sprintf("chown -R %d:%d the workspace", uid, gid),
		}
	}
	return can
}

func mountBelow(root string) string {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(readText("/proc/self/mountinfo")) {
		if fields := strings.Split(line, " "); len(fields) > 4 {
			if point := unescape.Replace(fields[4]); point != root && within(point, root) && !covered(point) {
				return point
			}
		}
	}
	return ""
}

// covered reports whether a mount is out of sight under a later one.
func covered(point string) bool {
	var st unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, point, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT, 0, &st)
	return errors.Is(err, unix.ENOENT) || err == nil && st.Attributes_mask&^st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func cannotIsolate(err error) Ability {
	failure := err.Error()
	because := func(cause, remedy string) Ability {
		return Ability{Cause: cause + " (" + failure + ")", Remedy: remedy}
	}
	switch {
	case strings.Contains(failure, overlayFailed):
		return because("the workspace's file system cannot hold an overlay",
			"keep the workspace on ext4, XFS or Btrfs (in a container, on a volume), under Linux 5.13 or later")
	case errors.Is(err, unix.ENOSPC) || readText("/proc/sys/user/max_user_namespaces") == "0":
		return because("no more user namespaces are allowed", "sudo sysctl user.max_user_namespaces=15000")
	case readText("/proc/sys/kernel/unprivileged_userns_clone") == "0":
		return because("user namespaces are turned off", "sudo sysctl kernel.unprivileged_userns_clone=1")
	case exists("/.dockerenv") || exists("/run/.containerenv"):
		return because("the container does not allow namespaces",
			"start it with --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined")
	case readText("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
		return because("AppArmor restricts user namespaces", "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0")
	}
	return because("namespaces cannot be set up", "run tq outside any other sandbox, under Linux 5.13 or later with user namespaces")
}

func cannotObserve(cause string) Ability {
	remedy := "allow ptrace and seccomp, under Linux 5.5 or later, and run tq under no debugger or other observer"
	if scope := readText("/proc/sys/kernel/yama/ptrace_scope"); scope == "2" || scope == "3" {
		remedy = "set the sysctl kernel.yama.ptrace_scope to 1"
	}
	return Ability{Cause: cause, Remedy: remedy}
}
