package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

// startServer starts tq serve, which ends with the test.
func startServer(t *testing.T, args ...string) (address string, server *exec.Cmd) {
	t.Helper()
	host := tqtest.New(t, nil)
	server = host.Command(tqtest.Binary(t), append([]string{"serve", "--json", "--dir", host.Path("store"), "--listen", "127.0.0.1:0"}, args...)...)
	out, err := server.StdoutPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGTERM)
		_ = server.Wait()
	})
	var listening struct{ Remote string }
	if err := json.NewDecoder(out).Decode(&listening); err != nil {
		t.Fatalf("tq serve gave no address: %v", err)
	}
	return listening.Remote, server
}

// remoteMachine returns a checkout of files with a store of its own. An empty ci makes it a person's.
func remoteMachine(t *testing.T, address, ci string, files map[string]string) *tqtest.Project {
	t.Helper()
	p := tqtest.New(t, files)
	p.Env["TQ_REMOTE"], p.Env["TQ_CI"] = address, ci
	return p
}

func wantRemoteWarnings(t *testing.T, out tqtest.Output, want int) {
	t.Helper()
	if got := strings.Count(out.String(), "warning: remote cache"); got != want {
		t.Errorf("want %d warnings of the remote, got %d:\n%s", want, got, out)
	}
}

// A remoteTeam is a remote with the credentials of MASTER, PR1, PR2 and LAPTOP.
type remoteTeam struct {
	address, instance string
	env               func(who string) map[string]string // may be nil
	refusal           string                             // what it says to a false claim, or "" if it cannot tell its callers apart
}

// newRemoteTeam starts tq serve, unless TQ_TEST_REMOTE names another server.
func newRemoteTeam(t *testing.T) remoteTeam {
	tokens := map[string]string{}
	team := remoteTeam{address: os.Getenv("TQ_TEST_REMOTE"), instance: os.Getenv("TQ_TEST_INSTANCE"), env: func(who string) map[string]string {
		return map[string]string{"TQ_TOKEN": tokens[who], "TQ_REMOTE_CA": os.Getenv("TQ_REMOTE_CA")}
	}}
	var rules []map[string]any
	for who, own := range map[string][]string{"MASTER": {"trusted"}, "PR1": {"pr/1"}, "PR2": {"pr/2"}, "LAPTOP": {}} {
		if tokens[who] = os.Getenv("TQ_TEST_TOKEN_" + who); team.address == "" {
			tokens[who] = rand.Text()
		}
		// All may read all, so that it is tq that keeps the scopes apart.
		rules = append(rules, map[string]any{"name": who, "token": tokens[who], "prefix": team.instance, "read": []string{"*"}, "write": own})
	}
	if team.address == "" {
		access, _ := json.Marshal(map[string]any{"tokens": rules})
		file := filepath.Join(t.TempDir(), "access.json")
		if err := os.WriteFile(file, access, 0o600); err != nil {
			t.Fatal(err)
		}
		team.address, _ = startServer(t, "--auth", file)
	}
	if tokens["MASTER"] != "" {
		team.refusal = "PermissionDenied"
	}
	return team
}

func TestRemoteTeam(t *testing.T) {
	t.Parallel()
	newRemoteTeam(t).followDay(t)
}

func TestFolderTeam(t *testing.T) {
	t.Parallel()
	remoteTeam{address: "file://" + t.TempDir(), instance: "team"}.followDay(t)
}

