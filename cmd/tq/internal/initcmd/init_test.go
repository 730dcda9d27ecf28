package initcmd

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/actions/workspace"
)

type tree map[string]string

func (files tree) write(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		if err := create(filepath.Join(dir, name), text); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// initialized returns the steps that init writes for the files, and its notes.
func initialized(t *testing.T, files tree) ([]*spec.Step, string) {
	t.Helper()
	dir := files.write(t)
	r, err := initialize(dir, workspace.Workflow{})
	if err != nil {
		t.Fatal(err)
	}
	p := project{dir}
	text, _ := p.read("WORKSPACE")
	t.Log(string(text))
	loaded, err := p.load("WORKSPACE", string(text))
	if err != nil {
		t.Fatal(err)
	}
	return loaded.Steps, strings.Join(r.Notes, "\n")
}

// summary gives each step as "name<need,need", with a star if it has the network.
func summary(steps []*spec.Step) string {
	var all []string
	for _, s := range steps {
		text, separator := s.Name, "<"
		if s.Network {
			text += "*"
		}
		for _, need := range s.Needs {
			text, separator = text+separator+need.Name, ","
		}
		all = append(all, text)
	}
	return strings.Join(all, " ")
}

func TestProjects(t *testing.T) {
	for name, c := range map[string]struct {
		files         tree
		steps, detail string // the detail is in a command or a note
	}{
		"go": {tree{
			"go.mod": "module m\r\nrequire x.test/y v1.0.0\r\n", "a_test.go": "package m", "b/b_test.go": "package b", "Makefile": "test:",
			"e2e/e_test.go": "//go:build e2e\n\npackage e", "sub/go.mod": "", "sub/s_test.go": "//go:build s\n\npackage s",
		}, "fetch* build<fetch test/.<fetch test/b<fetch", `all the tests of "./e2e", so`},
		"go with no tests": {tree{"go.mod": "module m", "m.go": "package m", "testdata/a_test.go": "package a"}, "build", "go build"},
		"go.work": {tree{
			"go.work": "go 1.25\nuse (\n\t./a // one\n\t\"./b\"\n\t../out\n)", "a/go.mod": "module a\nignore (\n./old\nnode_modules\n)", "b/go.mod": "module b", "b/b.go": "package b",
			"a/a_test.go": "package a", "a/old/o_test.go": "package o", "a/x/old/o_test.go": "package o", "a/x/node_modules/n_test.go": "package n",
		}, "build test/a test/a/x/old", "./a/... ./b/..."},
		"go with an old vendor folder": {tree{"go.mod": "module m\ngo 1.13\nrequire x.test/y v1.0.0", "m.go": "package m", "vendor/modules.txt": ""}, "fetch* build<fetch", "go mod download"},
		"bun":                          {tree{"package.json": `{"scripts": {"test": "bun test"}, "dependencies": {"a": "1"}}`, "bun.lock": ""}, "install* test<install", "bun install --frozen-lockfile"},
		"yarn's loader":                {tree{"package.json": `{"packageManager": "yarn@4.1.0", "scripts": {"test": "tsc && jest"}, "dependencies": {"a": "1"}}`, "yarn.lock": ""}, "install* test<install", `--json --outputFile="$PWD/.tq-tests/tq-tests.json" sh yarn run test`},
		"a fixer and a dev server":     {tree{"package.json": `{"scripts": {"test": "x", "dev": "vite", "format": "prettier -w .", "format:check": "prettier -c ."}}`}, "test format", "npm run format"},
		"vitest":                       {tree{"package.json": `{"scripts": {"test": "A=1 vitest run"}}`}, "test", "--reporter=default --reporter=junit"},
		"what only looks like a cycle": {tree{
			"package.json":     `{"workspaces": ["p/*"]}`,
			"p/a/package.json": `{"name": "a", "scripts": {"build": "x", "test": "x"}, "devDependencies": {"b": "*"}, "dependencies": {"c": "npm:other@1"}}`,
			"p/b/package.json": `{"name": "b", "scripts": {"build": "x"}, "dependencies": {"alias": "workspace:a@*"}}`,
			"p/c/package.json": `{"name": "c", "scripts": {"build": "x"}, "dependencies": {"near": "file:../b"}}`,
		}, "install* build/a<install build/b<install,build/a build/c<install,build/b test/a<install,build/a,build/b", "npm run build"},
		"uv": {tree{
			"pyproject.toml": "tool.uv.workspace.members = ['p/*']\n[dependency-groups]\ntest = []", "uv.lock": "[[package]]\nname = \"pytest\"\n", "p/a/test_a.py": "",
		}, "install* test<install", "uv sync --frozen --group test --all-packages"},
		"setup.py": {tree{"setup.py": "setup(extras_require={'tests': []})", "test_a.py": ""}, "install* test<install", ".pydeps tests pytest --editable"},
		"maven":    {tree{"pom.xml": "", "mvnw": ""}, "build*", "./mvnw"},
		"gradle":   {tree{"build.gradle.kts": "", "src/test/java/A.java": ""}, "test*", "gradle --no-daemon"},
		"just":     {tree{"justfile": "test := 'x'\ntests name:\n@check *args: lint\n"}, "test", "just check"},
		"task":     {tree{"Taskfile.yml": "tasks:\n  build: {cmds: [x]}"}, "build", "task --force build"},
		"node": {tree{
			"package.json": "\ufeff" + `{"scripts": {"build": "tsc", "test": "vitest"}, "devDependencies": {"vitest": "*"}}`, "package-lock.json": "{}",
		}, "install* build<install test<install,build", "npm ci"},
		"node workspaces": {tree{
			"package.json": "{}", "pnpm-workspace.yaml": "packages:\n  - p/*\n",
			"p/a/package.json": `{"name": "a", "scripts": {"build": "x", "test": "x"}, "dependencies": {"b": "workspace:*"}}`,
			"p/b/package.json": `{"name": "b", "scripts": {"build": "x", "test": "echo \"Error: no test specified\" && exit 1"}}`,
		}, "install* build/a<install,build/b build/b<install test/a<install,build/a,build/b", "pnpm has no lock file"},
		"node workspaces tested from the root": {tree{
			"package.json":     `{"workspaces": ["p/*"], "scripts": {"test": "node --test"}}`,
			"p/a/package.json": `{"name": "a", "scripts": {"test": "node --test"}}`,
		}, "install* test<install", "npm run test"},
		"node workspaces with a root that hands on": {tree{
			"package.json":     `{"workspaces": ["p/*"], "scripts": {"test": "npm test --workspaces"}}`,
			"p/a/package.json": `{"name": "a", "scripts": {"test": "x"}}`,
			"p/b/package.json": `{"name": "b", "scripts": {"test": "echo \"Start in the root\" && exit 1"}}`,
		}, "install* test/a<install", "npm run test"},
		"python": {tree{
			"pyproject.toml": "[project]\nname = 'p'\n[dependency-groups]\ndev = []\ntests = [\n'a>=1',\n]", "src/p/a.py": "", "tests/test_a.py": "",
		}, "install* test<install", ".pydeps tests pytest"},
		"several": {tree{
			"Cargo.toml": "", "Cargo.lock": "", "package.json": `{"scripts": {"test": "node --test"}}`, "pyproject.toml": "[tool.ruff]",
		}, "test fetch* cargo-test<fetch", "cargo fetch --locked"},
		"make":       {tree{"Makefile": "test := 1\nall:\nlint check: all\n", "package.json": "{}"}, "test", "make check"},
		"make alone": {tree{"Makefile": ".PHONY: test\nall:\n"}, "build", "make"},
	} {
		t.Run(name, func(t *testing.T) {
			steps, text := initialized(t, c.files)
			for _, s := range steps {
				text += "\n" + strings.Join(s.Cmd, " ")
			}
			if summary(steps) != c.steps || !strings.Contains(text, c.detail) {
				t.Errorf("got %s\nwant %s, with %q in:%s", summary(steps), c.steps, c.detail, text)
			}
		})
	}
}

func TestTurbo(t *testing.T) {
	steps, notes := initialized(t, tree{
		"package.json":     `{"workspaces": ["p/*"], "scripts": {"gen": "x"}}`,
		"p/a/package.json": `{"name": "a", "scripts": {"build": "x", "test": "x", "dev": "x", "clean": "x", "lint:fix": "x", "test:watch": "x"}, "dependencies": {"b": "*"}}`,
		"p/b/package.json": `{"name": "b", "scripts": {"build": "x"}}`,
		"p/b/turbo.json":   "{}",
		"turbo.json": `{ // comments are allowed
			"globalEnv": ["CI"], "globalDependencies": [".env"],
			"tasks": {
				"//#gen": {},
				"topo": {"dependsOn": ["^topo", "//#gen"]},
				"build": {"dependsOn": ["^build", "topo"], "outputs": ["dist/**", ".next/**", "!.next/cache/**"], "env": ["API_*", "!API_X"], "passThroughEnv": ["T"]},
				"b#build": {"outputs": ["lib/**", "src/gen/**"]},
				"test": {"dependsOn": ["build", "b#build"]},
				"dev": {"persistent": true},
				"clean": {"cache": false},
				"lint:fix": {},
"test:watch": {},
			}}`,
	})
	const want = "install* root/gen<install build/b<install build/a<install,build/b,root/gen clean/a<install lint:fix/a<install test/a<install,build/a,build/b"
	if got := summary(steps); got != want {
		t.Fatalf("got  %s\nwant %s", got, want)
	}
	build, clean := steps[3], steps[4]
	if got := strings.Join(slices.Concat(build.Outputs, build.Visible, build.PassEnv, build.UnkeyedEnv), " "); got != "p/a/{dist,.next} !p/a/.next/cache .env CI API_* T" {
		t.Errorf("build has %s", got)
	}
	if !steps[2].AutoOutputs || clean.Cache || !slices.Contains(clean.Tags, "manual") {
		t.Errorf("got %+v and %+v", steps[2], clean)
	}
	if fix := steps[5]; !fix.Edits || !slices.Contains(fix.Tags, "manual") {
		t.Errorf("the fixer is %+v", fix)
	}
	for _, want := range []string{`"!API_X"`, `"p/b/turbo.json"`, `"b#build" are "auto"`} {
		if !strings.Contains(notes, want) {
			t.Errorf("no %s in:\n%s", want, notes)
		}
	}
}

func TestWhatIsWritten(t *testing.T) {
	const ours = `step("a", cmd = "true")`
	for name, c := range map[string]struct {
		files            tree
		ci, written, err string
	}{
		"ours":            {files: tree{"WORKSPACE": ours}, err: "WORKSPACE exists"},
		"ours, broken":    {files: tree{"WORKSPACE": "step("}, err: "WORKSPACE exists"},
		"ours beside":     {files: tree{"WORKSPACE.tq": ""}, err: "WORKSPACE.tq exists"},
		"bazel":           {files: tree{"WORKSPACE": `workspace(name = "x")`}, written: "WORKSPACE.tq"},
		"bazel module":    {files: tree{"MODULE.bazel": ""}, written: "WORKSPACE.tq"},
		"github":          {files: tree{}, ci: "github", written: "WORKSPACE .github/workflows/tq.yml"},
		"workflow only":   {files: tree{"WORKSPACE": ours}, ci: "gitlab", written: ".gitlab-ci.yml"},
		"gitlab has one":  {files: tree{".gitlab-ci.yml": "x:"}, ci: "gitlab", written: "WORKSPACE .gitlab/tq.yml"},
		"workflow exists": {files: tree{".github/workflows/tq.yml": "x:"}, ci: "github", err: "tq.yml exists"},
		"other provider":  {files: tree{}, ci: "travis", err: "github or gitlab"},
		"bad manifest":    {files: tree{"package.json": "{"}, err: "package.json:"},
	} {
		t.Run(name, func(t *testing.T) {
			c.files["Makefile"] = "all:"
			dir := c.files.write(t)
			r, err := initialize(dir, workspace.Workflow{Provider: c.ci})
			if strings.Join(r.Written, " ") != c.written || (err == nil) != (c.err == "") || err != nil && !strings.Contains(err.Error(), c.err) {
				t.Errorf("wrote %q, with the error %v", r.Written, err)
			}
			for file, want := range c.files {
				if got, _ := os.ReadFile(filepath.Join(dir, file)); string(got) != want {
					t.Errorf("%s became %q", file, got)
				}
			}
		})
	}
	if _, err := initialize(t.TempDir(), workspace.Workflow{}); err == nil || !strings.Contains(err.Error(), "found nothing to run") {
		t.Errorf("in an empty folder: %v", err)
	}
}
