package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tq/tq/internal/access"
)

func init() {
	roles["exec from a thread"] = func([]string) error {
		failed := make(chan error)
		go func() {
			runtime.LockOSThread()
			read("before")
			failed <- syscall.Exec("/bin/cat", []string{"cat", "after"}, nil)
		}()
		return <-failed
	}
	if os.Getenv(roleVariable) == "exec from a thread" {
		runtime.LockOSThread() // keeps the role off the process's first thread
	}
}

func realPath(path string) string { return must(filepath.EvalSymlinks(path)) }

func TestWhoUsedEachPath(t *testing.T) {
	observedBothWays(t, func(b *bench) {
		b.write("both=x", "forked=x", "sub/inner=x", "bin/git -> ../script", "script=#!/bin/sh\ncat inner", "broken=#!/missing\n")
		long := strings.Repeat("x", 10_000)
		spec := b.shell(`test -e both; (: <forked); ./broken || cat both; cd sub; env -i A=1 B= ../bin/git "" "a b" ` + long)
		spec.Inspect = []string{"git"}
		o := b.pass(spec)
		sh, cat := realPath("/bin/sh"), realPath("/bin/cat")
		b.equal("calls", o.Calls, []access.Call{
			{Parent: -1, Program: sh},
			{Parent: 0, Program: cat},
			{Parent: 0, Program: realPath("/usr/bin/env")},
			{Parent: 2, Program: b.root + "/script", Interpreter: sh, Args: []string{"../bin/git", "", "a b", long}, Env: []string{"A=1", "B="}, Dir: b.root + "/sub"},
			{Parent: 3, Program: cat},
		})
		for path, want := range map[string][]access.Use{
			"both":      {{Call: 0, Ops: access.Stat}, {Call: 1, Ops: access.Read}},
			"forked":    {{Call: 0, Ops: access.Read}},
			"script":    {{Call: 2, Ops: access.Exec}, {Call: 3, Ops: access.Read}},
			"sub/inner": {{Call: 4, Ops: access.Read}},
		} {
			b.equal(path, o.access(path).Uses, want)
		}
		b.equal("the first program", o.access(sh).Uses[0], access.Use{Call: -1, Ops: access.Stat | access.Exec})
		for _, a := range o.Accesses {
			var union access.Op
			for _, use := range a.Uses {
				union |= use.Ops
			}
			b.equal(a.Path, union, a.Ops)
		}
	})
}

func TestExecFromAThread(t *testing.T) {
	observedBothWays(t, func(b *bench) {
		b.write("before", "after")
		o := b.pass(b.role("exec from a thread"))
		b.equal("calls", o.Calls, []access.Call{{Parent: -1, Program: realPath(self())}, {Parent: 0, Program: realPath("/bin/cat")}})
		b.equal("before", o.access("before").Uses, []access.Use{{Call: 0, Ops: access.Read}})
		b.equal("after", o.access("after").Uses, []access.Use{{Call: 1, Ops: access.Read}})
	})
}

func TestConcurrentProcessesKeepTheirOwnUses(t *testing.T) {
	observedBothWays(t, func(b *bench) {
		const count = 40
		for i := range count {
			b.write(fmt.Sprint("f", i))
		}
		spec := b.shell(`for f in f*; do sh -c '(cat $0 <$0); :' $f & done; wait`)
		spec.Inspect = []string{"sh", "cat"}
		o := b.pass(spec)
		for i := range count {
			name := fmt.Sprint("f", i)
			cat := slices.IndexFunc(o.Calls, func(c access.Call) bool { return slices.Equal(c.Args, []string{"cat", name}) })
			shell := o.Calls[cat].Parent
			b.equal("the shell's argument", o.Calls[shell].Args[3], name)
			b.equal(name, o.access(name).Uses, []access.Use{{Call: shell, Ops: access.Read}, {Call: cat, Ops: access.Read}})
		}
	})
}