// followDay makes each run on a new machine, so all that it takes comes from the remote.
func (team remoteTeam) followDay(t *testing.T) {
	// The random platform keeps a server's earlier results out. BREAK is an input that tq cannot see.
	workspace := fmt.Sprintf(`workspace(instance = %q, platform = {"test": %q})
step("app", cmd = "mkdir out; cat app.txt > out/app; echo built", outputs = ["out/app"])
step("test", cmd = 'cat out/app test.txt; test -z "$BREAK"', needs = ["app"], unkeyed_env = ["BREAK"])
`, team.instance, rand.Text())
	machine := func(t *testing.T, who, ci string, edits map[string]string) *tqtest.Project {
		files := map[string]string{"WORKSPACE": workspace, "app.txt": "app\n", "test.txt": "test\n"}
		maps.Copy(files, edits)
		p := remoteMachine(t, team.address, ci, files)
		if team.env != nil {
			maps.Copy(p.Env, team.env(who))
		}
		return p
	}
	wantRemoteWarnings(t, machine(t, "MASTER", "master", nil).Run("app=PASS test=PASS"), 0)
	laptop := machine(t, "LAPTOP", "", nil)

	t.Run("a laptop takes master's results", func(t *testing.T) {
		out := laptop.Run("app=CACHED test=CACHED")
		wantRemoteWarnings(t, out, 0)
		tqtest.Contains(t, out.Stdout, "2 CACHED (2 from CI")
		tqtest.Contains(t, laptop.Read("out/app"), "app\n")
		tqtest.Contains(t, laptop.TQ(0, "log", "app").Stdout, "built\n")
	})
	t.Run("why names what differs from CI", func(t *testing.T) {
		p := machine(t, "LAPTOP", "", map[string]string{"test.txt": "mine\n"})
		why := p.TQ(0, "why", "test").Stdout
		tqtest.Contains(t, why, "test would run", "in trusted", "edited   file test.txt")
		if strings.Contains(why, "out/app") {
			t.Errorf("out/app is as CI made it:\n%s", why)
		}
	})
	t.Run("a pull request takes master's and its own, and nobody else takes its", func(t *testing.T) {
		edit := map[string]string{"test.txt": "changed\n"}
		wantRemoteWarnings(t, machine(t, "PR1", "pr/1", edit).Run("app=CACHED test=PASS"), 0)
		machine(t, "PR1", "pr/1", edit).Run("app=CACHED test=CACHED")
		machine(t, "PR2", "pr/2", edit).Run("app=CACHED test=PASS")
		machine(t, "LAPTOP", "", edit).Run("app=CACHED test=PASS")
		machine(t, "LAPTOP", "", edit).Run("app=CACHED test=CACHED", "--from", "pr/1")
	})
	t.Run("tq cas reads the server", func(t *testing.T) {
		p := machine(t, "LAPTOP", "", nil)
		tqtest.Contains(t, p.TQ(0, "cas", "show", "--remote", "test").Stdout, "CI on the default branch", "test.txt")
		tqtest.Contains(t, p.TQ(0, "cas", "diff", "--remote", "test@trusted", "test@pr/1").Stdout, "edited  file test.txt")
		tqtest.Contains(t, p.TQ(0, "cas", "verify", "--remote").Stdout, "2 records: 0 damaged")
		tqtest.Contains(t, p.TQ(0, "cas", "cat", "--remote", listResults(p, "--remote", "app")[0].Key).Stdout, "app\n")
	})
	t.Run("a false claim to be master is refused", func(t *testing.T) {
		if team.refusal == "" {
			t.Skip("the server was given no tokens to tell its callers by")
		}
		edit := map[string]string{"app.txt": "unreviewed\n"}
		for _, who := range []string{"LAPTOP", "PR1"} {
			out := machine(t, who, "master", edit).Run("app=PASS test=PASS")
			wantRemoteWarnings(t, out, 1)
			tqtest.Contains(t, out.String(), team.refusal)
		}
		machine(t, "LAPTOP", "", edit).Run("app=PASS test=PASS")
	})
	t.Run("doctor says who could write trusted", func(t *testing.T) {
		tqtest.Contains(t, machine(t, "PR1", "pr/1", nil).TQ(0, "doctor").Stdout, "ok  remote        it answers", "ok  remote writes")
		tqtest.Contains(t, machine(t, "MASTER", "", nil).TQ(0, "doctor").Stdout, "NO  remote trust  these credentials could write")
		if team.refusal != "" {
			tqtest.Contains(t, machine(t, "LAPTOP", "", nil).TQ(0, "doctor").Stdout, "ok  remote trust")
		}
	})
	t.Run("an expired result misses", func(t *testing.T) {
		p := machine(t, "LAPTOP", "", map[string]string{"WORKSPACE": strings.Replace(workspace, `needs =`, `ttl = "1ms", needs =`, 1)})
		tqtest.Contains(t, p.Run("app=CACHED test=PASS").Stdout, "expired")
	})
	t.Run("master takes nothing, and its failure withdraws the pass", func(t *testing.T) {
		master := machine(t, "MASTER", "master", nil)
		master.Env["BREAK"] = "1"
		tqtest.Contains(t, master.Run("app=PASS test=FAIL").Stdout, "withdrawn")
		tqtest.Contains(t, machine(t, "LAPTOP", "", nil).Run("app=CACHED test=PASS").Stdout, "withdrawn by a failure in trusted")
		laptop.Run("app=CACHED test=CACHED") // it holds a copy
		delete(master.Env, "BREAK")
		master.Run("app=PASS test=PASS")
		machine(t, "LAPTOP", "", nil).Run("app=CACHED test=CACHED")
	})
}

