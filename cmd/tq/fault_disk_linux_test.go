package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/internal/testenv"
)

// inOwnMounts runs a test again in a mount namespace of its own, and reports
// whether the caller is that second run.
func inOwnMounts(t *testing.T) bool {
	if os.Getenv("TQ_TEST_MOUNTS") == t.Name() {
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "TQ_TEST_MOUNTS="+t.Name(), "TQ_TEST_BINARY="+tqtest.Binary(t))
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || err == nil && bytes.Contains(out, []byte("--- SKIP")) {
		testenv.Skip(t, "no mount namespace here: %v %s", err, out)
	}
	t.Logf("%s", out)
	if err != nil {
		t.Error(err)
	}
	return false
}

// mountTmpfs mounts a file system in memory.
func mountTmpfs(t *testing.T, options string) string {
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, options); err != nil {
		testenv.Skip(t, "cannot mount: %v", err)
	}
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	return dir
}

// fill leaves so many blocks of a disk free, until the result is called.
func (f *faultProject) fill(disk string, blocks int) (free func()) {
	var stat unix.Statfs_t
	f.must(unix.Statfs(disk, &stat))
	f.must(os.WriteFile(disk+"/filler", make([]byte, max(0, int64(stat.Bavail)-int64(blocks))*stat.Bsize), 0o666))
	return func() { f.must(os.Remove(disk + "/filler")) }
}

// Trouble with the store changes nothing even in the run that meets it.
func TestFaultStoreOnAnotherDisk(t *testing.T) {
	t.Parallel()
	if !inOwnMounts(t) {
		return
	}
	f, disk := newFaultProject(t, t.TempDir()), mountTmpfs(t, "size=8m")
	f.Env["TQ_CACHE_DIR"] = disk + "/store"
	for _, f.Env["TQ_SANDBOX"] = range tqtest.Size([]string{""}, []string{"", "in-place"}) {
		f.fault = "a store on another file system"
		f.setVersion(0)
		f.next()

		f.fault = "a read-only store"
		f.must(unix.Mount("", disk, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, ""))
		f.remove(f.Path("out"))
		f.scribble()
		f.wantCached()
		if tqtest.Full() {
			f.setVersion(1)
			if out := f.next(); !strings.Contains(out.String(), "read-only file system") {
				t.Errorf("no warning of %s: %s", f.fault, out)
			}
			f.next("--no-cache")
		}
		f.must(unix.Mount("", disk, "", unix.MS_REMOUNT|unix.MS_BIND, ""))

		for round := range tqtest.Size(1, 25) {
			blocks := f.IntN(100) * min(round, 1)
			f.fault = fmt.Sprintf("a store with %d blocks free", blocks)
			f.remove(f.store([]string{"results", "blobs", "."}[round%3]))
			f.setVersion(tqtest.Size(0, round%faultVersions))
			f.scribble()
			free := f.fill(disk, blocks)
			out := f.Try("run")
			if blocks == 0 && !strings.Contains(out.String(), "no space left") {
				t.Errorf("no warning of %s: %s", f.fault, out)
			}
			f.wantRight(out)
			free()
			f.next()
		}
		if tqtest.Full() {
			f.wantCached()
		}
	}
}

// With the checkout's own disk full a run may fail, but only that run.
func TestFaultCheckoutOnAFullDisk(t *testing.T) {
	t.Parallel()
	if !inOwnMounts(t) {
		return
	}
	disk := mountTmpfs(t, "size=16m")
	f := newFaultProject(t, disk)
	f.Env["TQ_CACHE_SIZE"] = "900KiB"
	f.next()
	for range tqtest.Size(1, 80) {
		f.Env["TQ_SANDBOX"] = []string{"", "in-place"}[f.IntN(2)]
		blocks := max(0, f.IntN(150)-20)
		f.fault = fmt.Sprintf("a disk with %d blocks free, TQ_SANDBOX=%s", blocks, f.Env["TQ_SANDBOX"])
		f.setVersion(tqtest.Size(0, f.IntN(faultVersions)))
		f.scribble()
		free := f.fill(disk, blocks)
		f.wantClear(f.Try("run"))
		free()
		f.next()
	}
}

// The part of a log that fitted shows a pass, and the rest a failure.
func TestFaultACutLogIsNotJudged(t *testing.T) {
	t.Parallel()
	if !inOwnMounts(t) {
		return
	}
	for _, secrets := range []string{`[]`, `["TOKEN"]`} {
		p := tqtest.New(t, map[string]string{"WORKSPACE": `step("s", test_report = "tap", secrets = ` + secrets + `,
    cmd = "echo 1..1; echo ok 1; yes '# chatter' | head -n 200000 || :; echo not ok 2 || :")`})
		p.Env["TOKEN"] = "abcdefghijkl"
		tqtest.Check(t, os.Mkdir(p.Path(".tq"), 0o700))
		tqtest.Check(t, unix.Mount(mountTmpfs(t, "size=1m"), p.Path(".tq"), "", unix.MS_BIND, ""))
		t.Cleanup(func() { _ = unix.Unmount(p.Path(".tq"), unix.MNT_DETACH) })
		out := p.Try("run")
		out.Says(t, "FAIL s", "its log could not be written whole", "no space left")
		tqtest.Check(t, unix.Unmount(p.Path(".tq"), unix.MNT_DETACH))
		p.Run("s=FAIL")
	}
}

// wantClear is for a run that may fail, but not crash.
func (f *faultProject) wantClear(out tqtest.Output) {
	f.t.Helper()
	if text := out.String(); out.Code < 0 || out.Code > 2 || strings.Contains(text, "goroutine ") || out.Code == 2 && !strings.Contains(text, "tq: ") {
		f.t.Fatalf("with %s: %s", f.fault, out)
	}
}

// limited runs tq after some ulimit commands.
func (f *faultProject) limited(limits string, args ...string) tqtest.Output {
	cmd := f.Command("sh", append([]string{"-ec", limits + `; exec "$@"`, "sh", tqtest.Binary(f.t)}, args...)...)
	out, err := cmd.CombinedOutput()
	if _, ran := errors.AsType[*exec.ExitError](err); !ran {
		f.must(err)
	}
	return tqtest.Output{Code: cmd.ProcessState.ExitCode(), Stdout: string(out)}
}

func TestFaultFewOpenFiles(t *testing.T) {
	t.Parallel()
	const least, enough = 10, 256 // below the first, Go itself cannot start
	f := newFaultProject(t, t.TempDir())
	for round := range tqtest.Size(2, 80) {
		limit := least + tqtest.Size(f.IntN(20), round/3)
		if round%9 == 0 {
			limit = enough
		}
		f.Env["TQ_SANDBOX"] = []string{"", "in-place"}[f.IntN(2)]
		f.fault = fmt.Sprintf("a limit of %d open files, TQ_SANDBOX=%s", limit, f.Env["TQ_SANDBOX"])
		if f.IntN(8) == 0 {
			f.remove(f.store())
		}
		f.change()
		f.scribble()
		out := f.limited(fmt.Sprint("ulimit -n ", limit), "run", "-j12")
		f.wantClear(out)
		if limit == enough {
			f.wantRight(out)
		} else if out.Code != 0 && !strings.Contains(out.Stdout, "open files") {
			t.Fatalf("%s is not named: %s", f.fault, out)
		}
		f.next()
	}
}

// files lists the regular files below a folder.
func (f *faultProject) files(dir string) (paths []string) {
	f.walk(dir, func(path string, entry fs.DirEntry) {
		if entry.Type().IsRegular() {
			paths = append(paths, path)
		}
	})
	return paths
}
