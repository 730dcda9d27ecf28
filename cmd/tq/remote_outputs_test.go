package main

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/internal/remotetest"
)

func TestRemoteHitsWithoutOutputs(t *testing.T) {
	t.Parallel()
	mock := remotetest.Start(t, remotetest.Config{})
	files := map[string]string{"a.in": "a\n", "b.in": "b\n", "test.in": "test\n", ".gitignore": "out\n", "WORKSPACE": `
step("deps", cmd = "mkdir out; echo deps >out/deps", outputs = ["out/deps"])
for name in ["a", "b"]:
    step(name, cmd = "cat out/deps %s.in >out/%s" % (name, name), needs = ["deps"], outputs = ["out/" + name])
step("test", cmd = "cat out/a test.in", needs = ["a"])
`}
	remoteMachine(t, mock.Address, "master", files).Run("deps=PASS a=PASS b=PASS test=PASS")
	const allCached = "deps=CACHED a=CACHED b=CACHED test=CACHED"
	laptop := func(edits map[string]string) *tqtest.Project {
		all := maps.Clone(files)
		maps.Copy(all, edits)
		return remoteMachine(t, mock.Address, "", all)
	}
	// has checks both the checkout and the store, so that a download shows too.
	has := func(p *tqtest.Project, want string) {
		t.Helper()
		var got []string
		for name, content := range map[string]string{"deps": "deps\n", "a": "deps\na\n", "b": "deps\nb\n"} {
			_, err := os.Stat(p.Path("out/" + name))
			stored := p.Try("cas", "cat", cas.Sum([]byte(content)).String()).Code == 0
			if wanted := strings.Contains(want, "["+name+"]"); (err == nil) != wanted || stored != wanted {
				got = append(got, name)
			}
		}
		if len(got) > 0 {
			t.Errorf("want only %q in the checkout and the store; wrong: %v", want, got)
		}
	}

	p := laptop(nil)
	tqtest.Contains(t, p.TQ(0, "run", "--dry-run").Stdout, "4 CACHED")
	has(p, "")
	p.Run(allCached, "--outputs=none")
	has(p, "")
	p.Run("deps=CACHED b=CACHED", "--outputs=named", "b")
	has(p, "[b]")
	p.Run(allCached, "--outputs=none")
	has(p, "[b]")
	p.Run(allCached)
	has(p, "[deps][a][b]")

	p = laptop(map[string]string{"test.in": "mine\n"})
	p.Run("deps=CACHED a=CACHED b=CACHED test=PASS", "--outputs=none")
	has(p, "[deps][a]")

	t.Run("a stale output goes", func(t *testing.T) {
		p := laptop(map[string]string{"b.in": "older\n"})
		p.Run("deps=CACHED a=CACHED b=PASS test=CACHED")
		p.Write("b.in", "b\n")
		p.Run(allCached, "--outputs=none")
		if _, err := os.Stat(p.Path("out/b")); err == nil || p.Read("out/a") != "deps\na\n" {
			t.Errorf("out/ holds %v", tqtest.Tree(t, p.Path("out")))
		}
	})
	t.Run("a file that tq did not make is replaced, and kept aside", func(t *testing.T) {
		p := laptop(map[string]string{"out/b": "by hand\n"})
		tqtest.Contains(t, p.Run(allCached, "--outputs=none").Stdout, "displaced")
		tqtest.Contains(t, p.Read("out/b"), "deps\nb\n")
	})
	t.Run("a blob that has gone reruns its maker", func(t *testing.T) {
		mock.DropBlob(cas.Sum([]byte("deps\na\n")))
		laptop(nil).Run(allCached, "--outputs=none")
		laptop(nil).Run("deps=CACHED a=PASS", "--outputs=named", "a")
		laptop(map[string]string{"test.in": "mine\n"}).Run("deps=CACHED a=PASS b=CACHED test=PASS", "--outputs=none")
	})
}

func TestFolderMayLoseAnyObject(t *testing.T) {
	t.Parallel()
	files, all := gridOfSteps(2, 2)
	for _, kind := range []string{"packs", "index"} {
		for _, harm := range []func(string) error{os.Remove, func(path string) error { return os.Truncate(path, 20) }} {
			dir := t.TempDir()
			remoteMachine(t, "file://"+dir, "master", files).Run(all("PASS"))
			objects, _ := fs.Glob(os.DirFS(dir), "trusted/"+kind+"/*")
			for _, name := range objects {
				tqtest.Check(t, harm(filepath.Join(dir, name)))
			}
			remoteMachine(t, "file://"+dir, "", files).Run(all("PASS"))
			wantRemoteWarnings(t, remoteMachine(t, "file://"+dir, "master", files).Run(all("PASS")), 0)
			remoteMachine(t, "file://"+dir, "", files).Run(all("CACHED"))
		}
	}
	out := remoteMachine(t, "file://"+filepath.Join(t.TempDir(), "unmounted"), "master", files).Run(all("PASS"))
	wantRemoteWarnings(t, out, 1)
	tqtest.Contains(t, out.Stdout, "mount or make the folder")
}
