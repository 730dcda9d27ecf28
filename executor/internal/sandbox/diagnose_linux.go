package sandbox

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/isolate"
	"github.com/tq/tq/executor/internal/sandbox/kernel"
	"github.com/tq/tq/internal/paths"
)

// precheck finds the obstacles that a trial run would not meet.
func precheck(root string) Abilities {
	can := Abilities{Isolate: Ability{OK: true}, Observe: Ability{OK: true}, Landlock: Ability{OK: true}}
	if !isolate.HasLandlock() {
		can.Landlock = Ability{
			Cause:  "the kernel offers no Landlock, or only its first version",
			Remedy: "use Linux 5.19 or later, with landlock in its lsm= boot parameter",
		}
	}
	var st unix.Stat_t
	if mount := mountBelow(root); mount != "" {
		can.Isolate = Ability{
			Cause:  mount + " is a mount inside the workspace, which an overlay cannot show",
			Remedy: "mount it outside the workspace, and link to it",
		}
	} else if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 && unix.Stat(root, &st) == nil && (int(st.Uid) != uid || int(st.Gid) != gid) {
		can.Isolate = Ability{
			Cause:  "the workspace belongs to another user or group, whose files an overlay could not change",
			Remedy: fmt.Sprintf("chown -R %d:%d the workspace", uid, gid),
		}
	}
	return can
}

func mountBelow(root string) string {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(kernel.ReadText("/proc/self/mountinfo")) {
		if fields := strings.Split(line, " "); len(fields) > 4 {
			if point := unescape.Replace(fields[4]); point != root && paths.Within(point, root) && !covered(point) {
				return point
			}
		}
	}
	return ""
}

// covered reports whether a mount is hidden by a later mount.
func covered(point string) bool {
	var st unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, point, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT, 0, &st)
	return errors.Is(err, unix.ENOENT) || err == nil && st.Attributes_mask&^st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// cannotIsolate finds the most likely cause of a failed trial run.
func cannotIsolate(err error) Ability {
	failure := err.Error()
	because := func(cause, remedy string) Ability {
		return Ability{Cause: cause + " (" + failure + ")", Remedy: remedy}
	}
	switch {
	case strings.Contains(failure, isolate.OverlayFailed):
		return because("the workspace's file system cannot hold an overlay",
			"keep the workspace on ext4, XFS or Btrfs (in a container, on a volume), under Linux 5.13 or later")
	case errors.Is(err, unix.ENOSPC) || kernel.ReadText("/proc/sys/user/max_user_namespaces") == "0":
		return because("no more user namespaces are allowed", "sudo sysctl user.max_user_namespaces=15000")
	case kernel.ReadText("/proc/sys/kernel/unprivileged_userns_clone") == "0":
		return because("user namespaces are turned off", "sudo sysctl kernel.unprivileged_userns_clone=1")
	case exists("/.dockerenv") || exists("/run/.containerenv"):
		return because("the container does not allow namespaces",
			"start it with --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined")
	case kernel.ReadText("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
		return because("AppArmor restricts user namespaces", "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0")
	}
	return because("namespaces cannot be set up", "run tq outside any other sandbox, under Linux 5.13 or later with user namespaces")
}

func cannotObserve(cause string) Ability {
	remedy := "allow ptrace and seccomp, under Linux 5.5 or later, and run tq under no debugger or other observer"
	if scope := kernel.ReadText("/proc/sys/kernel/yama/ptrace_scope"); scope == "2" || scope == "3" {
		remedy = "set the sysctl kernel.yama.ptrace_scope to 1"
	}
	return Ability{Cause: cause, Remedy: remedy}
}
