package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/remotetest"
)

func projectWithWorkers(t *testing.T, address string, files map[string]string) *tqtest.Project {
	t.Helper()
	p := tqtest.New(t, files)
	p.Env["TQ_REMOTE_EXEC"] = address
	return p
}

// runOnWorkers is Project.Run, and demands that exactly the steps in remote ran on workers.
func runOnWorkers(p *tqtest.Project, want, remote string, args ...string) (report string, steps map[string]*journal.Step) {
	p.T.Helper()
	out := p.Run(want, append(args, "--json")...)
	steps = map[string]*journal.Step{}
	for _, step := range out.Record(p.T).Steps {
		steps[step.Name] = step
		if step.Remote != slices.Contains(strings.Fields(remote), step.Name) {
			p.T.Fatalf("want only %q on workers, but %s has remote = %t\n%s", remote, step.Name, step.Remote, out.Stderr)
		}
	}
	return out.Stderr, steps
}

// describeFiles gives the kind, mode, target and content of all below paths.
func describeFiles(p *tqtest.Project, paths string) string {
	return p.Must("sh", "-ec", "find "+paths+` -printf '%p %y %m %l\n' -type f -exec cksum {} \; | sort`)
}

// checkEngine is what must hold on any engine.
func checkEngine(t *testing.T, address string) {
	for name, test := range map[string]func(*testing.T, string){
		"outputs": checkWorkerOutputs, "view": checkWorkerView, "verdicts": checkWorkerVerdicts, "keys": checkWorkerKeys,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, address)
		})
	}
}

func TestRemoteExec(t *testing.T) {
	t.Parallel()
	checkEngine(t, remotetest.StartEngine(t).Address)
}

func checkWorkerOutputs(t *testing.T, address string) {
	p := projectWithWorkers(t, address, map[string]string{
		".gitignore": "out\n*.o\ntop.txt\n", "it's a/x.c": "x", "it's a/y.c": "y",
		"WORKSPACE": `
step("tree", outputs = ["out/tree", "out/one", "!out/tree/skip"], cmd = """
mkdir -p out/tree/a/empty; cd out; seq 300000 >one; cd tree
echo 'exit 0' >tool; chmod +x tool; ln -s tool link; ln -s nowhere dangling; : >nothing; : >skip""")
step("glob", dir = "it's a", outputs = ["*.o"], cmd = "for f in *.c; do cat $f $f >${f%.c}.o; done")
step("top", outputs = ["top*.txt"], needs = ["tree", "glob"], cmd = "out/tree/link; cat */*.o out/one >top.txt")`,
	})
	const outputs = "out */*.o top.txt"
	here := p.Clone()
	here.Run("tree=PASS glob=PASS top=PASS", "--remote-exec=off")
	want := describeFiles(here, outputs)
	report, _ := runOnWorkers(p, "tree=PASS glob=PASS top=PASS", "tree glob top")
	tqtest.Contains(t, report, "PASS top (on a worker", "3 ran remotely")
	if got := describeFiles(p, outputs); got != want {
		t.Errorf("a worker made:\n%s\nand this machine:\n%s", got, want)
	}
	clone := p.Clone()
	runOnWorkers(clone, "tree=CACHED glob=CACHED top=CACHED", "")
	if got := describeFiles(clone, outputs); got != want {
		t.Errorf("a hit gave:\n%s\nwant:\n%s", got, want)
	}
}

