package main

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

// toolsProject has a tool "scan" outside the checkout, which stats every file and knows its version.
func toolsProject(t *testing.T, steps string) *tqtest.Project {
	t.Helper()
	p := langsProject(t, "", map[string]string{
		"WORKSPACE": `tool("scan", version = "scan version", skims = ["*.md"], locations = {"SCAN_HOME": ""}, unkeyed = ["$SCAN_HOME/lock"])
` + steps,
		"notes.csv": "1\n",
	})
	p.Write("../scan/lock", "1")
	p.Write("../scan/bin/scan", toolsScan("1.0"))
	p.Env["SCAN_HOME"] = p.Path("../scan")
	p.Env["PATH"] = p.Path("../scan/bin") + ":" + p.Env["PATH"]
	return p
}

func toolsScan(version string) string {
	return "#!/bin/sh\ntest \"$1\" != version || exec echo " + version + "\ncat \"$SCAN_HOME/lock\"\nfor f in README.md notes.csv; do test -f $f; done\n"
}

func toolsWantIn(t *testing.T, out tqtest.Output, want string) {
	t.Helper()
	if !strings.Contains(out.String(), want) {
		t.Errorf("no %q in %s", want, out)
	}
}

func TestToolsSkimDocuments(t *testing.T) {
	t.Parallel()
	p := toolsProject(t, `step("skims", cmd = "scan")
step("opens", cmd = "scan; cat README.md")
step("toolless", cmd = "test -f README.md")
step("auto", cmd = "scan", outputs = "auto")
step("declares", cmd = "scan", inputs = ["README.md"])`)
	const steps = "skims opens toolless auto declares"
	langsRun(p, steps, steps)
	p.Write("README.md", "Another text\n")
	p.Run("opens=PASS toolless=PASS auto=PASS declares=PASS", "--changed=HEAD")
	langsRun(p, steps, "")

	p.Write("notes.csv", "2\n")
	p.Run("skims=PASS", "skims")
	p.Commit()
	p.Write("README.md", "")
	toolsWantIn(t, p.Try("why", "skims"), "README.md")
	p.Run("skims=PASS", "--changed=HEAD", "skims")
	p.Must("chmod", "+x", "README.md")
	toolsWantIn(t, p.Run("skims=PASS", "skims"), "README.md: mode changed")
	p.Must("rm", "README.md")
	toolsWantIn(t, p.Run("skims=PASS", "skims"), "README.md removed")
}

// Each step checks the README only if it is newer than a stamp, which an earlier run may have left.
func TestToolsSkimNothingThatACacheStandsFor(t *testing.T) {
	t.Parallel()
	p := toolsProject(t, `
def check(stamp):
    return 'scan; test "{0}" -nt README.md || grep About README.md; mkdir -p "$(dirname "{0}")"; touch "{0}"'.format(stamp)
tool("kept", version = "scan version", programs = ["scan"], env = {"KEPT": "$CACHE"})
step("fills", cmd = check("cache/stamp"), caches = ["cache"])
step("finds", cmd = check("cache/stamp"), caches = ["cache"])
step("own", cmd = check("$KEPT/stamp") + "; grep 2 notes.csv")`)
	p.Must("touch", "-d", "1 hour ago", "README.md")
	p.Run("fills=PASS own=FAIL", "fills", "own")
	p.Write("notes.csv", "2\n")
	p.Run("finds=PASS own=PASS", "finds", "own")
	p.Write("README.md", "Broken\n")
	p.Must("touch", "-d", "1 hour", "README.md")
	p.Run("fills=FAIL finds=FAIL own=FAIL")
}

func TestToolsVersionRerunsOnlyItsUsers(t *testing.T) {
	t.Parallel()
	p := toolsProject(t, `step("uses", cmd = "scan")
step("other", cmd = "cat notes.csv")`)
	p.Run("uses=PASS other=PASS")
	p.Write("../scan/lock", "someone ran the tool by hand")
	p.Run("uses=CACHED other=CACHED")
	p.Write("../scan/bin/scan", toolsScan("2.0"))
	toolsWantIn(t, p.Run("uses=PASS other=CACHED"), "tool scan changed")
}

func TestToolsCargoIsWarmAndSeesOldSources(t *testing.T) {
	t.Parallel()
	langsIsolated(t)
	p := langsProject(t, "cargo", map[string]string{
		"WORKSPACE":          `step("check", cmd = "cargo check --offline")`,
		".gitignore":         "target/\n",
		".cargo/config.toml": "[source.crates-io]\nreplace-with = \"here\"\n[source.here]\ndirectory = \"vendor\"\n",
		"Cargo.toml":         "[package]\nname = \"own\"\nversion = \"0.1.0\"\n[dependencies]\ndep = \"1\"\n",
		"src/lib.rs":         "pub const A: u8 = 1;\n",

		"vendor/dep/Cargo.toml":           "[package]\nname = \"dep\"\nversion = \"1.0.0\"\n",
		"vendor/dep/.cargo-checksum.json": `{"files": {}}`,
		"vendor/dep/src/lib.rs":           "",
	})
	p.Must("cargo", "generate-lockfile", "--offline")
	p.Run("check=PASS")
	p.Must("cargo", "check", "--offline")
	p.Run("check=CACHED")

	p.Write("src/lib.rs", "pub const A: u8 = 2;\n")
	p.Run("check=PASS")
	if log := p.Read(".tq/last/logs/check.log"); !strings.Contains(log, "own v0.1.0") || strings.Contains(log, "dep v1.0.0") {
		t.Errorf("only the project's own crate was to be compiled again:\n%s", log)
	}
	if kept := p.Must("find", ".tq/runs", "-name", "target"); kept != "" {
		t.Errorf("the run keeps %s", kept)
	}

	p.Write("src/lib.rs", "pub const A: u8 = x;\n")
	if err := os.Chtimes(p.Path("src/lib.rs"), time.Time{}, time.Unix(0, 0)); err != nil {
		t.Fatal(err)
	}
	p.Run("check=FAIL")
}

