package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/internal/remotetest"
)

func casFiles() map[string]string {
	return map[string]string{"in.txt": "one\n", "declared.txt": "declared\n", "WORKSPACE": `
step("gen", inputs = ["declared.txt"], outputs = ["out"], env = {"MODE": "a b"}, cmd = """
mkdir -p out/empty; cat in.txt > out/copy; ln -s copy out/link; echo tool > out/tool; chmod 750 out/tool out/empty
if test -e extra.txt; then cat more.txt; fi; echo made
""")
`}
}

type casResult struct{ Step, Key, Scope, State string }

func casList(p *tqtest.Project, args ...string) (listed []casResult) {
	p.T.Helper()
	if err := json.Unmarshal([]byte(p.TQ(0, append([]string{"cas", "ls", "--json"}, args...)...).Stdout), &listed); err != nil {
		p.T.Fatal(err)
	}
	return listed
}

// casWant runs a command line of plain words, and looks for parts in all that it printed.
func casWant(t *testing.T, p *tqtest.Project, code int, line string, parts ...string) string {
	t.Helper()
	out := p.TQ(code, strings.Fields(line)...)
	remoteWant(t, out.Stdout+out.Stderr, parts...)
	return out.Stdout
}

func TestCasInspects(t *testing.T) {
	t.Parallel()
	p := tqtest.New(t, casFiles())
	casWant(t, p, 0, "cas ls", "no results")
	p.Run("gen=PASS")
	first, blob := casList(p)[0].Key, cas.Sum([]byte("one\n"))
	remoteWant(t, p.Read(".tq/last/steps.tsv"), first)

	receipt := casWant(t, p, 0, "cas show gen", first, "a person's machine", "expires ", "1 week from now", "MODE='a b'", "cat in.txt",
		"declared.txt", blob.Hex()[:12]+"       4 B  in.txt", "extra.txt", "out/link -> copy", "out/tool*")
	for line := range strings.Lines(receipt) {
		if len(line) > 81 {
			t.Errorf("too wide: %s", line)
		}
	}
	casWant(t, p, 0, "cas show --json "+first[:6], `"MODE": "a b"`, `"value": "file `+blob.String(), `"path": "out/copy"`)
	casWant(t, p, 0, "cas show "+blob.Hex()[:8], "out/copy of gen")
	for _, what := range []string{"gen out/copy", first + "@local ./out/copy", blob.String()} {
		if got := casWant(t, p, 0, "cas cat "+what); got != "one\n" {
			t.Errorf("cat %s gave %q", what, got)
		}
	}
	casWant(t, p, 2, "cas cat gen", "4 outputs")
	casWant(t, p, 2, "cas show genn", `did you mean "gen"`)
	casWant(t, p, 2, "cas show gen@trusted", "holds nothing")
	casWant(t, p, 0, "__complete cas show g", "gen\n")
	casWant(t, p, 0, "__complete log "+first[:3], first[:12]+"\tgen\n")

	p.Write("in.txt", "two\n")
	p.Write("extra.txt", "")
	p.Write("more.txt", "")
	p.Run("gen=PASS")
	diff := strings.Join(strings.Fields(casWant(t, p, 0, "cas diff gen")), " ")
	remoteWant(t, diff, "key 3 differences", "added file extra.txt", "edited file in.txt", "newly read file more.txt", "outputs 1 difference edited output out/copy")
	casWant(t, p, 0, "cas diff --json gen "+first[:8], `"no longer read"`)

	// A name means this checkout's result, though another project has made a newer one.
	other := tqtest.New(t, map[string]string{"WORKSPACE": `step("gen", cmd = "echo other > out", outputs = ["out"])`})
	other.Env["TQ_CACHE_DIR"] = p.Env["TQ_CACHE_DIR"]
	other.Run("gen=PASS")
	casWant(t, p, 0, "cas cat gen out/copy", "two\n")
	casWant(t, p, 0, "-C .. cas cat gen", "other\n")
	p.Write("WORKSPACE", "step(")
	casWant(t, p, 0, "cas cat gen out/copy", "two\n")
}

func TestCasGetReplacesNothing(t *testing.T) {
	t.Parallel()
	p := tqtest.New(t, casFiles())
	p.Run("gen=PASS")
	casWant(t, p, 0, "cas get gen copy", "4 files")
	const describe = `find out -type f -exec cat {} + | sort; ls -lR out | cut -c1-10; readlink out/link`
	if want, got := p.Must("sh", "-c", describe), p.Must("sh", "-c", "cd copy; "+describe); got != want {
		t.Errorf("the copy is\n%s\nand the outputs are\n%s", got, want)
	}
	blob := cas.Sum([]byte("tool\n")).String()
	p.Write("out/copy", "mine")
	p.Must("ln", "-s", "nowhere", "dangling")
	for _, args := range []string{"gen .", "gen out/copy", "gen dangling", blob + " out/copy", blob + " dangling"} {
		casWant(t, p, 2, "cas get "+args, "replaces nothing")
	}
	casWant(t, p, 0, "cas get "+blob+" tool")
	casWant(t, p, 0, "cas evict "+blob, "evicted blob")
	casWant(t, p, 2, "cas get gen partial", "not whole")
	if got := p.Must("sh", "-c", "cat out/copy tool; ls -d nowhere partial 2>/dev/null || true"); got != "minetool\n" {
		t.Errorf("get left %q", got)
	}
}

