package main

import (
	"maps"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

// as does a run in the row that a value of TQ_CI names.
func (p *coreProject) as(row, want string, args ...string) tqtest.Output {
	p.T.Helper()
	p.Env["TQ_CI"] = row
	return p.Run(want, args...)
}

func TestCoreMasterTakesNothing(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, coreCopy+"\n"+`step("use", cmd = "cat out.txt", needs = ["s"])`, "in.txt", "A", ".gitignore", "out.txt\n")
		p.Commit()
		p.as("master", "s=PASS use=PASS")
		clone := p.clone()
		clone.says(clone.as("off", "s=CACHED use=CACHED"), "2 from CI")
		if made, taken := coreTree(t, p.Dir), coreTree(t, clone.Dir); !maps.Equal(made, taken) {
			t.Fatalf("the clone holds %v, want %v", taken, made)
		}
		clone.Env["TQ_CACHE"] = "1"
		clone.as("master", "s=PASS use=PASS")
		clone.as("master", "s=PASS use=PASS", "--rerun", "use")
		if out := clone.Try("run", "--from", "trusted"); out.Code != 2 && clone.Statuses()["s"] != "PASS" {
			t.Fatal(out)
		}
		clone.says(clone.TQ(0, "why", "s"), "takes no results")
	}, coreAllWays...)
}

func TestCoreScopesStayApart(t *testing.T) {
	t.Parallel()
	p := coreBare.project(t, coreCopy, "in.txt", "A")
	for _, row := range []string{"pr/1", "pr/2", "branch/pr/1"} {
		p.as(row, "s=PASS")
		p.as(row, "s=CACHED")
	}
	p.as("off", "s=CACHED", "--from", "pr/2")
	p.as("off", "s=PASS")
	p.as("pr/3", "s=PASS")
	p.Write("in.txt", "B")
	delete(p.Env, "TQ_CI")
	p.Env["CI"] = "true"
	p.says(p.Run("s=PASS"), "TQ_CI")
	p.Run("s=PASS")
	p.as("off", "s=PASS", "--no-cache")
	p.as("off", "s=CACHED")
	p.as("master", "s=PASS")
	p.as("pr/1", "s=CACHED")
	p.Env["TQ_CACHE"] = "0"
	p.as("pr/1", "s=PASS")
}

func TestCoreCachesServeOneScope(t *testing.T) {
	t.Parallel()
	p := coreIsolated.project(t, coreCounter, "in", "")
	for _, run := range [][2]string{{"pr/1", "x"}, {"pr/1", "xx"}, {"pr/2", "x"}, {"master", "x"}, {"master", "x"}, {"off", "x"}, {"pr/1", "xxx"}} {
		p.as(run[0], "s=PASS", "--rerun")
		p.holds("target/app", run[1])
	}
}

func TestCoreResultExpiresHoweverOftenItIsTaken(t *testing.T) {
	t.Parallel()
	p := coreBare.project(t, `step("s", cmd = ":", inputs = ["in"])`, "in", "")
	p.Run("s=PASS")
	p.Write("WORKSPACE", `step("s", cmd = ":", inputs = ["in"], ttl = "1h")`)
	p.Run("s=CACHED")
	p.Write("WORKSPACE", `step("s", cmd = ":", inputs = ["in"], ttl = "300ms")`)
	tqtest.Eventually(t, "the result expires", func() bool {
		p.TQ(0, "run")
		return p.last("s").Cause == "its result expired"
	})
}

func TestCoreFailureWithdrawsAPass(t *testing.T) {
	coreEach(t, func(t *testing.T, way coreWay) {
		p := way.project(t, `step("s", cmd = 'test -z "$BREAK"', unkeyed_env = ["BREAK"])`)
		breaking := func(row string) {
			p.Env["BREAK"] = "1"
			p.says(p.as(row, "s=FAIL", "--rerun"), "withdrawn")
			delete(p.Env, "BREAK")
		}
		p.as("master", "s=PASS")
		breaking("pr/1")
		p.because("s", "its pass was withdrawn by a failure in pr/1")
		p.as("pr/1", "s=PASS")
		p.as("pr/1", "s=CACHED")
		clone := p.clone()
		clone.as("off", "s=CACHED")
		breaking("master")
		clone.because("s", "its pass was withdrawn by a failure in trusted")
		p.as("master", "s=PASS")
		clone.as("off", "s=CACHED")
	})
}
