package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/paths"
)

// findAll prints what a command sees as listTree does.
const findAll = `echo $(find . -mindepth 1 | cut -c3- | tr / ' ' | sort | tr ' ' /)`

func TestWritesStayOutOfTheCheckout(t *testing.T) {
	t.Parallel()
	b := isolated(t)
	b.write("edit=old", "gone=x", "dir/a=x", "anew/old=x", "out/other=x", "kept/deep/file=x")
	before := listTree(b.root)
	spec := b.shell(`echo new >> edit; rm gone; rm -r dir anew; mkdir anew; touch anew/new kept/deep/file
		mkdir -p t/shut; touch t/shut/f; chmod 0 t/shut; mv t out`)
	spec.Hide = []string{"out"}
	o := b.pass(spec)
	b.equal("changes", o.changes(), "!anew anew/new -dir edit -gone kept kept/deep kept/deep/file out out/shut out/shut/f")
	check(os.Chmod(o.Writes+"/out/shut", 0o755))
	b.equal("writes", listTree(o.Writes), "anew anew/new edit kept kept/deep kept/deep/file out out/shut out/shut/f")
	b.equal("checkout", listTree(b.root), before)
	for path := range strings.FieldsSeq(listTree(o.Writes)) {
		names := make([]byte, 1024)
		if n := must(unix.Llistxattr(o.Writes+"/"+path, names)); strings.Contains(string(names[:n]), "overlay") {
			t.Errorf("%s has the attributes %q", path, names[:n])
		}
	}
	check(os.Rename(o.Writes+"/edit", b.root+"/edit"))
	b.equal("the next command's view", b.pass(b.shell("cat edit")).log, "oldnew\n")
}

func TestHiding(t *testing.T) {
	t.Parallel()
	b := isolated(t)
	b.write("src/a", "src/a.o", "out/app", "out/lib/x", "out/lib/y", "private/junk")
	check(os.Chmod(b.root+"/private", 0o710))
	b.mask = &Mask{Paths: []string{".tq", "src/a.o", "out", "private/junk", "later/on/x", "src/a/under-a-file"}}
	sees := func(unhide, hide []string, want string) {
		t.Helper()
		spec := b.shell(findAll)
		spec.Unhide, spec.Hide = unhide, hide
		b.equal(fmt.Sprint(unhide, hide), b.pass(spec).log, want+"\n")
	}
	sees(nil, nil, "private src src/a")
	sees([]string{"out"}, []string{"out/lib/x", "src"}, "out out/app out/lib out/lib/y private")
	sees([]string{"out/lib/x", "src"}, nil, "out out/lib out/lib/x private src src/a src/a.o")
	sees(nil, []string{"out/app"}, "private src src/a")
	b.equal("mode", b.pass(b.shell("stat -c %a private")).log, "710\n")

	l := b.start(b.runner, b.shell(awaitGo+findAll))
	b.write("later/on/x", "later/on/y")
	b.equal("what came while it ran", l.proceed().log, "private src src/a\n")
	sees(nil, nil, "later later/on later/on/y private src src/a")

	check(os.RemoveAll(b.root + "/private"))
	b.mask = &Mask{Paths: []string{".tq", "private/junk", "later", "out"}}
	sees(nil, nil, "src src/a src/a.o")
	b.mask = nil
	b.equal("scratch", b.pass(b.shell("ls .tq")).log, "")
}

