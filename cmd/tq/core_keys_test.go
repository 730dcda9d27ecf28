package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tq/tq/executor"
)

const coreCopy = `step("s", cmd = "cp in.txt out.txt", outputs = ["out.txt"])`

var coreAllWays = []coreWay{coreIsolated, coreInPlace, coreUnobserved, coreBare}

// why returns the cause that tq why gives, and each difference, sorted.
func (p *coreProject) why(step string) string {
	p.T.Helper()
	var forecasts []executor.Forecast
	coreOK(p.T, json.Unmarshal([]byte(p.TQ(0, "why", "--json", step).Stdout), &forecasts))
	var all []string
	for _, d := range forecasts[0].Differences {
		all = append(all, d.What+" "+d.Name+" "+d.Change)
	}
	slices.Sort(all)
	if cause := forecasts[0].Cause; cause != "" {
		all = slices.Insert(all, 0, cause)
	}
	return strings.Join(all, "; ")
}

func (p *coreProject) because(step, want string) {
	p.T.Helper()
	if got := p.why(step); got != want {
		p.T.Fatalf("tq why %s: got %q, want %q", step, got, want)
	}
}

// compile builds a C program outside the checkout, or skips the test.
func (p *coreProject) compile(source, flag string) string {
	program := filepath.Join(p.outside(), "program")
	cc := exec.Command("cc", flag, "-o", program, "-xc", "-")
	cc.Stdin = strings.NewReader(source)
	if out, err := cc.CombinedOutput(); err != nil {
		p.T.Skipf("cc %s does not work here: %v %s", flag, err, out)
	}
	return program
}

func TestCoreEditDuringAStep(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, fmt.Sprintf(`step("s", cmd = %q, outputs = ["out.txt"], %s)`, corePause+"; cp in.txt out.txt; "+corePause, coreGated), "in.txt", "A")
		toB, toA, nothing := func() { p.Write("in.txt", "B") }, func() { p.Write("in.txt", "A") }, func() {}
		p.says(p.disturbed("s", toB, toA), "not stored", "in.txt changed while the step ran")
		p.holds("out.txt", "B")
		p.because("s", "its last pass was not stored: in.txt changed while the step ran")
		p.disturbed("s", toB, nothing)
		toA()
		p.Run("s=PASS")
		p.holds("out.txt", "A")
		p.Run("s=CACHED")
	}, coreAllWays...)
}

func TestCoreFolderChangedDuringAStep(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, fmt.Sprintf(`step("s", cmd = %q, outputs = ["out.txt"], %s)`, corePause+"; cat src/* >out.txt; "+corePause, coreGated),
			"src/a", "A", "../other/a", "B")
		for _, change := range [][2]string{{"printf B >src/b", "rm src/b"}, {"mv src ../away; mv ../other src", "mv src ../other; mv ../away src"}} {
			p.sh(`rm -rf "$TQ_CACHE_DIR"; touch src/a ../other/a`) // most often they now share a ctime
			p.disturbed("s", func() { p.sh(change[0]) }, func() { p.sh(change[1]) })
			p.Run("s=PASS")
			p.holds("out.txt", "A")
		}
	}, coreIsolated, coreInPlace, coreUnobserved)
}

func TestCoreLookingRecordsNothing(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, coreCopy, "in.txt", "A")
		p.Run("s=PASS")
		p.Write("in.txt", "B")
		for _, command := range []string{"run --dry-run", "why s", "list", "list --graph", "log s", "report", "cas show s", "cas ls", "cas stats", "cas verify"} {
			p.TQ(0, strings.Fields(command)...)
		}
		p.holds("out.txt", "A")
		p.Run("s=PASS")
		p.holds("out.txt", "B")
	})
}

func TestCoreVariables(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, `step("s", cmd = "env >out; ls -A $HOME >home", outputs = ["out", "home"], env = {"SET": "1"}, pass_env = ["APP_*"], unkeyed_env = ["LOOSE"])`)
		p.Env["OTHER"], p.Env["LOOSE"] = "private", "1"
		p.Write("../home/.profile", "")
		p.Run("s=PASS")
		p.holds("home", "")
		if env := p.Read("out"); strings.Contains(env, "OTHER") || !strings.Contains(env, "LOOSE=1") || !strings.Contains(env, "TZ=UTC") {
			t.Fatalf("the step's environment is\n%s", env)
		}
		p.Env["TERM"], p.Env["NEW"], p.Env["LOOSE"], p.Env["PATH"] = "vt100", "1", "2", p.outside()+":"+p.Env["PATH"]
		p.Run("s=CACHED")
		for _, value := range []string{"", "1"} {
			p.Env["APP_X"] = value
			p.Run("s=PASS")
		}
		delete(p.Env, "APP_X")
		p.Run("s=CACHED")
	}, coreAllWays...)
}

func TestCoreContentCountsAndTimeDoesNot(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, coreCopy, "in.txt", "A")
		p.Run("s=PASS")
		p.sh("touch -t 200101010000 in.txt WORKSPACE")
		p.Run("s=CACHED")
		p.sh("printf B >in.txt; touch -t 200101010000 in.txt")
		p.Run("s=PASS")
		p.holds("out.txt", "B")
		p.sh("chmod +x in.txt")
		p.because("s", "file in.txt mode")
	}, coreAllWays...)
}

