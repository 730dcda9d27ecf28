package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/internal/testenv"
)

const reuseMakefile = `CFLAGS := $(shell cat flags)
app: a.o b.o c.o
	$(CC) -o $@ $^
%.o: src/%.c
	$(CC) $(CFLAGS) -MD -Ifirst -Isecond @options -c $< -o $@
`

// TestToolchainReuseHistories edits sources, headers, flags and the compiler at random. After each
// edit, a build that replays calls must give the verdict, the log and the bytes of one that does not.
func TestToolchainReuseHistories(t *testing.T) {
	testenv.Toolchain(t)
	if runtime.GOARCH != "amd64" {
		t.Skip("calls are replayed only on amd64")
	}
	for seed := range uint64(tqtest.Size(2, 20)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			playReuseHistory(t, rand.New(rand.NewPCG(seed, 0)), []tqtest.Way{tqtest.Isolated, tqtest.InPlace}[seed%2])
		})
	}
}

func playReuseHistory(t *testing.T, dice *rand.Rand, way tqtest.Way) {
	pick := func(texts ...string) string { return texts[dice.IntN(len(texts))] }
	source := func(name string) string {
		return pick("", "#include <v.h>\n", "#include <v.h>\n#include <stdio.h>\n", "#if __has_include(<w.h>)\n#include <w.h>\n#endif\n") +
			"#ifndef V\n#define V 0\n#endif\n" +
			fmt.Sprintf("int %s(void) { %s return V + %d; }\n", name, pick("", "", "int unused;", "(void)__FILE__;"), dice.IntN(2))
	}
	p := tqtest.New(t, map[string]string{
		"WORKSPACE": `step("s", cmd = "make -j2 -O -k -s CC=./cc 2>&1 | sort; test -e app", outputs = ["app", "*.o", "*.d"])`,
		"Makefile":  reuseMakefile, ".gitignore": "app\n*.o\n*.d\n", "flags": "", "options": "", "second/v.h": "#define V 1\n",
		"src/a.c": source("main"), "src/b.c": source("b"), "src/c.c": source("c"),
	}).Use(way)
	p.Env["PATH"] = os.Getenv("PATH")
	compiler := func() {
		p.Write("cc", "#!/bin/sh\nexec gcc "+pick("", "-fno-ident", "-DV=7")+` "$@"`)
		tqtest.Check(t, os.Chmod(p.Path("cc"), 0o755))
	}
	compiler()
	edits := []func(){
		compiler,
		func() { p.Write("src/a.c", source("main")) },
		func() { p.Write("src/b.c", source("b")) },
		func() { p.Write("src/c.c", pick(source("c"), source("c"), source("b"), "syntax error")) },
		func() {
			p.Write(pick("first", "second")+pick("/v.h", "/w.h"), fmt.Sprintf("#undef V\n#define V %d\n", dice.IntN(3)))
		},
		func() { _ = os.Remove(p.Path(pick("first/v.h", "first/w.h", "second/w.h"))) },
		func() { p.Write(pick("flags", "options"), pick("", "-O2", "-g", "-Wall", "-Wall -Werror")) },
	}
	build := func(reuse string) (state string, reused int) {
		p.Env["TQ_REUSE"] = reuse
		step := p.Try("run", "--rerun", "--json").Record(t).Steps[0]
		if step.Reuse != nil {
			reused = step.Reuse.Reused
		}
		// A linker's message names its temporary files.
		log := regexp.MustCompile(`/cc\w{6}\.`).ReplaceAllString(p.Read(".tq/last/logs/s.log"), "")
		return fmt.Sprintln(step.Status, log, p.Must("sh", "-c", "cksum app *.o *.d 2>&1; :")), reused
	}
	total := 0
	for range 15 {
		edits[dice.IntN(len(edits))]()
		got, reused := build("1")
		if want, _ := build("0"); got != want {
			t.Fatalf("with reuse:\n%s\nwithout:\n%s", got, want)
		}
		total += reused
	}
	if total == 0 {
		t.Error("no call was reused")
	}
}