// One helper goes through random masks, adjustments and deliveries.
func TestHidingFollowsAnyHistory(t *testing.T) {
	t.Parallel()
	b := isolated(t)
	path := rapid.Custom(func(t *rapid.T) string {
		return filepath.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "a-"}), 1, 3).Draw(t, "names")...)
	})
	pathList := rapid.SliceOfN(path, 0, 4)
	for seed := range 60 {
		if seed%6 == 0 {
			for _, name := range []string{"a", "b", "a-"} {
				check(os.RemoveAll(filepath.Join(b.root, name)))
			}
			drawn := slices.Compact(slices.Sorted(slices.Values(append(pathList.Example(seed+1000), ".tq"))))
			nested := func(path string) bool { return paths.WithinAny(paths.Dir(path), drawn) }
			b.mask = &Mask{Paths: slices.DeleteFunc(slices.Clone(drawn), nested)}
		}
		for _, dir := range pathList.Example(seed + 2000) {
			b.write(dir + "/")
		}
		spec := b.shell(findAll)
		spec.Unhide, spec.Hide = pathList.Example(seed+3000), pathList.Example(seed+4000)
		all := strings.Fields(listTree(b.root))
		want := slices.DeleteFunc(slices.Clone(all), func(path string) bool {
			leadsOn := slices.ContainsFunc(spec.Unhide, func(shown string) bool { return paths.Within(shown, path) && slices.Contains(all, shown) })
			return paths.WithinAny(path, spec.Hide) || paths.WithinAny(path, b.mask.Paths) && !paths.WithinAny(path, spec.Unhide) && !leadsOn
		})
		b.equal(fmt.Sprint(all, b.mask, spec.Unhide, spec.Hide), strings.Fields(b.pass(spec).log), want)
	}
}

func TestBinds(t *testing.T) {
	t.Parallel()
	b := isolated(t)
	b.write("target/litter", "modules/litter", "real/", "link -> real", ".tq/one/kept", ".tq/two/", ".tq/three/", ".tq/store/")
	b.mask = &Mask{Paths: []string{".tq", "target", "modules"}}
	spec := b.shell(`touch target/new modules/.cache/new target/in/new .tq/store/new; test -L link; ` + findAll)
	spec.Binds = []Bind{
		{Source: b.root + "/.tq/three", Target: "target/in"}, {Source: b.root + "/.tq/one", Target: "target"},
		{Source: b.root + "/.tq/two", Target: "modules/.cache"}, {Source: b.root + "/.tq/two", Target: "link/cache"},
	}
	spec.Writable = []string{b.root + "/.tq/store"}
	o := b.pass(spec)
	b.equal("view", o.log, ".tq .tq/store .tq/store/new link modules modules/.cache modules/.cache/new real target target/in target/in/new target/kept target/new\n")
	b.equal("changes", o.changes(), "")
	for _, dir := range []string{"one", "two", "three", "store"} {
		must(os.Stat(b.root + "/.tq/" + dir + "/new"))
	}
	b.equal("the next view", b.pass(b.shell(findAll)).log, "link real\n")
}

func TestTemporaryFoldersArePrivate(t *testing.T) {
	t.Parallel()
	b := isolated(t)
	b.write("../outside/bin/tool=#!/bin/sh\necho tool", "../outside/link -> bin", "../outside/unexposed")
	for range 2 {
		spec := b.shell(`for dir in /tmp /var/tmp /dev/shm; do (set -C; : > $dir/tq-test-litter); done; "$OUTSIDE/link/tool"; touch "$OUTSIDE/bin/new" 2>/dev/null || echo refused`)
		spec.Expose = []string{b.outside + "/link", "/tmp", b.outside + "/missing"}
		b.equal("log", b.pass(spec).log, "tool\nrefused\n")
	}
	if paths.Within(b.outside, "/tmp") {
		b.pass(b.shell(`test ! -e "$OUTSIDE"`))
	}
	_, err := os.Lstat("/tmp/tq-test-litter")
	b.equal("litter", err == nil, false)
}

func TestHostIsReadOnly(t *testing.T) {
	bothWays(t, func(b *bench) {
		if !b.isolated {
			b.need("Landlock", b.Abilities().Landlock)
		}
		b.write("../outside/open/", "../outside/file", "../outside/old=x", "../outside/link -> open")
		spec := b.shell(`cd "$OUTSIDE"; touch link/new; echo x > file; mkdir -p open; echo x > /dev/null
			for attempt in "mkdir new" "rm old"; do $attempt 2>/dev/null || echo refused; done`)
		spec.Expose, spec.Writable = []string{b.outside}, []string{b.outside + "/link", b.outside + "/file"}
		o := b.pass(spec)
		b.equal("log", o.log, "refused\nrefused\n")
		b.equal("outside", listTree(b.outside), "file link old open open/new")
		if o.Observed {
			var denied []string
			for _, a := range o.Accesses {
				if a.Ops&access.Denied != 0 {
					denied = append(denied, strings.TrimPrefix(a.Path, b.outside))
				}
			}
			b.equal("denied", denied, []string{"/new", "/old"})
		}
		spec.Observe = false
		b.equal("log when unobserved", b.pass(spec).log, "refused\nrefused\n")
		spec = b.shell(`rm "$OUTSIDE/old"`)
		spec.Unconfined = true
		b.equal("denied when unconfined", b.pass(spec).access(b.outside+"/old").Ops&access.Denied, 0)
	})
}