func checkWorkerView(t *testing.T, address string) {
	const list = `cmd = "[ $TQ_STEP = whole ] || cd ..; find . -type f | sort | xargs echo sees"`
	p := projectWithWorkers(t, address, map[string]string{
		".gitignore": "litter\nvendored\n*.out\n", "a": "a", "lib/b": "b", "src/c": "c", "litter": "", "vendored": "",
		"WORKSPACE": `
step("make", cmd = "cat a >a.out", reads = ["a"], outputs = ["a.out"])
step("whole", ` + list + `)
step("declared", ` + list + `, reads = ["."], dir = "src", needs = ["make"], visible = ["//vendored"])
step("env", inputs = ["a"], env = {"SET": "x y"}, pass_env = ["PASSED"], unkeyed_env = ["LOOSE"], caches = ["cache"],
     cmd = 'echo "$SET,$PASSED,$LOOSE,${OTHER-unset},$TQ_STEP,$TZ,$(ls -A "$HOME" "$TMPDIR" cache | grep -vc -e : -e ^$)"; cat; echo err >/dev/stderr; echo out')
step("net", cmd = "true", network = True)
step("mine", cmd = "true", local = True)
step("secret", cmd = "true", secrets = ["TOKEN"])`,
	})
	p.Commit()
	p.Env["PASSED"], p.Env["LOOSE"], p.Env["OTHER"] = "p", "l", "o"
	report, _ := runOnWorkers(p, "make=PASS whole=PASS declared=PASS env=PASS net=PASS mine=PASS secret=PASS", "make whole declared env")
	tqtest.Contains(t, report, "net: ran here, for its network = True", "mine: ran here, for its local = True", "secret: ran here, for its secrets")
	for step, want := range map[string]string{
		"whole": "sees ./.gitignore ./WORKSPACE ./a ./lib/b ./src/c\n", "declared": "sees ./.gitignore ./WORKSPACE ./a ./a.out ./src/c ./vendored\n", "env": "x y,p,l,unset,env,UTC,0\nerr\nout\n",
	} {
		if got := p.Read(".tq/last/logs/" + step + ".log"); got != want {
			t.Errorf("%s printed %q, want %q", step, got, want)
		}
	}
	p.Write("lib/b", "edited")
	p.Write("litter", "edited")
	runOnWorkers(p, "make=CACHED whole=PASS declared=CACHED", "whole", "whole", "declared")
	p.Write("vendored", "edited")
	runOnWorkers(p, "make=CACHED whole=CACHED declared=PASS", "declared", "whole", "declared")
}

func checkWorkerVerdicts(t *testing.T, address string) {
	p := projectWithWorkers(t, address, map[string]string{
		"report.xml": `<testsuite><testcase name="good"/><testcase name="bad"><failure message="2 is not 3"/></testcase></testsuite>`,
		"WORKSPACE": `
step("fail", cmd = "echo why; echo picture >shot.png; echo half >half; exit 124", outputs = ["half"])
step("stuck", cmd = "trap '' TERM; echo began; sleep 600", timeout = "2s")
step("litter", cmd = "sleep 600 &")
step("daemon", cmd = "echo 1..1; echo ok 1; setsid sh -c ': >held; while echo; do sleep 1; done' & until [ -e held ]; do sleep 0.01; done", test_report = "tap")
step("absent", cmd = ["no-such-program"])
step("nothing", cmd = "true", outputs = ["promised"])
step("junit", cmd = "mkdir r; cat report.xml >r/1.xml", test_report = "junit:**/*.xml")
step("tap", cmd = "echo 1..1; echo ok 1", test_report = "tap", min_tests = 1)`,
	})
	report, steps := runOnWorkers(p, "fail=FAIL stuck=STUCK litter=PASS daemon=PASS absent=FAIL nothing=FAIL junit=FAIL tap=PASS", "fail stuck litter daemon absent nothing junit tap")
	tqtest.Contains(t, report, "FAIL fail (exit 124, on a worker)", "  why\n", "  began\n", "exit 127", "made no output promised", "2 is not 3", "local = True keeps it here")
	if tests := steps["junit"].Tests; tests.Passed != 1 || tests.Failed != 1 {
		t.Errorf("only the report that the step wrote counts, got %+v", tests)
	}
	if got := p.Must("ls", steps["fail"].Kept); got != "half\nshot.png\n" {
		t.Errorf("kept of the failed step: %q", got)
	}
	if _, err := os.Lstat(p.Path("half")); err == nil {
		t.Error("a failed step's output reached the checkout")
	}
}

