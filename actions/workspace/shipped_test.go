package workspace

import (
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tq/tq/actions/spec"
)

func TestGoTestsFindsWhatGoDoes(t *testing.T) {
	files := tree{"m/go.mod": "", "m/nested/go.mod": "", "m/plain/a.go": "", "m/hidden/_a_test.go": ""}
	for _, dir := range strings.Fields(". a a/b a/testdata/x vendor/x a/vendor _old a/.x nested nested/y slow slow/z") {
		files[strings.Replace("m/"+dir+"/x_test.go", "/./", "/", 1)] = ""
	}
	p := mustLoad(t, `load("@tq//go.star", "go_binary", "go_tests")
go_tests("unit", "./...", dir = "m/", skip = ["./slow/..."], flags = ["-race"], tags = ["t"])
go_tests("one", "./m/a")
go_binary("app", "./cmd/app", dir = "m")`, files)
	equal(t, needsOf(p), []string{"unit/.:", "unit/a:", "unit/a/b:", "unit/a/vendor:", "one/m/a:", "app:"})
	s, app := p.Steps[1], p.Steps[5]
	equal(t, s.Cmd, []string{"go", "test", "-json", "./a", "-race"})
	equal(t, []string{s.Pos, s.Dir, s.TestReport, s.Tags[0]}, []string{"WORKSPACE:2", "m", "go", "t"})
	equal(t, app.Cmd, []string{"go", "build", "-trimpath", "-o", "out/app", "./cmd/app"})
	equal(t, app.Outputs, []string{"m/out/app"})

	_, err := load("load('@tq//go.star', 'go_tests')\ngo_tests('unit', './typo/...')", files)
	if err == nil || !strings.HasPrefix(err.Error(), `WORKSPACE:2: go_tests: no package in "./typo/..." has tests`) {
		t.Errorf("got %v", err)
	}
}

func TestNodeScriptsFollowDependencies(t *testing.T) {
	for manager, files := range map[string]tree{
		"npm":       {"package.json": `{"workspaces": ["./p/*", "!p/old"]}`, "package-lock.json": ""},
		"pnpm":      {"package.json": "{}", "pnpm-lock.yaml": "", "pnpm-workspace.yaml": "# all\r\npackages:\r\n- 'p/**' # these\r\n\r\n- \"!p/old\"\r\nother:\r\n  - p/old\r\n"},
		"pnpm flow": {"package.json": "{}", "pnpm-lock.yaml": "", "pnpm-workspace.yaml": "packages: [p/*,\n  '!p/old']"},
	} {
		manager, _, _ = strings.Cut(manager, " ")
		files["p/app/package.json"] = `{"name": "app", "scripts": {"build": "x", "test": "x"}, "dependencies": {"@a/types": "*", "react": "*"}}`
		files["p/types/package.json"] = `{"name": "@a/types", "scripts": {"test": "x"}, "devDependencies": {"util": "*"}}`
		files["p/util/package.json"] = `{"name": "util", "scripts": {"build": "x"}}`
		files["p/old/package.json"] = "broken"
		files["p/app/node_modules/react/package.json"] = "broken"
		p := mustLoad(t, `load("@tq//node.star", "node_install", "node_script", "node_workspace")
node = node_workspace()
node_install("install", node)
node_script("build", node, needs = ["install", "^build"], outputs = ["dist"])
node_script("test", node, needs = [":build"])`, files)
		equal(t, needsOf(p), []string{"install:", "build/app: install build/util", "build/util: install", "test/app: build/app", "test/@a/types: build/util"})
		equal(t, p.Steps[0].Outputs[:4], []string{"node_modules", "p/app/node_modules", "p/types/node_modules", "p/util/node_modules"})
		isFlag := func(arg string) bool { return arg[0] == '-' }
		equal(t, slices.DeleteFunc(p.Steps[1].Cmd, isFlag), []string{manager, "run", "build"})
		equal(t, p.Steps[1].Outputs, []string{"p/app/dist"})
	}
}

