package main

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/internal/remotetest"
)

// gridOfSteps returns width chains of depth steps, each with an input and an output of
// its own, and what Run wants if all end in a status.
func gridOfSteps(width, depth int) (files map[string]string, all func(status string) string) {
	files = map[string]string{"WORKSPACE": fmt.Sprintf(`
for w in range(%d):
    for d in range(%d):
        name = "s%%d-%%d" %% (w, d)
        step(name, cmd = ["cp", name + ".in", name + ".out"], outputs = [name + ".out"], needs = ["s%%d-%%d" %% (w, d - 1)] if d else [])
`, width, depth)}
	var want string
	for i := range width * depth {
		name := fmt.Sprintf("s%d-%d", i/depth, i%depth)
		files[name+".in"], want = name, want+name+"=STATUS "
	}
	return files, func(status string) string { return strings.ReplaceAll(want, "STATUS", status) }
}

// The steps form a chain, so that a wait for each would show as a call for each.
func TestRemoteStallsOrIsDown(t *testing.T) {
	t.Parallel()
	mock := remotetest.Start(t, remotetest.Config{})
	files, all := gridOfSteps(1, 20)
	remoteMachine(t, mock.Address, "master", files).Run(all("PASS"))

	mock.SetFaults(remotetest.Faults{StallDownloads: true})
	wantRemoteWarnings(t, remoteMachine(t, mock.Address, "pr/1", files).Run(all("PASS")), 1)
	if stalled := mock.Calls("Read", "BatchReadBlobs"); stalled != 1 {
		t.Errorf("tq waited for %d downloads, want 1", stalled)
	}

	mock.Stop()
	out := remoteMachine(t, mock.Address, "pr/1", files).Run(all("PASS"))
	wantRemoteWarnings(t, out, 1)
	tqtest.Contains(t, out.Stdout, "remote cache: remote "+mock.Address+" is unavailable")
}

func TestRemoteLostABlob(t *testing.T) {
	t.Parallel()
	mock := remotetest.Start(t, remotetest.Config{})
	files := map[string]string{"WORKSPACE": `
step("make", cmd = "echo kept > a; echo lost > b", outputs = ["a", "b"])
step("use", cmd = "cat a b > both", needs = ["make"], outputs = ["both"])
`}
	remoteMachine(t, mock.Address, "master", files).Run("make=PASS use=PASS")
	if !mock.DropBlob(cas.Sum([]byte("lost\n"))) {
		t.Fatal("the output was not uploaded")
	}
	pr := remoteMachine(t, mock.Address, "pr/1", files)
	tqtest.Contains(t, pr.TQ(1, "cas", "verify", "--remote").Stdout, "damaged make@trusted", "1 damaged")
	tqtest.Contains(t, pr.TQ(0, "cas", "show", "--remote", "make").Stdout, "missing    1 blob")
	tqtest.Contains(t, pr.Run("make=PASS use=CACHED").Stdout, "part of its result is gone")
	tqtest.Contains(t, pr.Read("b")+pr.Read("both"), "lost\nkept\nlost\n")
	remoteMachine(t, mock.Address, "", files).Run("make=CACHED use=CACHED") // the upload mended it
}

func TestFaultRemoteManyFiles(t *testing.T) {
	t.Parallel()
	count, bytes := 300, 5_000_000
	if tqtest.Full() {
		count, bytes = 100_000, 20_000_000
	}
	mock := remotetest.Start(t, remotetest.Config{MaxMessageBytes: 4_000_000})
	files := map[string]string{"WORKSPACE": fmt.Sprintf(
		`step("many", cmd = "mkdir out; cd out; seq %d | split -l 1 -a 6; head -c %d /dev/urandom > large", outputs = ["out"])`, count, bytes)}
	master, laptop := remoteMachine(t, mock.Address, "master", files), remoteMachine(t, mock.Address, "", files)
	wantRemoteWarnings(t, master.Run("many=PASS"), 0)
	wantRemoteWarnings(t, laptop.Run("many=CACHED"), 0)
	laptop.Must("diff", "-r", master.Path("out"), "out")
	if entries, _ := os.ReadDir(laptop.Path("out")); len(entries) != count+1 {
		t.Errorf("%d files came down, want %d", len(entries), count+1)
	}
}

func TestRemoteReadOnlyAndAFalsePass(t *testing.T) {
	t.Parallel()
	mock := remotetest.Start(t, remotetest.Config{})
	files := map[string]string{"WORKSPACE": `
step("test", cmd = 'test -n "$FAKE"', unkeyed_env = ["FAKE"])
step("other", cmd = "true")
`}
	seeder := remoteMachine(t, mock.Address, "master", files)
	seeder.Env["FAKE"] = "1"
	seeder.Run("test=PASS", "test")

	mock.SetFaults(remotetest.Faults{ReadOnly: true})
	uploads := func() int { return mock.Calls("Write", "BatchUpdateBlobs", "UpdateActionResult") }
	before := uploads()
	wantRemoteWarnings(t, remoteMachine(t, mock.Address, "", files).Run("test=CACHED other=PASS"), 0)
	if tried := uploads() - before; tried != 0 {
		t.Errorf("a laptop tried %d uploads", tried)
	}
	remoteMachine(t, mock.Address, "master", files).Run("test=FAIL other=PASS")
}