func checkWorkerKeys(t *testing.T, address string) {
	const step = `step("s", cmd = "head -c 16 /dev/urandom | od -x >out", outputs = ["out"], inputs = ["in"])`
	p := projectWithWorkers(t, address, map[string]string{"in": "", "WORKSPACE": `workspace(platform = {"image": "one"})` + "\n" + step})
	made := map[string]bool{}
	reallyRuns := func(remote string, args ...string) {
		t.Helper()
		runOnWorkers(p, "s=PASS", remote, args...)
		if made[p.Read("out")] {
			t.Fatalf("tq run %q took an earlier run's output", args)
		}
		made[p.Read("out")] = true
	}
	reallyRuns("s")
	runOnWorkers(p, "s=CACHED", "")
	reallyRuns("", "--remote-exec=off")
	runOnWorkers(p, "s=CACHED", "")
	reallyRuns("s", "--rerun")
	p.Write("WORKSPACE", `workspace(platform = {"image": "two"})`+"\n"+step)
	tqtest.Contains(t, p.TQ(0, "why", "s").Stdout, "platform image")
	reallyRuns("s")
	p.Env["TQ_CI"] = "master"
	reallyRuns("s")
	reallyRuns("s")
}

func TestRemoteExecRequests(t *testing.T) {
	t.Parallel()
	engine := remotetest.StartEngine(t)
	p := projectWithWorkers(t, engine.Address, map[string]string{"WORKSPACE": `
workspace(platform = {"os": "linux", "container-image": "docker://example"}, instance = "team")
step("s", cmd = "true")
step("deploy", cmd = "true", secrets = ["TOKEN"])`})
	p.Env["TOKEN"] = "made-up-token"
	runOnWorkers(p, "s=PASS deploy=PASS", "s")
	p.Env["TQ_CI"] = "pr/7"
	runOnWorkers(p, "s=PASS deploy=PASS", "s")
	var got []string
	for _, e := range engine.Executions() {
		line := fmt.Sprint(e.Request.GetInstanceName(), " ", e.Request.GetSkipCacheLookup(), e.Action.GetDoNotCache())
		for _, property := range e.Action.GetPlatform().GetProperties() {
			line += " " + property.GetName() + "=" + property.GetValue()
		}
		got = append(got, line)
	}
	const rest = " true true container-image=docker://example os=linux"
	if want := []string{"team/local" + rest, "team/pr-7" + rest}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if engine.Holds("made-up-token") {
		t.Error("the secret reached the engine")
	}
	tqtest.Contains(t, p.TQ(2, "run", "--remote-exec", "nowhere").Stderr, "remote execution:")
	tqtest.Contains(t, p.TQ(2, "run", "--remote-jobs", "0").Stderr, "at least 1")
}

func TestRemoteJobs(t *testing.T) {
	t.Parallel()
	meeting := t.TempDir() // this engine's commands can reach it
	p := projectWithWorkers(t, remotetest.StartEngine(t).Address, map[string]string{"WORKSPACE": `
for i in range(4):
    step("s%d" % i, timeout = "2m", cmd = 'cd ` + meeting + `; touch $TQ_STEP; until [ $(ls | wc -l) -ge 3 ]; do sleep 0.01; done')`})
	_, steps := runOnWorkers(p, "s0=PASS s1=PASS s2=PASS s3=PASS", "s0 s1 s2 s3", "-j1", "--remote-jobs=3")
	a, b, c, d := steps["s0"], steps["s1"], steps["s2"], steps["s3"]
	if max(a.Start, b.Start, c.Start, d.Start) < min(a.End, b.End, c.End, d.End) {
		t.Error("a fourth step started beside three")
	}
}

const twoSteps = `
step("a", cmd = "cat in >a.out", inputs = ["in"], outputs = ["a.out"])
step("b", cmd = "cat a.out in >b.out", inputs = ["in"], outputs = ["b.out"], needs = ["a"])`

