package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

func TestCoreBadInput(t *testing.T) {
	t.Parallel()
	const first = `step("first", cmd = ": >ran", outputs = ["ran"])` + "\n"
	p := coreBare.project(t, first)
	for text, parts := range map[string][]string{
		`step("a", cmd = ":", needs = ["b"]); step("b", cmd = ":", needs = ["a"])`:                 {"a -> b -> a"},
		`step("a", cmd = ":", outputs = ["out/"]); step("b", cmd = ":", outputs = ["out/types/"])`: {`"a"`, `"b"`, "overlaps"},
		`step("a", cmd = ":", needs = ["frist"])`:                                                  {`"first"`},
		`step("a", cmd = ":", input = ["x"])`:                                                      {"inputs"},
		`step("a", cmd = 3)`:                                                                       {"cmd"},
		`step("a", cmd = ":", timeout = "soon")`:                                                   {"soon"},
		`step("a", cmd = ":", inputs = ["[x"])`:                                                    {"[x"},
		`step("a", cmd = ":", inputs = ["missing"])`:                                               {"does not exist"},
		`step("a", cmd = ":", outputs = ["../x"])`:                                                 {"../x"},
		`http_archive(name = "rules_go")`:                                                          {"WORKSPACE.tq"},
	} {
		p.Write("WORKSPACE", first+text)
		p.says(p.TQ(2, "run"), append(parts, "WORKSPACE:2")...)
	}
	p.Write("WORKSPACE", "\uFEFF"+strings.ReplaceAll(first, "\n", "\r\n"))
	for _, args := range []string{"frist", "x*", "--tag=none", "--mode=none", "-j0", "--changed", "--timeout-scale=0", "--from=nonsense"} {
		p.TQ(2, "run", args)
	}
	p.lacks("ran")
	p.Run("first=PASS")
}

const coreLister = `step("s", cmd = "ls -A >$TMPDIR/list; cat $TMPDIR/list in >out", outputs = ["out"])`

func TestCoreStoreInsideTheWorkspace(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		for _, store := range []string{"store", ".cache/tq"} {
			p := way.project(t, coreLister+"\n"+`step("all", cmd = ":", inputs = ["**"])`, "in", "A")
			p.Env["TQ_CACHE_DIR"] = store
			p.Run("s=PASS all=PASS")
			p.Run("s=CACHED all=CACHED")
			p.sh("rm -r out .tq")
			p.Run("s=CACHED all=CACHED")
			p.Write("in", "B")
			p.Run("s=PASS all=PASS")
		}
	}, coreAllWays...)
}

func TestCoreWorkTreeAndSubfolder(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, "", ".gitignore", "*.log\nout\n", "a, b:c/WORKSPACE", coreLister, "a, b:c/in", "A", "a, b:c/tracked.log", "", "a, b:c/deep/f", "")
		p.sh("rm WORKSPACE; git init -q -b master; git add -f */tracked.log")
		p.Commit()
		p.sh("git worktree add -q ../linked; : >'../linked/a, b:c/litter.log'")
		top := p.Dir
		p.Dir = top + "/a, b:c"
		p.Run("s=PASS", "-C", "deep")
		p.Dir = top + "/../linked/a, b:c"
		p.Run("s=CACHED")
		p.holds("out", "WORKSPACE\ndeep\nin\ntracked.log\nA")
		p.Run("", "--changed")
		p.Write("in", "B")
		p.Run("s=PASS", "--changed")
		p.holds("out", "WORKSPACE\ndeep\nin\ntracked.log\nB")
		if status := p.sh("git status --short"); status != " M in\n" {
			t.Errorf("git status says %q", status)
		}
	}, coreIsolated, coreUnobserved)
}

func TestCoreExampleRuns(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		example, err := os.ReadFile("../../WORKSPACE.example")
		coreOK(t, err)
		p := way.project(t, string(example), "notes/a.txt", "text")
		p.says(p.TQ(0, "run"), "10 PASS")
		p.sh("rm -r out")
		p.says(p.TQ(0, "run", "--mode", "quick"), "9 CACHED", "1 left out")
		p.holds("out/sorted.txt", "apple\nfig\npear\n")
	}, coreIsolated, coreBare)
}

// The README's first command runs this one.
func TestCoreOwnWorkspaceLoads(t *testing.T) {
	t.Parallel()
	root, err := filepath.Abs("../..")
	coreOK(t, err)
	p := coreBare.project(t, "")
	p.says(p.TQ(0, "-C", root, "list"), "unit/cas/disk", "e2e/cmd/tq")
}

// TestCoreAsAPlainUser runs some of these tests again, since root is refused nothing.
func TestCoreAsAPlainUser(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("all the tests run as a plain user")
	}
	const nobody = 65534
	dir, err := os.MkdirTemp("", "tq-plain-")
	coreOK(t, err)
	defer os.RemoveAll(dir)
	if err := os.Chown(dir, nobody, nobody); err != nil {
		t.Skip("there is no other user here:", err)
	}
	self, err := os.Executable()
	coreOK(t, err)
	coreOK(t, exec.Command("install", "-m", "755", self, tqtest.Binary(t), dir).Run())
	cmd := exec.Command(filepath.Join(dir, filepath.Base(self)), "-test.v", "-test.parallel=2",
		"-test.run=^TestCore(EditDuringAStep|OutputTreeComesBack|StepSeesAFreshClone|Caches|StraysAndFailures.*|InterruptedPass.*)$")
	cmd.Dir, cmd.Env = dir, []string{"PATH=/usr/bin:/bin", "TMPDIR=" + dir, "TQ_TEST_BINARY=" + filepath.Join(dir, filepath.Base(tqtest.Binary(t)))}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Skip("cannot start a program as another user:", err)
	}
	if err != nil || !strings.Contains(string(out), "--- PASS: TestCoreOutputTreeComesBack") {
		t.Fatalf("%v\n%s", err, out)
	}
}
