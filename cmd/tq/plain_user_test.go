package main

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/internal/testenv"
)

// TestAsAPlainUser runs some of the scripts again, since root is refused nothing.
func TestAsAPlainUser(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("all the tests run as a plain user")
	}
	scripts := []string{
		"keys/edit_during_step",
		"outputs/caches",
		"outputs/strays_and_failures_stay_out",
		"outputs/tree_comes_back",
		"run/interrupted_pass_is_not_stored",
		"sandbox/step_sees_a_fresh_clone",
	}

	// That user may be unable to read this checkout, so all that it needs is copied.
	const nobody = 65534
	dir, err := os.MkdirTemp("", "tq-plain-")
	tqtest.Check(t, err)
	defer os.RemoveAll(dir)
	if err := os.Chown(dir, nobody, nobody); err != nil {
		testenv.Skip(t, "there is no other user here: %v", err)
	}
	self, err := os.Executable()
	tqtest.Check(t, err)
	p := &tqtest.Project{T: t, Dir: dir, Env: map[string]string{
		"PATH": "/usr/bin:/bin", "TMPDIR": dir, "TQ_TEST_BINARY": filepath.Join(dir, "bin/tq"), "TQ_TEST_NO_SKIP": os.Getenv("TQ_TEST_NO_SKIP"),
	}}
	p.Must("install", "-d", "-m", "755", "bin")
	p.Must("install", "-m", "755", self, "tests")
	p.Must("install", "-m", "755", tqtest.Binary(t), "bin/tq")
	for _, name := range scripts {
		path := "testdata/script/" + name + ".txtar"
		text, err := os.ReadFile(path)
		tqtest.Check(t, err)
		p.Write(path, string(text))
	}
	p.Must("chmod", "-R", "a+rX", "testdata")

	cmd := p.Command(p.Path("tests"), "-test.v", "-test.parallel=2", "-test.run=^TestScripts$")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		testenv.Skip(t, "cannot start a program as another user: %v", err)
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, name := range scripts {
		tqtest.Contains(t, string(out), "--- PASS: TestScripts/"+name)
	}
}
