package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

// execSays runs tq exec -v, and checks how it ended.
func execSays(t *testing.T, p *tqtest.Project, status string, args ...string) tqtest.Output {
	t.Helper()
	out := p.TQ(0, append([]string{"exec", "-v"}, args...)...)
	if !strings.Contains(out.Stderr, "tq: "+status) {
		t.Fatalf("want %s, got %s", status, out)
	}
	return out
}

func TestExecReplaysStreamsAndOutputs(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"", "in-place"} {
		p := tqtest.New(t, map[string]string{"in": "one\n", "old": "kept by tq\n"})
		p.Env["TQ_SANDBOX"] = way
		cmd := []string{"--", "sh", "-c", "cat in; echo warning >&2; mkdir -p out; cp in out/copy; rm -f old"}
		execSays(t, p, "PASS", cmd...)
		execSays(t, p, "CACHED", cmd...) // the tree is as it left it
		p.Must("rm", "-r", "out")
		p.Write("old", "kept by tq\n")
		out := execSays(t, p, "CACHED", cmd...)
		if out.Stdout != "one\n" || !strings.HasPrefix(out.Stderr, "warning\n") || p.Read("out/copy") != "one\n" {
			t.Errorf("%q: the replay differs: %s", way, out)
		}
		if _, err := os.Stat(p.Path("old")); err == nil {
			t.Errorf("%q: the replay left a file that the command removes", way)
		}
		if saved, _ := filepath.Glob(p.Path(".tq/displaced/*/old")); len(saved) == 0 {
			t.Errorf("%q: the removed file is lost", way)
		}
		p.Write("in", "two\n")
		if out := execSays(t, p, "PASS in edited", cmd...); out.Stdout != "two\n" {
			t.Errorf("%q: %s", way, out)
		}
	}
}

func TestExecSaysThatGitsFolderStaysAsItIs(t *testing.T) {
	t.Parallel()
	p := tqtest.New(t, map[string]string{"in": "one\n"})
	p.Commit()
	out := execSays(t, p, "PASS", "--", "touch", ".git/mine")
	if _, err := os.Stat(p.Path(".git/mine")); (err != nil) != strings.Contains(out.Stderr, "does not reach the checkout") {
		t.Errorf("the file is there unless %v, and tq said: %s", err, out)
	}
}

func TestExecPassesOnAFailure(t *testing.T) {
	t.Parallel()
	p := tqtest.New(t, nil)
	for range 2 {
		if out := p.TQ(7, "exec", "--", "sh", "-c", "echo half; exit 7"); out.Stdout != "half\n" || out.Stderr != "" {
			t.Errorf("%s", out)
		}
	}
	p.TQ(127, "exec", "--", "no-such-program")
	p.TQ(1, "exec", "--output", "missing", "--", "true")
}

func TestExecTakesStepArgumentsAsFlags(t *testing.T) {
	t.Parallel()
	p := tqtest.New(t, map[string]string{"sub/in": "one", ".gitignore": "in\n"})
	p.Commit()
	p.Env["WORD"], p.Env["KEY"] = "first", "hunter2hunter2"
	cmd := []string{"-C", "sub", "--pass-env", "WORD", "--env", "A=b", "--secret", "KEY", "--output", "out", "sh", "-c", "echo $WORD $A $KEY; cp in out"}
	if out := execSays(t, p, "PASS", cmd...); out.Stdout != "first b ***\n" || p.Read("sub/out") != "one" {
		t.Errorf("%s", out)
	}
	execSays(t, p, "CACHED", cmd...)
	p.Env["WORD"] = "second"
	execSays(t, p, "PASS variable WORD changed", cmd...)
	for _, bad := range [][]string{{"--ttl", "soon"}, {"--env", "A"}, {"--output", "../x"}, {"--output", "."}, {"--input", "absent"}} {
		p.TQ(2, append(append([]string{"exec"}, bad...), "true")...)
	}
}

func TestExecRefusesInputThatItWouldDrop(t *testing.T) {
	t.Parallel()
	p := tqtest.New(t, map[string]string{"in": "b\na\n"})
	out, err := p.Command("sh", "-c", `"$0" exec -- sort < in`, tqtest.Binary(t)).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "no standard input") {
		t.Errorf("%v: %s", err, out)
	}
}

func TestExecsRunSideBySide(t *testing.T) {
	t.Parallel()
	p := tqtest.New(t, map[string]string{"in": "shared\n"})
	meeting := t.TempDir()
	for _, status := range []string{"PASS", "CACHED"} {
		var all sync.WaitGroup
		for i := range 3 {
			all.Go(func() {
				// None ends before all have begun.
				script := fmt.Sprintf(`touch "$0/%d"; until [ -e "$0/0" -a -e "$0/1" -a -e "$0/2" ]; do sleep 0.01; done; cp in out%[1]d`, i)
				if out := p.Try("exec", "-v", "--writable", meeting, "--", "sh", "-c", script, meeting); !strings.Contains(out.Stderr, "tq: "+status) {
					t.Errorf("want %s, got %s", status, out)
				}
			})
		}
		all.Wait()
		p.Must("sh", "-ec", "for i in 0 1 2; do cmp in out$i; rm out$i; done")
	}
}

func TestExecInsideAStepIsPartOfIt(t *testing.T) {
	t.Parallel()
	p := tqtest.New(t, map[string]string{"in": "one", "WORKSPACE": fmt.Sprintf(`step("outer", cmd = [%q, "exec", "--", "cat", "in"])`, tqtest.Binary(t))})
	p.Env["PATH"] += ":" + filepath.Dir(tqtest.Binary(t))
	p.Run("outer=PASS")
	p.Write("in", "two")
	p.Run("outer=PASS")
	if log := p.Read(".tq/last/logs/outer.log"); log != "two" {
		t.Errorf("log: %q", log)
	}
}