func TestRemoteGetsNothingThatASecretReached(t *testing.T) {
	t.Parallel()
	address, _ := startServer(t)
	for _, want := range []string{"config=PASS bundle=PASS install=PASS use=PASS", "config=PASS bundle=PASS install=CACHED use=CACHED"} {
		p := remoteMachine(t, address, "pr/1", map[string]string{"WORKSPACE": `
step("config", cmd = "echo $KEY | tr a-z n-za-m >config", secrets = ["KEY"], outputs = ["config"])
step("bundle", cmd = "cp config bundle", needs = ["config"], outputs = ["bundle"])
step("install", cmd = "echo fetched >deps", secrets = ["KEY"], shareable = True, outputs = ["deps"])
step("use", cmd = "cat deps", needs = ["install"])`})
		p.Env["KEY"] = "made-up-key"
		wantRemoteWarnings(t, p.Run(want), 0)
		for step, uploaded := range map[string]bool{"config": false, "bundle": false, "install": true} {
			if out := p.Try("cas", "show", "--remote", step+"@pr/1"); (out.Code == 0) != uploaded {
				t.Errorf("%s: want uploaded = %v: %s", step, uploaded, out)
			}
		}
	}
}

func TestRemoteCarriesAToolsCache(t *testing.T) {
	t.Parallel()
	tqtest.InPlace.Require(t)
	address, _ := startServer(t)
	run := func(ci, words, want string) {
		t.Helper()
		p := remoteMachine(t, address, ci, map[string]string{"words": words, "WORKSPACE": `
tool("memo", programs = ["sh"], version = "echo 1", env = {"KEPT": "$CACHE"}, travels = ["entries/*"])
step("s", cmd = """
test ! -e $KEPT/state; mkdir -p $KEPT/entries; : >$KEPT/state
for word in $(cat words); do cat $KEPT/entries/$word 2>/dev/null || { echo made $word; echo kept $word >$KEPT/entries/$word; }; done""")`})
		wantRemoteWarnings(t, p.Run("s=PASS"), 0)
		if got := strings.Join(strings.Fields(p.Read(".tq/last/logs/s.log")), " "); got != want {
			t.Errorf("%q with %q printed %q, want %q", ci, words, got, want)
		}
	}
	run("master", "a b", "made a made b")
	run("pr/1", "a c", "kept a made c")
	run("pr/1", "b c", "kept b kept c")
	run("pr/2", "b c", "kept b made c")
	run("", "c a", "made c kept a")
	run("master", "a c", "made a made c")
}
