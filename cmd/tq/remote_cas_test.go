package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/internal/remotetest"
)

type listedResult struct{ Key, Scope string }

func listResults(p *tqtest.Project, args ...string) (listed []listedResult) {
	p.T.Helper()
	tqtest.Check(p.T, json.Unmarshal([]byte(p.TQ(0, append([]string{"cas", "ls", "--json"}, args...)...).Stdout), &listed))
	return listed
}

func TestRemoteCasCommands(t *testing.T) {
	t.Parallel()
	mock := remotetest.Start(t, remotetest.Config{})
	files := map[string]string{"in.txt": "one\n", "WORKSPACE": `
workspace(instance = "acme")
step("gen", cmd = "mkdir -p out/empty; cat in.txt >out/copy; ln -s copy out/link; echo made", outputs = ["out"])`}
	remoteMachine(t, mock.Address, "master", files).Run("gen=PASS")
	p := remoteMachine(t, mock.Address, "", files)
	listed := listResults(p, "--remote")
	if len(listed) != 1 || listed[0].Scope != "trusted" {
		t.Fatalf("listed %v", listed)
	}
	key := listed[0].Key
	p.TQ(0, "cas", "show", "--remote", key[:6]).Says(t, "CI on the default branch", "in.txt")
	p.TQ(0, "log", "gen", "--remote").Says(t, "made\n")
	for _, verb := range []string{"stats", "gc", "evict gen", "verify --repair", "ls --blobs"} {
		p.TQ(2, strings.Fields("cas "+verb+" --remote")...).Says(t, "on its machine")
	}

	// Outside a checkout only a whole key names a result.
	bare := tqtest.New(t, nil)
	at := " --instance acme --remote " + mock.Address
	bare.TQ(2, "cas", "show", "gen", "--remote").Says(t, "no remote is set")
	bare.TQ(2, strings.Fields("cas ls"+at)...).Says(t, "cannot list")
	bare.TQ(2, strings.Fields("cas show "+key[:6]+at)...).Says(t, "a whole key")
	bare.TQ(0, strings.Fields("cas get "+key+" copy"+at)...)
	tqtest.Contains(t, bare.Read("copy/out/copy"), "one\n")
	if _, err := os.Stat(bare.Env["TQ_CACHE_DIR"]); err == nil {
		t.Error("looking made a store")
	}
}