func TestWritableFolderAroundTheWorkspace(t *testing.T) {
	t.Parallel()
	b := isolated(t)
	for i, around := range []string{filepath.Dir(b.root), "/tmp"} {
		if paths.Within(b.root, around) {
			spec := b.shell(fmt.Sprintf(`touch inside "$OUTSIDE/%d" "$HOME/x"`, i))
			spec.Writable = []string{around}
			b.equal("changes", b.pass(spec).changes(), "inside")
			b.equal("checkout", listTree(b.root), "")
			must(os.Stat(fmt.Sprintf("%s/%d", b.outside, i)))
		}
	}
}

func TestIdentity(t *testing.T) {
	t.Parallel()
	b := isolated(t)
	b.write("theirs=secret")
	b.equal("ids", b.pass(b.shell(`echo $(id -u) $(id -g) $PPID`)).log, fmt.Sprintln(os.Geteuid(), os.Getegid(), 1))
	if os.Geteuid() != 0 {
		b.equal("capabilities", b.pass(b.shell(`grep -cE '^Cap(Inh|Prm|Eff|Amb):\s*0+$' /proc/self/status`)).log, "4\n")
		check(os.Chmod(b.root+"/theirs", 0))
		b.contains(b.run(b.shell("cat theirs")).log, "Permission denied")
	} else if os.Chown(b.root+"/theirs", 4321, 4321) == nil {
		check(os.Chmod(b.root+"/theirs", 0o600))
		b.equal("log", b.pass(b.shell("cat theirs; chown 1234 theirs; stat -c %u theirs")).log, "secret1234\n")
	}
}

func TestNestedPool(t *testing.T) {
	bothWays(t, func(b *bench) {
		spec := b.role("pool")
		spec.Args = []string{"sh", "-ec", `mkdir "$TMPDIR/w"; echo hello > "$TMPDIR/w/f"; exec "$0" "$TMPDIR/w" isolated 'cat f; ls -A "$TMPDIR"'`, self()}
		if o := b.run(spec); o.Observed && o.Conflict == "" {
			b.Errorf("no conflict:\n%s", o.log)
		}
		spec.Observe = false
		inner := b.pass(spec).log
		b.contains(inner, "hello\nexit 0, ", fmt.Sprint("observed ", b.Abilities().Observe.OK))
		if !b.isolated {
			return
		}
		b.contains(inner, "isolated true")
		spec.Args = []string{self(), b.root, wayIsolated, "true"}
		b.contains(b.pass(spec).log, "exit 0, isolated false", "cannot hold an overlay")
	})
}

// inNamespaces has cmd start as root of new ones, after a script that sets them up.
func inNamespaces(cmd *exec.Cmd, flags uintptr, script string) *exec.Cmd {
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-ec", script + `; exec "$@"`, "sh"}, cmd.Args...)
	cmd.Env = append(cmd.Env, "PATH="+systemPath)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | flags,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	return cmd
}

func TestFallsBackToInPlace(t *testing.T) {
	t.Parallel()
	b := isolated(t)
	b.write("inner/a volume/")
	for script, says := range map[string][]string{
		`echo 0 > /proc/sys/user/max_user_namespaces`: {"no more user namespaces", "sysctl user.max_user_namespaces"},
		`mount -t tmpfs tmpfs "$2/a volume"`:          {"inner/a volume is a mount inside the workspace", "mount it outside"},
	} {
		out, err := inNamespaces(b.poolProcess("echo ran"), unix.CLONE_NEWNS, script).CombinedOutput()
		b.equal("error", err, nil)
		b.contains(string(out), append(says, "ran\nexit 0, isolated false")...)
	}
}