func TestRemoteExecFaults(t *testing.T) {
	t.Parallel()
	tamper := func(change func(*remotetest.Engine, *repb.ExecuteResponse)) func(*remotetest.Engine) {
		return func(e *remotetest.Engine) { e.Tamper(func(r *repb.ExecuteResponse) { change(e, r) }) }
	}
	// atExecution acts once, before the call with that number.
	atExecution := func(number int32, act func(*remotetest.Engine) error) func(*remotetest.Engine) {
		return func(e *remotetest.Engine) {
			var calls atomic.Int32
			e.SetFaults(remotetest.Faults{Before: func(_ context.Context, method string) error {
				if method == "Execute" && calls.Add(1) == number {
					return act(e)
				}
				return nil
			}})
		}
	}
	for _, test := range []struct {
		name, remote, says string
		arrange            func(*remotetest.Engine)
	}{
		{"gone midway", "a", "the steps run here", atExecution(2, func(e *remotetest.Engine) error {
			go e.Stop()
			return status.Error(codes.Unavailable, "stopping")
		})},
		{"connection reset", "a b", "", atExecution(1, func(e *remotetest.Engine) error {
			e.ResetConnections()
			return status.Error(codes.Unavailable, "reset")
		})},
		{"input evicted", "a b", "", atExecution(2, func(e *remotetest.Engine) error {
			e.DropBlob(cas.Sum([]byte("text")))
			return nil
		})},
		{"refuses", "", "the steps run here", func(e *remotetest.Engine) { e.SetFaults(remotetest.Faults{Token: "wanted"}) }},
		{"wrong bytes", "", "damaged", func(e *remotetest.Engine) { e.SetFaults(remotetest.Faults{WrongBytes: true}) }},
		{"answers from its cache", "", "from its cache", tamper(func(_ *remotetest.Engine, r *repb.ExecuteResponse) { r.CachedResult = true })},
		{"returns nothing", "", "ended early", tamper(func(_ *remotetest.Engine, r *repb.ExecuteResponse) { r.Result.OutputDirectories = nil })},
		{"returns a bad name", "", "not one segment", tamper(func(e *remotetest.Engine, r *repb.ExecuteResponse) {
			tree := cas.NewFolder([]cas.Entry{{Name: "../out", Mode: cas.PlainMode, Digest: cas.Sum(nil)}}, cas.FolderMode).Tree()
			r.Result.OutputDirectories[0].TreeDigest = e.AddBlob(tree).Proto()
		})},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			engine := remotetest.StartEngine(t)
			test.arrange(engine)
			p := projectWithWorkers(t, engine.Address, map[string]string{"WORKSPACE": twoSteps, "in": "text"})
			report, _ := runOnWorkers(p, "a=PASS b=PASS", test.remote)
			if test.says != "" && strings.Count(report, test.says) == 0 || strings.Count(report, "warning") > 1 {
				t.Errorf("want %q, and one warning at most, in:\n%s", test.says, report)
			}
			if got := p.Read("b.out"); got != "texttext" {
				t.Errorf("b.out holds %q", got)
			}
		})
	}
}

func TestRemoteExecOnACacheAlone(t *testing.T) {
	t.Parallel()
	p := projectWithWorkers(t, remotetest.Start(t, remotetest.Config{}).Address, map[string]string{"WORKSPACE": twoSteps, "in": "text"})
	report, _ := runOnWorkers(p, "a=PASS b=PASS", "")
	tqtest.Contains(t, report, "executes no actions")
	runOnWorkers(p, "a=CACHED b=CACHED", "")
	runOnWorkers(p, "a=CACHED b=PASS", "", "--rerun", "b")
}

func TestRemoteExecFailureSurvivesTheEngine(t *testing.T) {
	t.Parallel()
	engine := remotetest.StartEngine(t)
	p := projectWithWorkers(t, engine.Address, map[string]string{"WORKSPACE": `step("s", cmd = "true", retries = 1)`})
	p.Run("s=PASS", "--remote-exec=off")
	engine.Tamper(func(r *repb.ExecuteResponse) { r.Result.ExitCode, r.CachedResult = 1, len(engine.Executions()) > 1 })
	runOnWorkers(p, "s=FLAKY", "")
}

func TestAStepThatAsksGitComesBackFromTheWorker(t *testing.T) {
	t.Parallel()
	p := projectWithWorkers(t, remotetest.StartEngine(t).Address, map[string]string{"bad.sh": "if then", "WORKSPACE": `
step("lint", cmd = "git ls-files '*.sh' | xargs -n1 sh -n")
step("own_repository", cmd = "cd $TMPDIR; git init -q; git status")`})
	p.Commit()
	report, _ := runOnWorkers(p, "lint=FAIL own_repository=PASS", "own_repository")
	tqtest.Contains(t, report, "a worker has no repository")
}
