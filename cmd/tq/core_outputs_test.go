package main

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tq/tq/cas"
)

func TestCoreOutputTreeComesBack(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, `step("s", outputs = ["out"], cmd = """mkdir -p out/a/empty out/locked; echo : >out/run; chmod 750 out/run
			ln -s ../run out/a/link; ln -s nowhere out/dangling; echo >out/locked/f; chmod 444 out/locked/f; chmod 555 out/locked""")`)
		t.Cleanup(func() { p.sh("chmod -R u+w .") })
		p.Run("s=PASS")
		made := coreTree(t, p.Path("out"))
		if made["run"] != "-rwxr-x--- :\n" || made["a/empty"] != "drwxr-xr-x " || !strings.HasSuffix(made["dangling"], " nowhere") || len(made) != 7 {
			t.Fatalf("the step made %v", made)
		}
		for _, change := range []string{"chmod -R u+w out; rm -r out", "chmod 600 out/run; rmdir out/a/empty; ln -sf other out/dangling; mkdir out/extra"} {
			p.sh(change)
			p.Run("s=CACHED")
			if back := coreTree(t, p.Path("out")); !maps.Equal(back, made) {
				t.Fatalf("after %s: got %v, want %v", change, back, made)
			}
		}
		p.Run("s=PASS", "--rerun")
	}, coreAllWays...)
}

func TestCoreSpoiledOutputsAreMended(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, `
step("s", cmd = "printf 1 >one; printf 2 >two; printf 3 >three", outputs = ["one", "two", "three"])
step("use", cmd = "test $(cat one two) = 12", needs = ["s"], cache = False)`)
		p.Run("s=PASS use=PASS")
		untouched := p.sh("ls -i three")
		for _, junk := range []string{"junk", "more junk"} {
			p.sh("rm one; printf '" + junk + "' >two")
			p.says(p.Run("s=CACHED use=PASS"), ".tq/displaced/")
			p.holds(p.last("s").Displaced[0], junk)
		}
		if now := p.sh("ls -i three"); now != untouched {
			t.Fatalf("an output that stood was replaced: %s is now %s", untouched, now)
		}
		p.Write("two", "mine")
		p.Run("s=PASS", "--rerun", "s")
		p.holds(p.last("s").Displaced[0], "mine")
	}, coreAllWays...)
}

func TestCoreOutputBehindALinkIsNotWrittenThrough(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, `step("s", cmd = "mkdir -p out; printf made >out/f", outputs = ["out"])`, "mine/f", "mine")
		for _, want := range []string{"s=PASS", "s=CACHED"} {
			p.sh("rm -rf out; ln -s mine out")
			p.Run(want)
			p.holds("out/f", "made")
			p.holds("mine/f", "mine")
		}
	})
}

func TestCoreDamagedBlobs(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, `step("s", cmd = "printf first >one; printf second >two", outputs = ["one", "two"])`)
		p.Run("s=PASS")
		for content, damaged := range map[string]string{"first": "", "second": "sekond"} {
			blobs, _ := filepath.Glob(p.Env["TQ_CACHE_DIR"] + "/blobs/*/" + cas.Sum([]byte(content)).Hex() + "*")
			coreOK(t, os.Chmod(blobs[0], 0o644))
			coreOK(t, os.WriteFile(blobs[0], []byte(damaged), 0o644))
		}
		p.sh("rm one two")
		p.says(p.Run("s=PASS"), "damaged")
		p.sh("rm one two")
		p.Run("s=CACHED")
		p.holds("one", "first")
		p.holds("two", "second")
	})
}

func TestCoreStoreKeepsItsSize(t *testing.T) {
	t.Parallel()
	p := coreBare.project(t, `step("s", cmd = "echo $N >out; head -c 1000000 /dev/zero >>out", outputs = ["out"], pass_env = ["N"], ttl = "1h")`)
	p.Env["TQ_CACHE_SIZE"] = "5MB"
	for n := range coreSize(10, 50) {
		p.Env["N"] = fmt.Sprint(n)
		p.Run("s=PASS")
	}
	var size int64
	coreOK(t, filepath.Walk(p.Env["TQ_CACHE_DIR"], func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			size += info.Size()
		}
		return err
	}))
	if size > 5_000_000 {
		t.Errorf("the store holds %d bytes", size)
	}
	p.sh("rm out")
	p.Run("s=CACHED")
	p.lacks(".tq/displaced")
}

func TestCoreStraysAndFailuresStayOutOfTheCheckout(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, `step("s", cmd = "cp in out; printf stray >stray; grep -q good in", outputs = ["out"])`, "in", "good")
		if out := p.Run("s=PASS"); way.isolates() {
			p.says(out, ".tq/last/logs/s.kept")
			p.holds(p.last("s").Kept+"/stray", "stray")
			p.lacks("stray")
		}
		p.Write("in", "bad")
		p.says(p.Run("s=FAIL"), ".tq/last/")
		p.holds("out", "good")
		p.holds(p.last("s").Kept+"/out", "bad")
		p.Run("s=FAIL")
		p.Write("WORKSPACE", `step("s", cmd = ":", outputs = ["out"])`)
		p.says(p.Run("s=FAIL"), "made no output out")
		p.holds("out", "good")
	})
}

func TestCoreMistakenOutputsAreExplained(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, `step("s", cmd = "mkdir -p src; echo made >src/made", outputs = ["src"])`, "src/mine", "mine")
		p.says(p.Run("s=PASS"), "its outputs take in src/mine, which it did not make")
		p.holds(p.last("s").Displaced[0], "mine")
		p.Write("WORKSPACE", `step("s", cmd = ":", outputs = ["auto"])`)
		p.says(p.Run("s=FAIL"), "no brackets")
		p.Write("WORKSPACE", `step("s", cmd = "cat in", outputs = ["in"])`)
		p.Write("in", "mine")
		if out := p.Run("s=FAIL"); way.isolates() && way.observes() {
			p.says(out, "a step does not see its own outputs")
		}
	})
}