func TestCasTends(t *testing.T) {
	t.Parallel()
	p := tqtest.New(t, casFiles())
	p.Run("gen=PASS")
	casWant(t, p, 0, "cas stats", "local  1 current, 0 expired, 0 withdrawn", "of 10 GiB")
	casWant(t, p, 0, "cas verify", " 0 damaged")

	hash := cas.Sum([]byte("one\n")).Hex()
	damaged := filepath.Join(p.Env["TQ_CACHE_DIR"], "blobs", hash[:2], hash+"-4")
	p.Must("sh", "-ec", `chmod u+w "$0"; echo One > "$0"`, damaged)
	casWant(t, p, 1, "cas verify", "damaged "+damaged, "--repair")
	casWant(t, p, 0, "cas verify --repair", "removed "+damaged)
	if _, err := os.Stat(damaged); err == nil {
		t.Error("the damaged blob is still there")
	}

	casWant(t, p, 2, "cas evict gen nothing")
	casWant(t, p, 0, "cas evict gen", "evicted gen")
	p.Run("gen=PASS")
	casWant(t, p, 0, "cas gc", "freed 0 B")
	p.Run("gen=CACHED")
	casWant(t, p, 2, "cas gc --size lots", "not a size")
	casWant(t, p, 0, "cas gc --size 0 --json", `"left_bytes": 0`)
	p.Run("gen=PASS")
}

func TestCasEvictKeepsAWithdrawal(t *testing.T) {
	t.Parallel()
	p := tqtest.New(t, map[string]string{"WORKSPACE": `step("test", cmd = 'test -z "$BREAK"', unkeyed_env = ["BREAK"])`})
	p.Env["TQ_CI"] = "master"
	p.Run("test=PASS")
	p.Env["TQ_CI"], p.Env["BREAK"] = "off", "1"
	p.Run("test=FAIL", "--rerun")
	casWant(t, p, 0, "cas show test", "withdrawn", "test -z")
	casWant(t, p, 0, "cas evict test@local", "kept the withdrawal")
	p.Run("test=FAIL")
}

func TestCasOnARemote(t *testing.T) {
	t.Parallel()
	mock := remotetest.Start(t, remotetest.Config{})
	files := casFiles()
	files["WORKSPACE"] += `workspace(instance = "acme")`
	remoteMachine(t, mock.Address, "master", files).Run("gen=PASS")
	p := remoteMachine(t, mock.Address, "", files)
	listed := casList(p, "--remote")
	if len(listed) != 1 || listed[0].Scope != "trusted" {
		t.Fatalf("listed %v", listed)
	}
	key := listed[0].Key
	casWant(t, p, 0, "cas show --remote "+key[:6], "CI on the default branch", "in.txt")
	casWant(t, p, 0, "log gen --remote", "made\n")
	for _, verb := range []string{"stats", "gc", "evict gen", "verify --repair", "ls --blobs"} {
		casWant(t, p, 2, "cas "+verb+" --remote", "on its machine")
	}

	bare := tqtest.New(t, nil)
	at := " --instance acme --remote " + mock.Address
	casWant(t, bare, 2, "cas show gen --remote", "no remote is set")
	casWant(t, bare, 2, "cas ls"+at, "cannot list")
	casWant(t, bare, 2, "cas show "+key[:6]+at, "a whole key")
	casWant(t, bare, 0, "cas get "+key+" copy"+at)
	remoteWant(t, bare.Read("copy/out/copy"), "one\n")
	if _, err := os.Stat(bare.Env["TQ_CACHE_DIR"]); err == nil {
		t.Error("looking made a store")
	}
}

func TestLog(t *testing.T) {
	t.Parallel()
	const event = `{"Action":"output","Package":"p","Output":"readable\n"}` + "\n"
	p := tqtest.New(t, map[string]string{"events": event + `{"Action":"pass","Package":"p"}` + "\n", "word": "first\n", "WORKSPACE": `
step("go", cmd = "cat events", test_report = "go")
step("json", cmd = "cat events")
step("word", cmd = "cat word; grep -q first word")
step("after", cmd = "echo after", needs = ["word"], cache = False)
`})
	want := func(p *tqtest.Project, line, log string) {
		t.Helper()
		if got := casWant(t, p, 0, line); got != log {
			t.Errorf("tq %s printed %q, want %q", line, got, log)
		}
	}
	p.Run("go=PASS json=PASS word=PASS after=PASS")
	want(p, "log go", "readable\n")
	p.Write("word", "second\n")
	p.Run("go=CACHED json=CACHED word=FAIL after=NOT_RUN")
	want(p, "log go", "readable\n")
	want(p, "log go --raw", p.Read("events"))
	want(p, "log json", p.Read("events"))
	want(p, "log word", "second\n")
	casWant(t, p, 0, "log word --json", `"status": "FAIL"`, "logs/word.log")
	casWant(t, p, 0, "log after", "after\n", "NOT RUN")
	p.Write("word", "first\n")
	p.Run("word=CACHED", "word")
	want(p, "log word", "first\n")
	want(p, "-C .. log word", "first\n")
	p.TQ(0, "cas", "gc", "--size", "0")
	want(p, "log word", "first\n") // from the run that made the result
	casWant(t, p, 2, "log wort", `did you mean "word"`)
}
