//go:build interop

package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/internal/remotetest"
)

func TestInteropRemoteExec(t *testing.T) {
	t.Parallel()
	address, _ := remotetest.StartJustbuild(t)
	checkEngine(t, address)
}

// Packages in a binary tree, each hashing its files and its parent's output.
func TestInteropRemoteExecMonorepo(t *testing.T) {
	t.Parallel()
	const packages = 15
	address, stop := remotetest.StartJustbuild(t)
	files := map[string]string{".gitignore": "out\n"}
	var names []string
	for i := range packages {
		name, parent, needs := fmt.Sprint("p", i), "", "[]"
		if i > 0 {
			parent, needs = fmt.Sprintf("../p%d/out/sum.txt", (i-1)/2), fmt.Sprintf(`["p%d"]`, (i-1)/2)
		}
		names = append(names, name)
		files["WORKSPACE"] += fmt.Sprintf("step(%q, dir = %[1]q, cmd = 'mkdir -p out; cat src/* %s | sha256sum >out/sum.txt', outputs = ['out'], needs = %s)\n", name, parent, needs)
		for j := range 20 {
			files[fmt.Sprint(name, "/src/", j)] = strings.Repeat(fmt.Sprintf("%3d %3d\n", i, j), 256)
		}
	}
	passes := strings.Join(names, "=PASS ") + "=PASS"
	p := projectWithWorkers(t, address, files)
	here := p.Clone()
	runOnWorkers(p, passes, strings.Join(names, " "))
	stop()
	report, _ := runOnWorkers(here, passes, "", "--no-cache")
	tqtest.Contains(t, report, "the steps run here")
	if got, want := describeFiles(p, "p*/out"), describeFiles(here, "p*/out"); got != want {
		t.Errorf("workers made:\n%s\nand this machine:\n%s", got, want)
	}
}
