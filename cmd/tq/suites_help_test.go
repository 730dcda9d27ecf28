package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/executor/journal"
)

// suiteRunner runs its files in one shell, and speaks TAP. A file calls check NAME COMMAND...,
// and nth NAME counts its calls in a folder that outlives the sandbox.
const suiteRunner = `#!/bin/sh
n=0 status=0
check() {
	n=$((n + 1)) name=$1; shift
	if "$@"; then echo "ok $n - $name"; else echo "not ok $n - $name"; status=1; fi
}
nth() { echo >> "$STATE/$1"; wc -l < "$STATE/$1"; }
for file; do . "./$file"; done
echo "1..$n"
exit $status
`

// suiteProject makes a project whose steps may write to $STATE, on a machine that never seems contended.
func suiteProject(t testing.TB, workspace string, files map[string]string) *tqtest.Project {
	p := tqtest.New(t, files)
	state := t.TempDir()
	p.Env["STATE"], p.Env["TQ_HOST_DIR"] = state, t.TempDir()
	p.Write("run", suiteRunner)
	p.Write("WORKSPACE", fmt.Sprintf("workspace(defaults = dict(writable = [%q], unkeyed_env = [\"STATE\"]))\n%s\n", state, workspace))
	suiteUsualSpeed(p, "1000000000000")
	return p
}

// suiteUsualSpeed sets how many nanoseconds the machine's fixed piece of work usually takes.
func suiteUsualSpeed(p *tqtest.Project, nanoseconds string) {
	if err := os.WriteFile(filepath.Join(p.Env["TQ_HOST_DIR"], "speed.1"), []byte(nanoseconds), 0o666); err != nil {
		p.T.Fatal(err)
	}
}

// suiteNeeds puts a program in the project's PATH, or skips the test.
func suiteNeeds(p *tqtest.Project, program string, args ...string) {
	path, err := exec.LookPath(program)
	if err == nil {
		err = exec.Command(path, args...).Run()
	}
	if err != nil {
		p.T.Skipf("%s %s: %v", program, strings.Join(args, " "), err)
	}
	p.Env["PATH"] = filepath.Dir(path) + ":" + p.Env["PATH"]
}

func suiteSays(t testing.TB, text any, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(fmt.Sprint(text), want) {
			t.Fatalf("no %q in:\n%v", want, text)
		}
	}
}

// suiteRun does tq run, and returns its record and its text.
func suiteRun(p *tqtest.Project, code int, args ...string) (*journal.Run, string) {
	p.T.Helper()
	out := p.TQ(code, append([]string{"run", "--json"}, args...)...)
	var run journal.Run
	if err := json.Unmarshal([]byte(out.Stdout), &run); err != nil {
		p.T.Fatalf("%v in %s", err, out)
	}
	return &run, out.Stderr
}

func suiteRan(run *journal.Run) (names []string) {
	for _, step := range run.Steps {
		if step.Status != journal.Cached {
			names = append(names, step.Name)
		}
	}
	return names
}

// suiteNodeProject has n files for node's runner. Its shared command loads them into one process.
func suiteNodeProject(t testing.TB, n int, arguments string) *tqtest.Project {
	p := suiteProject(t, `suite("unit", files = ["test/*.js"], test_report = "tap", `+arguments+`,
    cmd = "node --test --test-reporter=tap", shared_cmd = "node --test-reporter=tap together.js")`,
		map[string]string{"together.js": `for (const file of process.argv.slice(2)) require("./" + file);`})
	suiteNeeds(p, "node", "--test-reporter=tap", "-e", `require("node:test")`)
	for i := range n {
		suiteNodeFile(p, i, "")
	}
	return p
}

func suiteNodeFile(p *tqtest.Project, i int, body string) string {
	name := fmt.Sprintf("test/%03d.js", i)
	p.Write(name, `require("node:test")("works", () => { `+body+" });\n")
	return name
}
