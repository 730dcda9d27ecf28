package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tq/tq/executor/journal"
)

func TestSuiteChunksFollowTheNames(t *testing.T) {
	t.Parallel()
	files := map[string]string{}
	for _, name := range strings.Fields("a1 a2 a3 m1 m2 x1") {
		files["t/"+name] = "check " + name + " true"
	}
	p := suiteProject(t, `suite("s", files = ["t"], cmd = ["./run"], chunk = 2, test_report = "tap")`, files)
	run, _ := suiteRun(p, 0, "-j1", "--rerun")
	if got := suiteRan(run); !slices.Equal(got, []string{"s/t/a1", "s/t/m1", "s/t/x1"}) {
		t.Fatalf("with no history the largest chunk goes first; got %v", got)
	}
	p.Commit()
	p.Write("t/m3", "check m3 true")
	p.Run("s/t/m1=PASS", "--changed=HEAD")
	suiteSays(t, p.Run("s/t/a1=CACHED s/t/m1=CACHED s/t/x1=CACHED"), "7 tests")
	p.Write("t/a2", "check a2 false")
	p.Run("s/t/a1=FAIL s/t/m1=CACHED s/t/x1=CACHED")
	p.Run("s/t/m1=CACHED", "s/t/m3")
	suiteSays(t, p.TQ(2, "log", "s"), "that is a group")
}

func TestSuiteNeverMixesSharedAndIsolated(t *testing.T) {
	t.Parallel()
	p := suiteProject(t, `suite("s", dir = "t", files = ["*.sh"], cmd = "echo isolated", shared = "list", shared_cmd = 'echo shared "$@" end')`,
		map[string]string{"t/a.sh": "", "t/b c.sh": "", "t/-d.sh": "", "t/e.sh": "", "t/list": "a.sh\nb c.sh\n"})
	suiteSays(t, p.Run("s/-d.sh=PASS s/a.sh=PASS", "-v"), "isolated ./-d.sh e.sh\n", "shared a.sh b c.sh end\n")
	p.Write("t/list", "\ufeff# reviewed\r\n\r\n b c.sh \r\n./a.sh")
	p.Run("s/-d.sh=CACHED s/a.sh=CACHED")
	suiteSays(t, p.Run("s/-d.sh=CACHED s/shuffled=PASS", "--shuffle"), "shuffle: seed ")
	p.Write("t/list", "a.sh\ngone.sh\n")
	suiteSays(t, p.TQ(2, "run"), `t/list:2: "gone.sh" is not among the suite's files`)
	p.Write("t/list", "a.sh\n./a.sh\n")
	suiteSays(t, p.TQ(2, "run"), "t/list:2: a.sh is on line 1 too")
}

func TestSuiteExpectations(t *testing.T) {
	t.Parallel()
	p := suiteProject(t, `suite("s", files = ["t"], cmd = ["./run"], test_report = "tap", expectations = "known")
step("after", cmd = "true", needs = ["s"])`, map[string]string{
		"t/a": "check a true", "t/b": "check one false; check two true", "t/c": "exit 3", "t/d": "sleep 600",
		"known": "FAIL t/b :: one\nFAIL t/c\nTIMEOUT t/d\n",
	})
	suiteSays(t, p.Run("s/t/a=PASS s/t/b=PASS s/t/c=PASS after=PASS"), "1 file expected to time out", "one: expected to fail", "1 left out")
	suiteSays(t, p.Run("s/t/a=CACHED s/t/b=CACHED s/t/c=CACHED s/t/d=PASS", "s", "--expected-timeouts", "--timeout-scale=0.0002"), "timed out, as expected")

	// A pass that rests on an expectation goes with it.
	p.Write("known", "FAIL t/b :: two\nFAIL t/c\nTIMEOUT t/d\n")
	suiteSays(t, p.Run("s/t/a=CACHED s/t/b=FAIL s/t/c=CACHED", "s"), "failed: one", "no longer failing: two")
	p.Write("known", "FAIL t/b :: one\nFAIL t/c\nTIMEOUT t/d\n")
	p.Write("t/b", "check one false; check two false")
	if out := p.Run("s/t/b=FAIL", "s/t/b"); !strings.Contains(out.Stdout, "failed: two") || strings.Contains(out.Stdout, "failed: one") {
		t.Fatalf("want the regression alone, got %s", out)
	}
	for _, file := range []string{"check one false; exit 1; check two true", "check one false; check one false"} {
		p.Write("t/b", file)
		suiteSays(t, p.Run("s/t/b=FAIL", "s/t/b"), "not just in the tests expected to fail")
	}

	p.Write("t/c", "check c true")
	for range 2 {
		suiteSays(t, p.Run("s/t/c=PASS", "s/t/c"), "expected to fail, and now passes")
	}
}

