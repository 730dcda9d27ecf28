package windowstest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const copying = `
step("a", cmd = "tool copy in.txt out/a.txt", outputs = ["out"])
step("b", cmd = ["tool", "copy", "out/a.txt", "b.txt"], needs = ["a"], outputs = ["b.txt"])
`

func TestACachedRun(t *testing.T) {
	p := newProject(t, copying, "in.txt", "one")
	p.tq(0, "run", "2 PASS", "in place and unobserved")
	p.tq(0, "run", "2 CACHED")
	p.remove("out")
	p.remove("b.txt")
	p.tq(0, "run", "2 CACHED")
	p.holds("b.txt", "one")

	p.write("in.txt", "two") // of the same size
	p.tq(0, "why a", "in.txt")
	p.tq(0, "run", "2 PASS")
	p.holds("b.txt", "two")
	p.write("in.txt", "one")
	p.tq(0, "run", "2 CACHED")
	p.holds("b.txt", "one")

	p.tq(0, "report", "2 CACHED")
	p.await(".tq/last/steps.tsv", "CACHED")
	p.tq(0, "cas show a", "out/a.txt")
	p.tq(0, "cas get a ../got")
	p.holds("../got/out/a.txt", "one")
	p.tq(0, "cas verify")
	p.tq(0, "cas gc --size 0")
	p.tq(0, "run", "2 PASS")
	p.tq(0, "doctor", "windows has no")
}

func TestAFailureKeepsTheOldOutputs(t *testing.T) {
	p := newProject(t, copying, "in.txt", "one")
	p.tq(0, "run")
	p.remove("in.txt")
	p.tq(1, "run", "FAIL a", "in.txt")
	p.holds("out/a.txt", "one")
}

func TestANewProgramInPathRerunsAStep(t *testing.T) {
	p := newProject(t, `step("a", cmd = "greet")`, "../bin/greet.cmd", "@echo one\r\n")
	p.env[0] += ";" + p.path("../bin")
	p.tq(0, "run -v", "one")
	p.tq(0, "run", "1 CACHED")
	p.write("../bin/greet.cmd", "@echo two\r\n")
	p.tq(0, "run -v", "two", "1 PASS")

	// Of two files that answer to one name, the first in PATH runs.
	p.write("../other/greet.bat", "@echo three\r\n")
	p.env[0] += ";" + p.path("../other")
	p.tq(0, "run -v", "two")
	p.env[0] = strings.Replace(p.env[0], "=", "="+p.path("../other")+";", 1)
	p.tq(0, "run -v", "three", "1 PASS")
}

func TestWhatAStepAsksGitIsInItsKey(t *testing.T) {
	p := newProject(t, `step("a", cmd = "tool run git rev-parse HEAD")`, ".git/commit", "first")
	p.tq(0, "run -v", "first")
	p.tq(0, "run", "1 CACHED")
	p.write(".git/commit", "second")
	p.tq(0, "run -v", "second", "1 PASS")
}

func TestAStepWithADevicesNameHasALog(t *testing.T) {
	p := newProject(t, `step("nul", cmd = "echo printed; exit 1")`)
	p.tq(1, "run", "_nul.log")
	p.tq(0, "log nul", "printed")
}

func TestALongPath(t *testing.T) {
	deep := "out/" + strings.Repeat("a-folder-with-a-long-name/", 12) + "file"
	p := newProject(t, fmt.Sprintf(`step("a", cmd = ["tool", "write", %q, "deep"], outputs = ["out"])`, deep))
	p.tq(0, "run", "1 PASS")
	p.remove("out")
	p.tq(0, "run", "1 CACHED")
	p.holds(deep, "deep")
}

func TestAnOutputThatAnotherProgramHoldsOpen(t *testing.T) {
	p := newProject(t, copying, "in.txt", "one")
	p.tq(0, "run")
	held, err := os.Open(p.path("out/a.txt"))
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	p.write("in.txt", "two")
	p.tq(1, "run", "out/a.txt", "another program has")
	p.holds("out/a.txt", "one")
	held.Close()
	p.tq(0, "run")
	p.holds("b.txt", "two")
}

func TestRemotes(t *testing.T) {
	for name, address := range map[string]func(*project) string{
		"a folder": func(p *project) string {
			p.write("../remote/.keep", "")
			return "file:///" + filepath.ToSlash(p.path("../remote"))
		},
		"tq serve": func(p *project) string {
			p.start(p.command("serve", "--json", "--dir", "../served", "--listen", "127.0.0.1:0"))
			var listening struct{ Remote string }
			printed := p.await("../printed", "}")
			if err := json.NewDecoder(strings.NewReader(printed[strings.Index(printed, "{"):])).Decode(&listening); err != nil {
				p.Fatal(err)
			}
			return listening.Remote
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, copying, "in.txt", "one")
			env := append(p.env, "TQ_REMOTE="+address(p))
			p.env = append(env, "TQ_CI=master")
			p.tq(0, "run", "2 PASS")
			p.remove("b.txt")
			p.remove(".tq")
			p.env = append(env, "TQ_CACHE_DIR="+p.path("../empty"))
			p.tq(0, "run", "2 from CI")
			p.holds("b.txt", "one")
		})
	}
}

func TestWatch(t *testing.T) {
	p := newProject(t, copying, "in.txt", "one")
	p.start(p.command("run", "--watch"))
	p.await("../printed", "2 PASS")
	p.write("in.txt", "two")
	p.await("b.txt", "two")
}

func TestExecAndInit(t *testing.T) {
	p := newProject(t, "", "in.txt", "one", "Makefile", "all:\r\n\techo\r\n")
	p.remove("WORKSPACE")
	p.tq(0, "exec -v -- tool args x", `["x"]`, "PASS")
	p.tq(0, "exec -v -- tool args x", `["x"]`, "CACHED")
	p.tq(0, "init")
	p.tq(0, "list", "build")
}