func TestCoreExclusions(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, `step("s", cmd = ":", inputs = ["pkg", "!pkg/docs", "!**/*.md", "!pkg/a/skip"])`,
			"pkg/docs/x", "", "pkg/a/x.md", "", "pkg/a/skip", "", "pkg/a/kept", "", "pkg/kept", "")
		p.Run("s=PASS")
		for _, path := range []string{"pkg/docs/x", "pkg/a/x.md", "pkg/a/skip"} {
			p.Write(path, "edited")
			p.Run("s=CACHED")
		}
		for _, change := range []string{"echo >pkg/a/kept", ": >pkg/new", "rm pkg/kept"} {
			p.sh(change)
			p.Run("s=PASS")
		}
	}, coreIsolated, coreInPlace, coreUnobserved)
}

func TestCoreProgramInPath(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, `step("s", cmd = "greet >out", outputs = ["out"])`)
		first, second, path := p.outside(), p.outside(), p.Env["PATH"]
		install := func(dir, word string) {
			coreOK(t, os.WriteFile(dir+"/greet", []byte("#!/bin/sh\nprintf "+word), 0o644))
			coreOK(t, os.Chmod(dir+"/greet", 0o755))
		}
		install(second, "one")
		p.Env["PATH"] = first + ":" + second + ":" + path
		p.Run("s=PASS")
		install(second, "two")
		p.because("s", "program greet edited")
		p.Run("s=PASS")
		p.holds("out", "two")
		install(first, "two") // the same program from another folder
		p.Run("s=CACHED")
		install(first, "six")
		p.Run("s=PASS")
		p.holds("out", "six")
	})
}

func TestCoreStaticGrandchild(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, "", "data.txt", "A")
		program := p.compile("#include <stdio.h>\nint main(void) { putchar(fgetc(fopen(\"data.txt\", \"r\"))); return 0; }", "-static")
		p.Write("WORKSPACE", fmt.Sprintf(`step("s", cmd = "sh -c '%s; :' >out; :", outputs = ["out"])`, program))
		p.Run("s=PASS")
		p.Run("s=CACHED")
		p.Write("data.txt", "B")
		p.Run("s=PASS")
		p.holds("out", "B")
	})
}

func TestCoreWhyLineEndings(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, coreCopy, "in.txt", "a\nb\n", ".gitignore", "out.txt\n")
		p.because("s", "never run")
		p.Run("s=PASS")
		clone := p.clone()
		clone.Write("in.txt", "a\r\nb\r\n")
		clone.because("s", "file in.txt line endings only")
		clone.says(clone.Run("s=PASS"), "in.txt: line endings only")
	}, coreIsolated, coreInPlace, coreUnobserved)
}

func TestCoreWhyNamesExactlyWhatChanged(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, `step("s", cmd = "cat src/*", inputs = ["src/*.txt"], pass_env = ["V"])`)
		for i := range 200 {
			p.Write(fmt.Sprintf("src/%d.txt", i), fmt.Sprint(i))
		}
		p.Env["V"] = "1"
		p.Run("s=PASS")
		p.sh("echo >src/7.txt; echo >src/new.txt; rm src/9.txt")
		p.Env["V"] = "2"
		p.because("s", "file src/7.txt edited; file src/9.txt removed; file src/new.txt added; variable V changed")
	}, coreIsolated, coreInPlace, coreUnobserved)
}

func TestCoreHostFiles(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, "", "loose", "1", "ignored/loose", "1", ".gitignore", "ignored\n", "../above.cfg", "1")
		host := p.outside()
		p.sh("cd " + host + "; mkdir shared listed; echo 1 >keyed; echo 1 >loose; echo 1 >shared/f")
		p.Write("WORKSPACE", strings.ReplaceAll(`
step("host", cmd = "cat HOST/keyed; test -e HOST/absent || :; ls HOST/listed")
step("above", cmd = "cat ../above.cfg; test -e ../absent.cfg || :; ls ..")
step("loose", cmd = "cat loose ignored/loose HOST/loose HOST/shared/f /dev/null /proc/self/stat; echo >HOST/shared/made; echo >$TMPDIR/t; cat $TMPDIR/t",
     unkeyed_inputs = ["loose", "ignored", "HOST/loose"], writable = ["HOST/shared"])`, "HOST", host))
		p.Run("host=PASS above=PASS loose=PASS")
		p.sh("for f in loose ignored/loose ../sibling " + host + "/loose " + host + "/shared/f; do echo 2 >$f; done; rm " + host + "/shared/made")
		p.Run("host=CACHED above=CACHED loose=CACHED")
		for _, paths := range []string{"HOST/keyed ../above.cfg", "HOST/absent ../absent.cfg"} {
			p.sh("for f in " + strings.ReplaceAll(paths, "HOST", host) + "; do echo 2 >$f; done")
			p.Run("host=PASS above=PASS loose=CACHED")
		}
		p.sh(": >" + host + "/listed/new")
		p.Run("host=PASS above=CACHED loose=CACHED")
	})
}