func TestSuiteUpdatesExpectations(t *testing.T) {
	t.Parallel()
	p := suiteProject(t, `suite("s", files = ["t"], cmd = ["./run"], test_report = "tap", expectations = "known")`, map[string]string{
		"t/a": "check a true", "t/b": "check one false; check two true", "t/c": "exit 3", "t/d": "check d true", "t/e": "check e false",
	})
	suiteSays(t, p.TQ(2, "run"), "there is no file known", "--update-expectations")
	p.Write("known", "# why\r\nFAIL t/e\r\nTIMEOUT t/d\r\nFAIL t/gone\r\n")
	suiteSays(t, p.TQ(2, "run"), `known:4: "t/gone" is not among`)
	suiteSays(t, p.Run("s/t/a=PASS s/t/d=PASS s/t/e=PASS", "--update-expectations"), "2 lines added, 2 removed")
	if got := p.Read("known"); got != "# why\r\nFAIL t/e\r\nFAIL t/b :: one\r\nFAIL t/c\r\n" {
		t.Fatalf("got %q", got)
	}
	p.Run("s/t/a=PASS s/t/b=PASS s/t/c=PASS s/t/e=CACHED")

	// Files that did not run keep their lines, and a missing runner adds none.
	p.Write("t/a", "exec no-such-runner")
	suiteSays(t, p.Run("s/t/a=FAIL", "s/t/a", "--update-expectations"), "0 lines added")
	p.Write("t/c", "sleep 600")
	p.Run("s/t/c=PASS", "s/t/c", "--update-expectations", "--timeout-scale=0.0002")
	if got := p.Read("known"); got != "# why\r\nFAIL t/e\r\nFAIL t/b :: one\r\nTIMEOUT t/c\r\n" {
		t.Fatalf("got %q", got)
	}
}

const suiteWithHistoryLimits = `suite("s", files = ["t"], cmd = ["./run"], test_report = "tap", timeout = "100h")
mode("default", history_limits = True)`

func TestSuiteLimitFromHistory(t *testing.T) {
	t.Parallel()
	p := suiteProject(t, suiteWithHistoryLimits, map[string]string{"t/a": "check a true", "t/b": "check b true"})
	p.Run("s/t/a=PASS")
	const scale = "--timeout-scale=0.01" // the limit from history becomes about 20 ms
	p.Write("t/b", `[ "$(nth b)" -gt 1 ] || sleep 600; check b true`)
	suiteSays(t, p.Run("s/t/a=PASS", "--timeout-scale=0.5"), "a limit from its history", "2 attempts")
	p.Run("s/t/a=CACHED")

	p.Write("t/b", "sleep 0.3; check b true")
	if run, text := suiteRun(p, 0, "s/t/a", scale); run.Steps[0].Attempts != 1 {
		t.Fatalf("a named step keeps its whole limit:\n%s", text)
	}
}

func TestSuiteSecondChances(t *testing.T) {
	t.Parallel()
	p := suiteProject(t, suiteWithHistoryLimits, map[string]string{"t/a": "dirty=1; check a true", "t/b": `check b [ -z "$dirty" ]`})
	for range 2 {
		suiteSays(t, p.Run("s/t/a=FLAKY"), "exit 1 together, and each file passes alone", "failed: b")
	}
	p.Write("t/c", "check c false")
	suiteSays(t, p.Run("s/t/a=FAIL"), "alone too: t/c,", "failed: c")
	p.Write("t/b", "check b true")
	p.Write("t/c", `check c [ "$(nth c)" -gt 1 ]`)
	suiteSays(t, p.Run("s/t/a=FLAKY"), "then passed on attempt 2")
	p.Run("s/t/a=PASS")
}

func TestSuiteShardsCoverEveryFileOnce(t *testing.T) {
	t.Parallel()
	files := map[string]string{}
	for i := range 12 {
		files[fmt.Sprintf("t/%02d", i)] = fmt.Sprintf("check %02d true", i)
	}
	p := suiteProject(t, `step("make", cmd = "true")
suite("s", files = ["t"], cmd = ["./run"], chunk = 2, test_report = "tap", needs = ["make"])`, files)
	suiteRun(p, 0)
	p.Write("times.tsv", p.Read(".tq/last/steps.tsv"))
	for _, flags := range [][]string{{"s"}, {"s", "--shard-times=times.tsv"}} {
		var tests []string
		for _, shard := range []string{"1/2", "2/2"} {
			run, text := suiteRun(p, 0, append(flags, "--rerun", "--shard", shard)...)
			suiteSays(t, text, "shard: "+shard+" took")
			if run.Steps[0].Name != "make" || len(run.Steps) < 2 {
				t.Fatalf("a shard has its makers and some chunks:\n%s", text)
			}
			for _, step := range run.Steps[1:] {
				for _, test := range step.Tests.Cases {
					tests = append(tests, test.Name)
				}
			}
		}
		if slices.Sort(tests); strings.Join(tests, "") != "000102030405060708091011" {
			t.Fatalf("%v: the shards ran %v", flags, tests)
		}
	}
}

