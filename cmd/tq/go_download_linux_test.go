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

	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/internal/testenv"
)

func TestToolchainGoFetchesOnAFreshMachine(t *testing.T) {
	t.Parallel()
	testenv.Toolchain(t)
	p := tqtest.New(t, map[string]string{
		"WORKSPACE": `step("fetch", cmd = "go mod download", network = True)
step("uses", cmd = "go list -deps .", needs = ["fetch"], env = {"GOPROXY": "off"})
step("lacks", cmd = "go list -deps .", env = {"GOPROXY": "off"})`,
		"go.mod": "module example.com/m\n\ngo 1.21\n\nrequire example.com/dep v1.0.0\n",
		"m.go":   "package m\n\nimport _ \"example.com/dep\"\n",
	})
	p.Use(tqtest.Isolated).Needs("go")
	p.Commit()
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
	out.Says(t, "go may lack a download")
	if strings.Contains(out.String(), "writable") {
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