func TestNodeInstallCoversAPackageBesideTheProject(t *testing.T) {
	p := mustLoad(t, `load("@tq//node.star", "node_install", "node_workspace")
node_install("install", node_workspace("web"))`, tree{"web/package.json": `{"workspaces": ["../shared"]}`, "shared/package.json": "{}"})
	equal(t, p.Steps[0].Outputs, []string{"shared/node_modules", "web/node_modules"})
}

func TestOwnToolReplacesTheShippedOne(t *testing.T) {
	p := mustLoad(t, `tool("go", version = "go version", locations = {"Z": "$HOME/z", "A": "$Z/a"})
step("a", cmd = "x")`, nil)
	equal(t, slices.DeleteFunc(p.Tools, func(t *spec.Tool) bool { return t.Name != "go" }), []*spec.Tool{{
		Name: "go", Pos: "WORKSPACE:1", Programs: []string{"go"}, Version: []string{"sh", "-ec", "go version"},
		Locations: []spec.Location{{Name: "Z", Default: "$HOME/z"}, {Name: "A", Default: "$Z/a"}},
	}})
}

func TestShippedToolsDescribeTheInstalledOnes(t *testing.T) {
	tools, err := Tools()
	if err != nil {
		t.Fatal(err)
	}
	for _, tool := range tools {
		t.Run(tool.Name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			run := func(argv ...string) (string, error) {
				cmd := exec.Command(argv[0], argv[1:]...)
				cmd.Dir, cmd.Env = dir, append(os.Environ(), "COREPACK_ENABLE_NETWORK=0", "RUSTUP_AUTO_INSTALL=0")
				out, err := cmd.Output()
				return string(out), err
			}
			probe := "--version"
			if tool.Name == "go" {
				probe = "version"
			}
			if _, err := run(tool.Programs[0], probe); err != nil {
				t.Skipf("%s does not run here: %v", tool.Programs[0], err)
			}
			version, err := run(tool.Version...)
			platform := regexp.MustCompile(`(?i)debian|ubuntu|x86|aarch64|` + runtime.GOOS + "|" + runtime.GOARCH)
			if err != nil || !strings.ContainsAny(version, "0123456789") || platform.MatchString(version) {
				t.Errorf("the version is %q: %v", version, err)
			}
			if tool.Locate == nil {
				return
			}
			out, err := run(tool.Locate...)
			if err != nil {
				t.Fatal(err)
			}
			names := map[string]string{}
			for line := range strings.Lines(out) {
				name, value, ok := strings.Cut(strings.TrimSpace(line), "=")
				if names[name] = value; !ok {
					t.Errorf("locate printed %q", line)
				}
			}
			for _, folder := range tool.Folders {
				if name, ok := strings.CutPrefix(folder, "$"); ok && slices.Contains([]string{"/", "/usr", "/usr/local", "/usr/bin", "."}, names[name]) {
					t.Errorf("%s is all of %s", folder, names[name])
				}
			}
		})
	}
}

func TestExampleAndManualLoad(t *testing.T) {
	files := tree{
		"notes/a.txt": "", "a/a_test.go": "", "package.json": `{"workspaces": ["p"]}`,
		"p/package.json": `{"scripts": {"build": "x", "test": "x"}}`,
	}
	example, err := os.ReadFile("../../WORKSPACE.example")
	if err != nil {
		t.Fatal(err)
	}
	if got := needsOf(mustLoad(t, string(example), files)); !slices.Contains(got, "not-empty/notes/a.txt:") {
		t.Errorf("got %q", got)
	}
	manual, err := os.ReadFile("../../docs/workspace.md")
	if err != nil {
		t.Fatal(err)
	}
	daily, err := os.ReadFile("../../docs/daily.md")
	if err != nil {
		t.Fatal(err)
	}
	manual = append(manual, daily...)
	blocks := regexp.MustCompile("(?s)```python\n(.*?)```").FindAllSubmatch(manual, -1)
	if len(blocks) == 0 {
		t.Error("the manual has no example")
	}
	for _, block := range blocks {
		mustLoad(t, string(block[1]), files)
	}
	for _, argument := range strings.Fields(stepArguments + " " + toolArguments + " " + serviceArguments) {
		if !strings.Contains(string(manual), "`"+argument+"`") {
			t.Errorf("the manual does not describe %s", argument)
		}
	}
}
