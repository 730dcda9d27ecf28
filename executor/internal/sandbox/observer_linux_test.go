package sandbox

import (
	"cmp"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/paths"
	"github.com/tq/tq/internal/testenv"
)

// uses spells the uses of workspace paths, sorted, as path:letters. A ? marks what
// was absent. Of the root only a listing is shown.
func (o outcome) uses() string {
	var words []string
	for _, a := range o.Accesses {
		path, _ := filepath.Rel(o.b.root, a.Path)
		if path == "." {
			a.Ops &= access.List
		}
		if !paths.Within(a.Path, o.b.root) || a.Ops == 0 {
			continue
		}
		path += ":"
		for i, letter := range "tsrxlwd" {
			if a.Ops&(1<<i) != 0 {
				path += string(letter)
			}
		}
		if !a.Exists {
			path += "?"
		}
		if a.Unstable {
			path += "~"
		}
		words = append(words, path)
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

func open(path string, flags int) int {
	fd, _ := unix.Open(path, flags, 0o644)
	return fd
}

func stat(path string) { _ = unix.Stat(path, new(unix.Stat_t)) }
func read(path string) { open(path, unix.O_RDONLY) }

// Each case works in a folder of its own that holds these.
var caseFiles = []string{"f=old", "g=other", "d/in=x", "d/sub/deep=x", "empty/", "l -> f", "dl -> d/sub", "dangling -> nowhere", "loop -> loop"}

// Each case makes exactly the calls that it shows, which no utility promises.
var callCases = map[string]struct {
	calls func()
	uses  string
}{
	"read":             {func() { read("f") }, "f:r"},
	"stat and access":  {func() { stat("f"); _ = unix.Access("g", unix.R_OK) }, "f:s g:s"},
	"statx":            {func() { _ = unix.Statx(unix.AT_FDCWD, "l", unix.AT_SYMLINK_NOFOLLOW, 0, new(unix.Statx_t)) }, "l:s"},
	"inotify":          {func() { _, _ = unix.InotifyAddWatch(-1, "f", unix.IN_MODIFY) }, "f:s"},
	"fanotify":         {func() { _ = unix.FanotifyMark(-1, unix.FAN_MARK_ADD, unix.FAN_MODIFY, open("d", unix.O_PATH), "in") }, "d/in:s d:ts"},
	"readlink":         {func() { _, _ = os.Readlink("l") }, "l:s"},
	"through a link":   {func() { read("l") }, "f:r l:t"},
	"up from a link":   {func() { read("dl/../in") }, "d/in:r d/sub:t d:t dl:t"},
	"trailing slash":   {func() { _, _ = os.Lstat("dl/") }, "d/sub:s d:t dl:t"},
	"dangling":         {func() { read("dangling") }, "dangling:t nowhere:r?"},
	"loop":             {func() { read("loop") }, "loop:t"},
	"absent":           {func() { read("no/such/file"); stat("none") }, "no:t? none:s?"},
	"below a file":     {func() { read("f/x") }, "f:t"},
	"too long a name":  {func() { read(strings.Repeat("x", 300)) }, ""},
	"a long path":      {func() { read(strings.Repeat("./", 1000) + "f") }, "f:r"},
	"at a descriptor":  {func() { _, _ = unix.Openat(open("d", unix.O_PATH), "in", 0, 0) }, "d/in:r d:ts"},
	"empty path flag":  {func() { _ = unix.Fstatat(open("d", unix.O_PATH), "in", new(unix.Stat_t), unix.AT_EMPTY_PATH) }, "d/in:s d:ts"},
	"chdir":            {func() { check(os.Chdir("d")); read("in") }, "d/in:r d:ts"},
	"list":             {func() { must(os.ReadDir("d")) }, "d:sl"},
	"proc cwd":         {func() { read("/proc/self/cwd/f") }, "f:r"},
	"proc fd":          {func() { read(fmt.Sprintf("/dev/fd/%d/in", open("d", unix.O_PATH))) }, "d/in:r d:ts"},
	"link from temp":   {func() { l := os.TempDir() + "/l"; check(os.Symlink(must(filepath.Abs("f")), l)); read(l) }, "f:r"},
	"truncate, read":   {func() { check(os.WriteFile("f", []byte("newer"), 0)); read("f") }, "f:w"},
	"create, read":     {func() { check(os.WriteFile("n", nil, 0o644)); read("n"); check(unix.Unlink("n")); stat("n") }, "n:w?"},
	"truncate only":    {func() { open("f", unix.O_WRONLY|unix.O_TRUNC) }, "f:sw"},
	"append":           {func() { open("f", unix.O_WRONLY|unix.O_APPEND|unix.O_CREAT) }, "f:rw"},
	"read and write":   {func() { open("f", unix.O_RDWR) }, "f:rw"},
	"exclusive":        {func() { open("l", unix.O_CREAT|unix.O_EXCL); open("n", unix.O_CREAT|unix.O_EXCL) }, "l:sw n:sw?"},
	"mkdir":            {func() { _ = os.Mkdir("d", 0o755); check(os.Mkdir("n", 0o755)); read("n/x"); read("d/in") }, "d/in:r d:tsw n:sw?"},
	"unlink":           {func() { check(unix.Unlink("f")); read("f") }, "f:sw"},
	"rmdir":            {func() { _ = unix.Rmdir("d"); read("d/in") }, "d/in:r d:tslw"},
	"chmod":            {func() { check(os.Chmod("f", 0o700)); read("f") }, "f:rw"},
	"fchmod":           {func() { check(unix.Fchmod(open("f", 0), 0o700)); read("f") }, "f:rw"},
	"hard link":        {func() { check(os.Link("f", "n")); read("n") }, "f:rw n:sw?"},
	"rename":           {func() { check(unix.Rename("f", "g")); read("g") }, "f:rw g:w"},
	"failed rename":    {func() { _ = unix.Rename("none", "g"); read("g") }, "g:rw none:sw?"},
	"exchange":         {func() { check(unix.Renameat2(unix.AT_FDCWD, "f", unix.AT_FDCWD, "g", unix.RENAME_EXCHANGE)) }, "f:rw g:srw"},
	"rename a folder":  {func() { _ = unix.Rename("d", "n"); read("n/in") }, "d/in:rw d/sub/deep:rw d/sub:slw d:slw"},
	"retarget a link":  {func() { read("dl/deep"); check(unix.Unlink("dl")); check(os.Symlink("d", "dl")); read("dl/in") }, "d/in:r d/sub/deep:r d/sub:t d:t dl:tsw"},
	"link in new home": {linkInRenamedFolder, "empty:tslw f:r t/l:w? t:sw?"},
	"in a root": {func() {
		must(unix.Openat2(open("d", unix.O_PATH), "/../in", &unix.OpenHow{Resolve: unix.RESOLVE_IN_ROOT}))
	}, "d/in:r d:s"},
	"another thread": {func() {
		runtime.LockOSThread()
		done := make(chan struct{})
		go func() { read("f"); close(done) }()
		<-done
	}, "f:r"},
}

func linkInRenamedFolder() {
	check(cmp.Or(os.Mkdir("t", 0o755), os.Symlink("../f", "t/l"), unix.Rename("t", "empty")))
	read("empty/l")
}

func init() {
	roles["calls"] = func([]string) error {
		top := must(unix.Getwd())
		for name, c := range callCases {
			check(os.Chdir(top + "/" + name))
			_ = os.Unsetenv("PWD")
			c.calls()
		}
		return nil
	}
	roles["io_uring"] = func([]string) error {
		_, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, 0, 0)
		fmt.Print(errno)
		return nil
	}
	roles["fspick"] = func([]string) error {
		_, _ = unix.Fspick(unix.AT_FDCWD, "none", 0)
		return nil
	}
	roles["secretive"] = func([]string) error {
		check(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
		_, err := os.ReadFile("f")
		return err
	}
}

func TestCalls(t *testing.T) {
	t.Parallel()
	for _, traceAll := range []bool{false, true} {
		t.Run(fmt.Sprint("traceAll=", traceAll), func(t *testing.T) {
			observedBothWays(t, func(b *bench) {
				b.traceAll = traceAll
				for name := range callCases {
					for _, entry := range caseFiles {
						b.write(name + "/" + entry)
					}
				}
				o := b.pass(b.role("calls"))
				for name, c := range callCases {
					inner := outcome{Result: o.Result, b: &bench{root: b.root + "/" + name}}
					got := inner.uses()
					if name == "rename a folder" { // an overlay refuses it, so the new name stays absent
						got, _, _ = strings.Cut(got, " n:")
					}
					b.equal(name, got, c.uses)
				}
				b.equal("beyond", o.access("absent/no").Beyond, []string{"such/file"})
				b.equal("target", o.access("through a link/l").Target, "f")
				info := must(os.Stat(b.root + "/read/f"))
				a := o.access("read/f")
				var st unix.Stat_t
				check(unix.Stat(b.root+"/read/f", &st))
				b.equal("stamp", []any{a.Mode, a.Size, a.ChangeTime}, []any{info.Mode(), 3, st.Ctim.Nano()})
			})
		})
	}
}

func TestProgramsAndTheirInterpreters(t *testing.T) {
	observedBothWays(t, func(b *bench) {
		b.write("second/tool=#! inner -x\n", "inner -> real", "real=#!/bin/sh\ncat data", "first/", "data=x")
		o := b.pass(&Spec{Args: []string{"tool"}, Env: []string{"PATH=first:missing:second:" + systemPath}, Observe: true})
		for path, ops := range map[string]access.Op{"first/tool": access.Stat, "missing": access.Traverse, "second/tool": access.Exec, "inner": access.Traverse, "real": access.Exec, "data": access.Read} {
			b.equal(path, o.access(path).Ops&ops, ops)
		}
		shell := must(filepath.EvalSymlinks("/bin/sh"))
		b.equal("the shell", o.access(shell).Ops&access.Exec, access.Exec)
		file := must(elf.Open(shell))
		defer file.Close()
		if section := file.Section(".interp"); section != nil {
			loader := strings.TrimRight(string(must(io.ReadAll(section.Open()))), "\x00")
			b.equal("the loader", o.access(must(filepath.EvalSymlinks(loader))).Ops&access.Exec, access.Exec)
		}
		for _, a := range o.Accesses {
			if paths.WithinAny(a.Path, []string{"/proc", "/dev", "/sys"}) {
				b.Errorf("%s is recorded", a.Path)
			}
		}
	})
}

// compile builds a C program in the workspace.
func (b *bench) compile(name, source string, flags ...string) {
	b.Helper()
	cc := exec.Command("cc", append([]string{"-x", "c", "-o", filepath.Join(b.root, name), "-"}, flags...)...)
	cc.Stdin = strings.NewReader(source)
	if out, err := cc.CombinedOutput(); err != nil {
		testenv.Skip(b, "cannot compile C with %v: %v\n%s", flags, err, out)
	}
}

func TestStaticGrandchild(t *testing.T) {
	observedBothWays(t, func(b *bench) {
		b.write("data=x")
		b.compile("static", "#include <fcntl.h>\nint main(void) { return open(\"data\", O_RDONLY) < 0; }", "-static")
		o := b.pass(b.shell(`sh -c './static; exit $?'; exit $?`))
		b.equal("uses, processes", []any{o.uses(), o.Processes}, []any{"data:r static:x", 3})
	})
}

func TestListingUndoesOwnChanges(t *testing.T) {
	observedBothWays(t, func(b *bench) {
		b.write("d/gone", "d/kept/", "d/link -> kept", "d/turned")
		o := b.pass(b.shell("cd d; rm gone turned; mkdir new turned; ls; touch newer; ls"))
		a := o.access("d")
		b.equal("entries", a.Entries, []access.Entry{{Name: "gone", Type: 0}, {Name: "kept", Type: fs.ModeDir}, {Name: "link", Type: fs.ModeSymlink}, {Name: "turned", Type: 0}})
		b.equal("unstable", a.Unstable, false)
	})
}

func TestChangesInPlace(t *testing.T) {
	t.Parallel()
	b := newBench(t, true)
	b.need("observer", b.Abilities().Observe)
	b.write("edit=old", "blind=old", "gone/a", "moved/in=old", "turned", "same/read=x")
	o := b.pass(b.shell(`cat same/read; echo new >> edit; echo new > blind; rm -r gone turned; mv moved there; mkdir turned
		mkdir -p "$TMPDIR/t/deep"; touch "$TMPDIR/t/deep/f" brief; rm brief; mv "$TMPDIR/t" made`))
	b.equal("changes", o.changes(), "blind edit -gone made made/deep made/deep/f -moved there there/in !turned")
	b.equal("writes", o.Writes, b.root)
	old := sha256.Sum256([]byte("old"))
	for path, want := range map[string]*[32]byte{"edit": &old, "moved/in": &old, "blind": nil, "same/read": nil} {
		b.equal(path, o.access(path).SHA256, want)
	}
}

func TestOthersChangesMakeItUnstable(t *testing.T) {
	observedBothWays(t, func(b *bench) {
		b.write("edited=a", "steady=a", "dir/a", "replaced=a")
		const look = "cat edited steady replaced >/dev/null; ls dir >/dev/null; "
		l := b.start(b.runner, b.shell(look+awaitGo+look))
		b.write("edited=bb", "dir/b", "new=bb")
		check(os.Rename(b.root+"/new", b.root+"/replaced"))
		o := l.proceed()
		for path, want := range map[string]bool{"edited": true, "replaced": true, "steady": false, ".": false} {
			b.equal(path, o.access(path).Unstable, want)
		}
		// An overlay may go on showing the old listing, and then both looks agree.
		b.equal("dir", o.access("dir").Unstable || b.isolated, true)
		b.equal("entries", o.access("dir").Entries, []access.Entry{{Name: "a", Type: 0}})
	})
}

func TestSharedMemoryIsTheHostsInPlace(t *testing.T) {
	observedBothWays(t, func(b *bench) {
		dir, err := os.MkdirTemp("/dev/shm", "bench")
		if err != nil {
			testenv.Skip(b, "no shared memory: %v", err)
		}
		defer os.RemoveAll(dir)
		check(os.WriteFile(dir+"/in", nil, 0o644))
		o := b.pass(b.shell("mkdir -p " + dir + "; cd " + dir + "; cat in || :; echo x > out"))
		want := []access.Op{access.Read, access.Write}
		if b.isolated {
			want = []access.Op{0, 0}
		}
		b.equal("uses", []access.Op{o.access(dir + "/in").Ops, o.access(dir + "/out").Ops}, want)
	})
}

func TestWhatEscapesTheObserver(t *testing.T) {
	observedBothWays(t, func(b *bench) {
		b.write("f=x")
		b.equal("io_uring", b.pass(b.role("io_uring")).log, unix.ENOSYS)
		o := b.run(b.role("secretive"))
		if o.ExitCode != 0 || o.Incomplete == "" && o.access("f").Ops != access.Read {
			b.Errorf("a process that is not dumpable: exit %d, and its read is lost", o.ExitCode)
		}
		b.contains(b.run(b.shell("chroot . true")).Incomplete, "chroot changed its view")
		b.contains(b.run(b.role("fspick")).Incomplete, "changed its view")
		if runtime.GOARCH == "amd64" {
			b.compile("foreign", `int main(void) { int pid = 20; __asm__ volatile("int $0x80" : "+a"(pid)); return pid < 0; }`)
			if o := b.run(b.shell("./foreign")); o.ExitCode == 0 { // else the kernel has no 32-bit calls
				b.contains(o.Incomplete, "foreign makes the system calls of another architecture")
			}
		}
	})
}

func TestTracersConflict(t *testing.T) {
	observedBothWays(t, func(b *bench) {
		b.compile("checked", "int main(void) { return 0; }", "-fsanitize=leak")
		for _, b.traceAll = range []bool{false, true} {
			o := b.run(b.shell("./checked || :; echo went on; exit 7"))
			b.contains(o.Conflict, "uses ptrace")
			b.contains(o.Incomplete, "uses ptrace")
			b.contains(o.log, "went on")
			b.equal("exit", o.ExitCode, 7)
		}
		spec := b.shell("./checked")
		spec.Observe = false
		b.pass(spec)
	})
}

func TestProfile(t *testing.T) {
	observedBothWays(t, func(b *bench) {
		spec := b.shell(`(exec true one); sh -c 'i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done'; exit 0`)
		spec.Profile = true
		o := b.pass(spec)
		if len(o.Profile) != 3 || o.Processes != 3 {
			b.Fatalf("%d processes: %+v", o.Processes, o.Profile)
		}
		top, brief, busy := o.Profile[0], o.Profile[1], o.Profile[2]
		b.equal("the brief one", []any{brief.Args, brief.Parent, brief.Program}, []any{[]string{"true", "one"}, top.PID, must(filepath.EvalSymlinks("/bin/true"))})
		for _, p := range o.Profile {
			if p.CPU <= 0 || p.Peak <= 0 || !p.End.After(p.Start) || p.Start.Before(o.Started) {
				b.Errorf("%+v", p)
			}
		}
		b.equal("a parent's CPU leaves its children's out", top.CPU < busy.CPU, true)
	})
}
