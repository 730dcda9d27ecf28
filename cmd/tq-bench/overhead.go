package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A workload is a small project that a real tool builds or tests.
type workload struct {
	name, program string
	files         map[string]string
	cmd           string
	outputs       string
	cold          bool   // with an empty GOCACHE each time
	clean         string // before each bare run
}

func workloads() []workload {
	golang := map[string]string{
		"go.mod":  "module example.com/bench\n\ngo 1.22\n",
		"main.go": "package main\n\nimport (\n\t\"encoding/json\"\n\t\"net/http\"\n\t\"os\"\n)\n\nfunc main() { json.NewEncoder(os.Stdout).Encode(http.StatusText(200)) }\n",
	}
	node, c := map[string]string{"package.json": "{}"}, map[string]string{
		"Makefile": "app: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^\nCFLAGS = -O2\n",
		"main.c":   "int main(void) { return 0; }\n",
	}
	for i := range 10 {
		golang[fmt.Sprintf("p%d/p_test.go", i)] = "package p\n\nimport (\n\t\"strings\"\n\t\"testing\"\n)\n\n" +
			"func TestUpper(t *testing.T) {\n\tif strings.ToUpper(\"a\") != \"A\" {\n\t\tt.Fail()\n\t}\n}\n"
	}
	for i := range 40 {
		node[fmt.Sprintf("lib/m%d.js", i)] = fmt.Sprintf("exports.add = n => n + %d\n", i)
		node[fmt.Sprintf("test/m%d.test.js", i)] = fmt.Sprintf(
			"require('node:test')('add', () => require('node:assert').equal(require('../lib/m%d.js').add(0), %[1]d))\n", i)
		c[fmt.Sprintf("m%d.c", i)] = fmt.Sprintf("#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"+
			"int f%d(char *s) { int n = 0; for (size_t i = 0; i < strlen(s); i++) n += printf(\"%%d\", atoi(s + i)); return n; }\n", i)
	}
	return []workload{
		{name: "cold go build", program: "go", files: golang, cmd: "go build -buildvcs=false -o app .", outputs: `"app"`, cold: true, clean: "rm -f app"},
		{name: "warm go test", program: "go", files: golang, cmd: "go test -count=1 ./..."},
		{name: "node --test", program: "node", files: node, cmd: "node --test test/*.js"},
		{name: "make with gcc", program: "gcc", files: c, cmd: "make -s -j2", outputs: `"app", "*.o"`, clean: "rm -f app *.o"},
	}
}

// overhead times a whole tq run of one step, isolated and observed, against its bare command.
func (b *bench) overhead() error {
	fmt.Println("\nreal work        bare      tq run")
	for _, w := range workloads() {
		if _, err := exec.LookPath(w.program); err != nil {
			fmt.Printf("%-16s skipped: no %s\n", w.name, w.program)
			continue
		}
		bare, sandboxed, err := b.compare(w)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		fmt.Printf("%-16s %6.2f s  %6.2f s (%.2f)\n", w.name, bare.median(), sandboxed.median(), sandboxed.median()/bare.median())
	}
	return nil
}

func (b *bench) compare(w workload) (bare, sandboxed samples, err error) {
	dir := filepath.Join(b.dir, strings.NewReplacer(" ", "", "-", "").Replace(w.name))
	w.files["WORKSPACE"] = fmt.Sprintf(`step("work", cmd = %q, outputs = [%s])`, w.cmd, w.outputs)
	if err := writeFiles(dir, w.files); err != nil {
		return nil, nil, err
	}
	flag, first, rounds := "--rerun", -1, b.rounds // the first round of a warm case warms it
	if w.cold {
		flag, first, rounds = "--no-cache", 0, (b.rounds+1)/2
	}
	for round := first; round < rounds; round++ {
		if err := shell(dir, w.clean); err != nil {
			return nil, nil, err
		}
		// With as few variables as a step has, since some of the user's can slow a tool down.
		s, err := measure(dir, nil, "env", "-i", "PATH="+os.Getenv("PATH"), "HOME="+os.Getenv("HOME"), "LANG=C.UTF-8", "GOCACHE="+dir+".gocache", "sh", "-ec", w.cmd)
		if err == nil && w.cold {
			err = os.RemoveAll(dir + ".gocache")
		}
		if err == nil {
			err = shell(dir, w.clean)
		}
		if err != nil {
			return nil, nil, err
		}
		t, err := b.runTQ(dir, dir+".store", 1, flag)
		if err == nil && (!strings.Contains(t.output, "isolated and observed") || strings.Contains(t.output, "note:")) {
			err = fmt.Errorf("the step was not isolated, observed and stored:\n%s", t.output)
		}
		if err != nil {
			return nil, nil, err
		}
		if round >= 0 {
			bare, sandboxed = append(bare, s), append(sandboxed, t)
		}
	}
	return bare, sandboxed, nil
}
