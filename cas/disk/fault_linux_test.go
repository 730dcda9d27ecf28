package disk

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/testenv"
)

// onOwnDisk runs test in a child process, on a small tmpfs that only it sees.
func onOwnDisk(t *testing.T, test func(dir string)) {
	if dir := os.Getenv("TQ_TEST_MOUNT"); dir != "" {
		if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=1m"); err != nil {
			testenv.Skip(t, "cannot mount: %v", err)
		}
		test(dir)
		return
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "TQ_TEST_MOUNT="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || bytes.Contains(out, []byte("--- SKIP")) {
		testenv.Skip(t, "no mount namespace here: %v %s", err, out)
	}
	if err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestFaultFullDisk(t *testing.T) {
	onOwnDisk(t, func(dir string) {
		s := run(t, dir, 100*unit, steps(t, "ab"))
		fails := func(data []byte) bool {
			err := s.Put(t.Context(), cas.Sum(data), cas.Bytes(data))
			if err != nil && !errors.Is(err, unix.ENOSPC) {
				t.Fatal(err)
			}
			return err != nil
		}
		if !fails(content('c', unit)) {
			t.Fatal("the disk is not full")
		}
		for seed := 0; !fails(content(seed, 100)); seed++ {
		}
		must(t, s.Trim(t.Context()))
		if report, err := s.Verify(t.Context(), false); err != nil || len(report.Damaged) > 0 || len(files(t, s.path(tempDir))) > 0 {
			t.Errorf("%+v, %v; left %v", report, err, files(t, s.path(tempDir)))
		}
		wantSteps(t, s, "ab")
		_, err := s.Collect(t.Context(), 0)
		must(t, err)
		wantSteps(t, run(t, dir, s.limit, steps(t, "c")), "c")
	})
}

func TestFaultReadOnlyDisk(t *testing.T) {
	onOwnDisk(t, func(dir string) {
		for _, path := range files(t, run(t, dir, 100*unit, steps(t, "ab")).dir) {
			setAge(t, path, 5*time.Hour)
		}
		must(t, unix.Mount("", dir, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, ""))
		for _, limit := range []int64{unit, 100 * unit} {
			run(t, dir, limit, func(*Store) {})
			run(t, dir, limit, func(s *Store) {
				_, err := s.GetResult(t.Context(), instance, keyOf("a"))
				must(t, err)
				_, err = cas.ReadAll(t.Context(), s, cas.Sum(content('a', unit)))
				must(t, err)
				if _, _, err := s.Cache("go"); !errors.Is(err, unix.EROFS) {
					t.Errorf("Cache: %v", err)
				}
				if err := s.PutResult(t.Context(), instance, keyOf("c"), nil); !errors.Is(err, unix.EROFS) {
					t.Errorf("PutResult: %v", err)
				}
			})
		}
	})
}