func TestCoreToolIsKnownByItsVersion(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, `
tool("kit", version = ["kit", "version"], locations = {"KIT": ""}, folders = ["$KIT"], packages = ["site"])
step("s", cmd = "kit run")
step("other", cmd = ":")`)
		path := p.Env["PATH"]
		install := func(version, library, pkg string) string {
			home := p.outside()
			p.Env["KIT"], p.Env["PATH"] = home, home+"/bin:"+path
			p.sh(fmt.Sprintf(`cd "$KIT"; mkdir bin site; echo %s >lib; echo %s >site/pkg
				printf '#!/bin/sh\n[ $1 = run ] || { echo %s; exit; }\ncat $KIT/lib $KIT/site/pkg # %[1]s\n' >bin/kit; chmod +x bin/kit`, library, pkg, version))
			return home
		}
		home := install("1.0", "a", "p")
		p.Run("s=PASS other=PASS")
		p.sh("echo patched >" + home + "/lib")
		p.because("s", home+"/lib changed on this machine")
		p.Run("s=PASS other=CACHED")
		install("1.0", "b", "p")
		p.Run("s=CACHED other=CACHED")
		install("1.0", "b", "q")
		p.Run("s=PASS other=CACHED")
		install("2.0", "b", "q")
		p.because("s", "tool kit changed")
		p.Run("s=PASS other=CACHED")
	})
}

func TestCoreStepSeesAFreshClone(t *testing.T) {
	t.Parallel()
	const look = `cmd = "ls -A | tr '\\n' ' ' >$TMPDIR/l; cat .env >>$TMPDIR/l || :; cp $TMPDIR/l $TQ_STEP.out"`
	p := coreIsolated.project(t, `
step("plain", `+look+`, outputs = ["plain.out"])
step("visible", `+look+`, outputs = ["visible.out"], visible = [".env"], needs = ["plain"])`,
		".gitignore", "*.out\n.env\n*.log\n", ".env", "1", "tracked.log", "", "litter.log", "", "litter.swp", "", "../home/.config/git/ignore", "*.swp\n")
	p.sh("git init -q -b master; git add -f tracked.log; mkdir empty")
	p.Run("plain=PASS visible=PASS")
	p.holds("plain.out", ".gitignore WORKSPACE tracked.log ")
	p.holds("visible.out", ".env .gitignore WORKSPACE plain.out tracked.log 1")
	p.sh("printf 2 >.env; rm litter.log; : >more.log")
	p.Run("plain=CACHED visible=PASS")
	p.clone().Run("plain=CACHED", "plain")
	p.sh("git rm -q --cached tracked.log")
	p.Run("plain=PASS", "plain")
}

func TestCoreUnchangedOutputStopsReruns(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, `
step("a", cmd = "head -c 1 in >a1; head -c 2 in >a2", outputs = ["a1", "a2"])
step("b", cmd = "cp a1 b", needs = ["a"], outputs = ["b"])
step("direct", cmd = "cat b", needs = ["b"])
step("indirect", cmd = "cat a2", needs = ["b"])`, "in", "xyz")
		p.Run("a=PASS b=PASS direct=PASS indirect=PASS")
		p.Write("in", "xy!")
		p.Run("a=PASS b=CACHED direct=CACHED indirect=CACHED")
		p.Write("in", "x!!")
		p.Run("a=PASS b=PASS direct=CACHED indirect=PASS")
	})
}

func TestCoreCheckoutPathAndPlatform(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, `
step("bound", cmd = "pwd >bound", outputs = ["bound"])
step("free", cmd = "pwd >free", outputs = ["free"], relocatable = True, portable = True)`, ".gitignore", "bound\nfree\n")
		p.Run("bound=PASS free=PASS")
		clone := p.clone()
		clone.Run("bound=PASS free=CACHED")
		clone.holds("bound", clone.Dir+"\n")
		p.Run("bound=CACHED free=CACHED")
		for step, want := range map[string]bool{"bound": true, "free": false} {
			if out := p.TQ(0, "cas", "show", step); strings.Contains(out.Stdout, "linux") != want {
				t.Errorf("%s names the system: want %v, got %s", step, want, out)
			}
		}
		p.Write("WORKSPACE", `workspace(platform = {"image": "2"})`+p.Read("WORKSPACE"))
		p.Run("bound=PASS free=PASS")
	})
}

func TestCoreUnobservedResultServesNoObservedStep(t *testing.T) {
	t.Parallel()
	p := coreUnobserved.project(t, coreCopy, "in.txt", "A", "README", "")
	coreIsolated.require(t)
	p.Run("s=PASS")
	p.Env["TQ_OBSERVE"] = "1"
	p.because("s", "its result was made unobserved")
	p.Run("s=PASS")
	p.Write("README", "edited")
	p.Env["TQ_OBSERVE"] = "0"
	p.Run("s=CACHED")
}