func TestSuiteBisectsWithoutAReport(t *testing.T) {
	t.Parallel()
	p := suiteProject(t, `step("make", cmd = "echo true > made", outputs = ["made"])
suite("s", files = ["t"], cmd = ["./run"], needs = ["make"])`, map[string]string{
		"t/a": "a=1", "t/b": "b=1", "t/c": "", "t/d": "",
		"t/victim": `. ./made; trap '[ "$a$b" != 11 ] || exit 1' EXIT`, // so the order does not matter
	})
	suiteSays(t, p.TQ(0, "bisect", "--seed=1", "victim").Stdout, "polluted by 2 files", "  t/a\n", "  t/b\n")
	suiteSays(t, p.TQ(2, "bisect", "--seed=1", "t/victem"), `did you mean "t/victim"`)
	p.Write("t/b", "")
	suiteSays(t, p.TQ(2, "bisect", "--seed=1", "victim"), "passes in the order of seed 1")
	p.Write("t/b", "exit 1")
	suiteSays(t, p.TQ(2, "bisect", "--seed=1", "victim"), "fails without t/victim too, at t/b")
	suiteSays(t, p.TQ(2, "bisect", "--seed=1", "t/b"), "t/b fails alone")
}

func TestSuiteOfNodeFilesWithAPolluter(t *testing.T) {
	t.Parallel()
	n, chunk, mostRuns := 6, 2, 6
	if os.Getenv("TQ_TEST_LONG") == "1" {
		n, chunk, mostRuns = 300, 30, 12
	}
	p := suiteNodeProject(t, n, fmt.Sprint("chunk = ", chunk))
	victim := suiteNodeFile(p, 1, `require("node:assert").ok(!globalThis.leak);`)
	polluter := suiteNodeFile(p, n-2, "globalThis.leak = true;")
	_, text := suiteRun(p, 0)
	suiteSays(t, text, fmt.Sprint(n, " tests"))
	suiteNodeFile(p, 2, "/* edited */")
	if run, text := suiteRun(p, 0); len(suiteRan(run)) != 1 || len(run.Steps) < 3 {
		t.Fatalf("one edit reruns one chunk of several:\n%s", text)
	}

	for seed := 1; seed <= 20; seed++ {
		flag := fmt.Sprint("--shuffle=", seed)
		if out := p.Try("run", flag); out.Code != 0 {
			suiteSays(t, out, "again: tq run "+flag+" unit/shuffled", fmt.Sprintf("tq bisect --suite=unit --seed=%d -- %s", seed, victim))
			out = p.TQ(0, "bisect", "--suite=unit", fmt.Sprint("--seed=", seed), "--", victim)
			suiteSays(t, out.Stdout, "polluted by 1 file", "\n  "+polluter+"\n")
			if t.Log(out); strings.Count(out.Stderr, "beside ") > mostRuns {
				t.Fatalf("want at most %d runs", mostRuns)
			}
			if run, _ := suiteRun(p, 0); slices.ContainsFunc(run.Steps, func(s *journal.Step) bool { return s.Status != journal.Cached }) {
				t.Fatalf("the search cost the chunks their results: %v", suiteRan(run))
			}
			return
		}
	}
	t.Fatal("no seed exposed the polluter")
}

func TestSuiteFlagsThatWouldDoNothingAreRefused(t *testing.T) {
	t.Parallel()
	p := suiteProject(t, `step("s", cmd = "true")`, nil)
	for flags, want := range map[string]string{
		"--shuffle":                       "no suite that is selected",
		"--shuffle=soon":                  "a seed is a whole number",
		"--repeat=0":                      "from 1 to",
		"--update-expectations":           "has an expectations file",
		"--update-expectations --shuffle": "needs a plain run",
	} {
		suiteSays(t, p.TQ(2, strings.Fields("run "+flags)...), want)
	}
}

func TestSuiteShardComesFromTheProvider(t *testing.T) {
	t.Parallel()
	p := suiteProject(t, `[step(name, cmd = "true") for name in ["a", "b", "c"]]`, map[string]string{})
	suiteSays(t, p.TQ(2, "run", "--shard=auto").Stderr, "works only in CI")
	p.Env["CI"], p.Env["GITLAB_CI"], p.Env["CI_NODE_TOTAL"] = "true", "true", "2"
	for index, want := range map[string]string{"1": "a=PASS c=PASS", "2": "b=PASS"} {
		p.Env["CI_NODE_INDEX"] = index
		p.Run(want, "--shard=auto")
	}
}