func TestCoreFileEditedDuringItsStepStays(t *testing.T) {
	t.Parallel()
	for _, outputs := range []string{`["f"]`, `"auto"`} {
		p := coreIsolated.project(t, fmt.Sprintf(`step("s", cmd = %q, outputs = %s, %s)`, "printf made >f; "+corePause, outputs, coreGated), "f", "old")
		p.says(p.disturbed("s", func() { p.Write("f", "mine") }), "stays as you left it")
		p.holds("f", "mine")
	}
}

func TestCoreOutputThatArrivesDuringAStepStaysHidden(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		// The maker waits for the reader to start, and the reader for the step that needs the maker.
		p := way.project(t, `both = dict(writable = ["~/meet"], unkeyed_env = ["MEET"])
def wait(name): return "until [ -e $MEET/%s ]; do sleep 0.01; done; " % name
step("maker", cmd = wait("started") + ": >made.gen", outputs = ["*.gen"], **both)
step("after", cmd = ": >$MEET/delivered", needs = ["maker"], **both)
step("reader", cmd = ": >$MEET/started; " + wait("delivered") + "printf %s *.gen >seen", outputs = ["seen"], **both)`)
		p.Env["MEET"] = filepath.Join(p.Env["HOME"], "meet")
		coreOK(t, os.Mkdir(p.Env["MEET"], 0o777))
		p.says(p.Run("maker=PASS after=PASS reader=PASS", "-j2"), "it started over, since made.gen came into its sight")
		p.holds("seen", "*.gen")
		p.Run("reader=CACHED", "reader")
	}, coreIsolated, coreUnobserved)
}

func TestCoreAutomaticOutputs(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		for _, inputs := range []string{`[]`, `["src"]`} {
			p := way.project(t, `step("s", cmd = "tr a-z A-Z <src/f >src/f.new; mv src/f.new src/f; rm -f src/old", outputs = "auto", inputs = `+inputs+`)`,
				"src/f", "text", "src/old", "")
			p.Run("s=PASS")
			p.Run("s=CACHED")
			p.sh("printf text >src/f; : >src/old")
			p.Run("s=CACHED")
			p.holds("src/f", "TEXT")
			p.lacks("src/old")
			p.Write("src/f", "more")
			p.Run("s=PASS")
			p.holds("src/f", "MORE")
		}
	}, coreIsolated, coreInPlace, coreUnobserved)
}

func TestCoreAutomaticStepNoticesAFileInItsOwnFolder(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, `step("s", cmd = "mkdir -p made/deep; : >made/deep/a; ls made/deep >list", outputs = "auto")`)
		p.Run("s=PASS")
		p.Run("s=CACHED")
		p.Write("made/deep/b", "")
		p.Run("s=PASS")
		p.holds("list", "a\nb\n")
	}, coreIsolated, coreInPlace, coreUnobserved)
}

const coreCounter = `step("s", cmd = "cat in; mkdir -p target; printf x >>target/runs; cp target/runs target/app", caches = ["target"], outputs = ["target/app"])`

func TestCoreCaches(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, coreCounter+"\n"+`step("use", cmd = "cp target/app used", needs = ["s"], outputs = ["used"], caches = ["target"])`, "in", "A", ".gitignore", "target\n")
		p.Run("s=PASS use=PASS")
		p.Run("s=CACHED use=CACHED")
		p.Write("in", "B")
		p.Run("s=PASS use=PASS")
		p.holds("used", "xx")
		p.Write("in", "A")
		p.Run("s=CACHED", "s")
		p.Run("s=CACHED use=PASS", "--rerun", "use")
		p.holds("used", "x")
		p.Run("s=PASS", "--no-cache", "s")
		p.holds("target/app", "x")
		p.Run("s=PASS", "--rerun", "s")
		if way.isolates() { // in place, the cache is the checkout's own folder
			p.holds("target/app", "xxx")
			p.lacks("target/runs")
		}
	})
}

func TestCoreSecrets(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		const secret = "made-up-token-1234"
		p := way.project(t, `
step("pass", cmd = "echo token $TOKEN", secrets = ["TOKEN"])
step("fail", cmd = "echo token $TOKEN | tr -d x >report; cat report; false", secrets = ["TOKEN"], outputs = ["report"])
step("leak", cmd = "echo $TOKEN >leak", secrets = ["TOKEN"], outputs = ["leak"])`)
		p.Env["TOKEN"] = secret
		out := p.Run("pass=PASS fail=FAIL leak=PASS", "-v")
		p.says(out, "token ***", "holds a secret")
		p.holds("leak", secret+"\n")
		if all := fmt.Sprint(out, coreTree(t, p.Path(".tq")), coreTree(t, p.Env["TQ_CACHE_DIR"])); strings.Contains(all, secret) {
			t.Fatalf("the secret was shown or kept: %s", p.sh(`grep -rl "$TOKEN" .tq "$TQ_CACHE_DIR" || :`))
		}
		p.Env["TOKEN"] = "another-token-5678"
		p.Run("pass=CACHED fail=FAIL leak=PASS")
		if found := p.sh(`grep -rl -e "$TOKEN" -e ` + secret + ` .tq/runs "$TQ_CACHE_DIR" || :`); found != "" {
			t.Fatalf("a secret was kept in %s", found)
		}
		delete(p.Env, "TOKEN")
		p.Run("pass=PASS", "pass")
	})
}