func TestRemoteTokensShowNowhere(t *testing.T) {
	t.Parallel()
	token, stale, undeclared := rand.Text(), rand.Text(), rand.Text()
	mock := remotetest.Start(t, remotetest.Config{})
	mock.SetFaults(remotetest.Faults{Token: token})
	p := remoteMachine(t, mock.Address, "master", map[string]string{"WORKSPACE": `
step("env", cmd = 'env | tee env.txt; test -z "$BREAK"', outputs = ["env.txt"], unkeyed_env = ["BREAK"])
`})
	p.Env["TQ_TOKEN"], p.Env["DEPLOY_KEY"] = token, undeclared
	shown := p.Run("env=PASS", "-v", "--junit", "junit.xml").String() + p.TQ(0, "cas", "show", "env", "--remote", "--json").String()
	p.Env["BREAK"] = "1"
	shown += p.Run("env=FAIL", "-v").String()
	p.Env["TQ_TOKEN"] = stale // the mock's refusal quotes it
	refused := p.Run("env=FAIL", "-v")
	wantRemoteWarnings(t, refused, 1)
	shown += refused.String() + p.TQ(2, "cas", "show", "env", "--remote").String()
	if !mock.Holds("TQ_STEP=env") {
		t.Fatal("the step's environment did not reach the remote")
	}
	err := filepath.WalkDir(filepath.Dir(p.Dir), func(path string, entry fs.DirEntry, err error) error { // the store is there too
		if err == nil && entry.Type().IsRegular() {
			var data []byte
			data, err = os.ReadFile(path)
			shown += string(data)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for name, value := range map[string]string{"token": token, "refused token": stale, "undeclared variable": undeclared} {
		if strings.Contains(shown, value) || mock.Holds(value) {
			t.Errorf("the %s was shown or stored", name)
		}
	}
}

func TestRemoteRoundTrips(t *testing.T) {
	t.Parallel()
	// A step's index, read set, result, tree and files each name the next.
	const perLevel = 5
	for _, shape := range []struct{ width, depth int }{{2, 3}, {12, 1}} {
		mock := remotetest.Start(t, remotetest.Config{})
		files, all := gridOfSteps(shape.width, shape.depth)
		remoteMachine(t, mock.Address, "master", files).Run(all("PASS"))
		rounds := &remotetest.Rounds{Width: shape.width}
		mock.SetFaults(remotetest.Faults{Rounds: rounds})
		laptop := remoteMachine(t, mock.Address, "", files)
		laptop.Run(all("CACHED"), "-j", "1")
		if got := rounds.Count(); got > perLevel*shape.depth || got < shape.depth {
			t.Errorf("%+v took %d round trips, want %d at most", shape, got, perLevel*shape.depth)
		}

		before := mock.Calls()
		laptop.Run(all("CACHED"))
		laptop.Must("rm", "-r", ".tq", "s0-0.out")
		laptop.Run(all("CACHED"))
		if calls := mock.Calls() - before; calls != 0 {
			t.Errorf("with every result on disk, tq made %d calls or connections", calls)
		}
	}
}

// The mock is given the ways of servers of other makers.
func TestDoctorTriesWhatServersDifferIn(t *testing.T) {
	t.Parallel()
	files := map[string]string{"WORKSPACE": `step("make", cmd = "echo made >out", outputs = ["out"])`}
	doctor := func(address string) string { return remoteMachine(t, address, "pr/1", files).TQ(0, "doctor").Stdout }

	t.Run("one instance name", func(t *testing.T) {
		mock := remotetest.Start(t, remotetest.Config{})
		mock.SetFaults(remotetest.Faults{OnlyInstance: "main"})
		tqtest.Contains(t, doctor(mock.Address), "NO  remote ", "grpcs://HOST/main")
		tqtest.Contains(t, doctor(mock.Address+"/main"), "ok  remote writes")
		wantRemoteWarnings(t, remoteMachine(t, mock.Address+"/main", "pr/1", files).Run("make=PASS"), 0)
		remoteMachine(t, mock.Address+"/main", "pr/1", files).Run("make=CACHED")
		remoteMachine(t, mock.Address+"/main", "pr/2", files).Run("make=PASS")
	})
	t.Run("entries kept for good", func(t *testing.T) {
		mock := remotetest.Start(t, remotetest.Config{})
		mock.SetFaults(remotetest.Faults{KeepFirstResult: true})
		tqtest.Contains(t, doctor(mock.Address), "NO  remote writes it still gives the old entry")
	})
	t.Run("blobs only under their own instance", func(t *testing.T) {
		mock := remotetest.Start(t, remotetest.Config{})
		remoteMachine(t, mock.Address, "master", files).Run("make=PASS")
		mock.SetFaults(remotetest.Faults{BlobsOnlyIn: "trusted"})
		remoteMachine(t, mock.Address, "pr/1", files).Run("make=CACHED")
	})
	t.Run("a longest timeout", func(t *testing.T) {
		engine := remotetest.StartEngine(t)
		engine.SetFaults(remotetest.Faults{MaxTimeout: 20 * time.Minute})
		for timeout, want := range map[string]string{"20m": "ok  workers", "21m": "lower the timeout of slow"} {
			p := tqtest.New(t, map[string]string{"WORKSPACE": `step("slow", cmd = "true", timeout = "` + timeout + `")`})
			tqtest.Contains(t, p.TQ(0, "doctor", "--remote-exec", engine.Address).Stdout, want)
		}
	})
}
