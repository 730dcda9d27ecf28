package initcmd

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/internal/testenv"
)

func drafted(t *testing.T, files tree, w workspace.Workflow) string {
	t.Helper()
	file, _, err := workflow(project{files.write(t)}, w)
	if err == nil {
		err = yaml.Unmarshal([]byte(file.text), new(any))
	}
	if err != nil {
		t.Fatal(err)
	}
	return file.text
}

var remotes = map[string]string{"with-server": "grpcs://cache.example.com:9092", "without-server": ""}

// With TQ_TEST_UPDATE=1 this writes the files in deploy.
func TestDeployHasWhatInitWrites(t *testing.T) {
	for _, provider := range []string{"github", "gitlab"} {
		for name, remote := range remotes {
			want := "# What 'tq init --ci " + provider + "' writes, less the tools and the version of tq that it pins.\n" +
				drafted(t, tree{}, workspace.Workflow{Provider: provider, Remote: remote})
			path := filepath.Join("../../../../deploy", provider, name+".yml")
			if os.Getenv("TQ_TEST_UPDATE") == "1" {
				_ = os.WriteFile(path, []byte(want), 0o666) // the comparison shows a failure
			}
			if got, _ := os.ReadFile(path); string(got) != want {
				t.Errorf("%s is out of date; run this test with TQ_TEST_UPDATE=1", path)
			}
		}
	}
}

var pinned = tree{
	"go.mod": "module m\ngo 1.20\ntoolchain go1.22.3\n", ".nvmrc": "v20.20.1\r\n", "package.json": `{"packageManager": "pnpm@10.1.0+sha1.a"}`,
	"pyproject.toml": "", "uv.lock": "", ".tool-versions": "python 3.12.4\njava temurin-21.0.2\n", "pom.xml": "",
	"Cargo.toml": "", "rust-toolchain.toml": "[toolchain]\nchannel = \"1.80.0\"\n",
}

func TestWorkflowsPinVersions(t *testing.T) {
	text := drafted(t, pinned, workspace.Workflow{Provider: "github", Version: "1.2.3"})
	text += drafted(t, tree{".nvmrc": "22.1.0", "package.json": pinned["package.json"]}, workspace.Workflow{Provider: "gitlab", Version: "0.0.0-20260101.gabc123"})
	for _, want := range []string{
		`go-version: "1.22.3"`, `node-version: "20.20.1"`, "pnpm/action-setup", `python-version: "3.12.4"`, `java-version: "21.0.2"`, "rustup default 1.80.0", "setup-uv",
		"cmd/tq@v1.2.3\n", "image: node:22.1.0 ", "--global pnpm@10.1.0\n", "cmd/tq@abc123\n",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
	if strings.Index(text, "go install") > strings.Index(text, "1.22.3") {
		t.Error("tq is built with the project's Go")
	}
}

func TestToolchainActionlint(t *testing.T) {
	testenv.Toolchain(t)
	if _, err := exec.LookPath("actionlint"); err != nil {
		t.Skip("actionlint is not installed")
	}
	for _, remote := range remotes {
		lint := exec.Command("actionlint", "-")
		lint.Stdin = strings.NewReader(drafted(t, pinned, workspace.Workflow{Provider: "github", Remote: remote}))
		if out, err := lint.CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, out)
		}
	}
}