func TestToolsGoFetchesOnAFreshMachine(t *testing.T) {
	t.Parallel()
	p := langsProject(t, "go", map[string]string{
		"WORKSPACE": `step("fetch", cmd = "go mod download", network = True)
step("uses", cmd = "go list -deps .", needs = ["fetch"], env = {"GOPROXY": "off"})
step("lacks", cmd = "go list -deps .", env = {"GOPROXY": "off"})`,
		"go.mod": "module example.com/m\n\ngo 1.21\n\nrequire example.com/dep v1.0.0\n",
		"m.go":   "package m\n\nimport _ \"example.com/dep\"\n",
	})
	var archive bytes.Buffer
	module := zip.NewWriter(&archive)
	for name, text := range map[string]string{"go.mod": "module example.com/dep\n", "dep.go": "package dep\n"} {
		w, _ := module.Create("example.com/dep@v1.0.0/" + name)
		_, _ = w.Write([]byte(text))
	}
	if err := module.Close(); err != nil {
		t.Fatal(err)
	}
	p.Write("../proxy/example.com/dep/@v/v1.0.0.zip", archive.String())
	p.Write("../proxy/example.com/dep/@v/v1.0.0.mod", "module example.com/dep\n")
	p.Write("../proxy/example.com/dep/@v/v1.0.0.info", `{"Version": "v1.0.0"}`)

	// The second proxy is there for its password: the first has all that is asked for.
	const password = "not-for-the-store"
	second := httptest.NewServer(http.NotFoundHandler())
	defer second.Close()
	p.Write("../home/.config/go/env", "GOSUMDB=off\nGOPROXY=file://"+p.Path("../proxy")+",http://user:"+password+"@"+second.Listener.Addr().String()+"\n")
	t.Cleanup(func() { p.Must("chmod", "-R", "u+w", "..") })
	p.Env["GOMODCACHE"] = p.Path("../author")
	p.Must("go", "mod", "tidy")

	p.Env["GOMODCACHE"] = p.Path("../fresh/modules")
	out := p.Run("lacks=FAIL", "lacks")
	if toolsWantIn(t, out, "go may lack a download"); strings.Contains(out.String(), "writable") {
		t.Errorf("a hint misleads: %s", out)
	}
	p.Run("fetch=PASS uses=PASS", "uses")
	p.Run("fetch=CACHED uses=CACHED", "uses")
	p.Env["GOMODCACHE"] = p.Path("../another")
	p.Run("fetch=PASS uses=CACHED", "uses")
	p.Run("lacks=PASS", "lacks")

	for _, dir := range []string{p.Env["TQ_CACHE_DIR"], p.Path(".tq")} {
		err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(password)) {
				t.Errorf("%s holds the proxy's password", path)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestToolsKeepNoLargeBuildFolder(t *testing.T) {
	t.Parallel()
	langsIsolated(t)
	p := tqtest.New(t, map[string]string{"WORKSPACE": `step("a", cmd = "mkdir build; truncate -s 33M build/large; echo 1 > build/small")`})
	toolsWantIn(t, p.Run("a=PASS"), "1 of those files are not kept")
	if kept := p.Must("ls", ".tq/last/logs/a.kept/build"); kept != "small\n" {
		t.Errorf("kept %q", kept)
	}
}

// As a version manager's shim does, pick takes its version from the nearest file that names one.
func TestToolsVersionFollowsTheFolder(t *testing.T) {
	t.Parallel()
	p := toolsProject(t, `
tool("pick", version = "pick version", chosen_by = [".pick/version"])
[step(name, cmd = "pick", dir = name) for name in ["a", "a/deep", "b"]]`)
	p.Write("../scan/bin/pick", "#!/bin/sh\ntest \"$1\" = version || exit 0\nuntil cat .pick/version; do cd ..; done\n")
	for _, path := range []string{".pick/version", "a/deep/file", "b/file"} {
		p.Write(path, "1\n")
	}
	p.Run("a=PASS a/deep=PASS b=PASS")
	p.Write("a/.pick/version", "2\n")
	toolsWantIn(t, p.Run("a=PASS a/deep=PASS b=CACHED"), "tool pick changed")
	p.Write(".pick/version", "3\n")
	p.Run("a=CACHED a/deep=CACHED b=PASS")
	p.Must("ln", "-s", "../../.pick", "a/deep/.pick")
	p.Run("a=CACHED a/deep=PASS b=CACHED")
}
