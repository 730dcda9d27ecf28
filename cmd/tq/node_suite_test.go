package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
	"github.com/tq/tq/internal/testenv"
)

// nodeSuite has n files for node's runner. Its shared command loads them into one process.
func nodeSuite(t testing.TB, n int, arguments string) *tqtest.Project {
	p := tqtest.New(t, map[string]string{
		"WORKSPACE": `suite("unit", files = ["test/*.js"], test_report = "tap", ` + arguments + `,
    cmd = "node --test --test-reporter=tap", shared_cmd = "node --test-reporter=tap together.js")`,
		"together.js": `for (const file of process.argv.slice(2)) require("./" + file);`,
	})
	p.OwnHost(t.TempDir())
	p.Needs("node", "--test-reporter=tap", "-e", `require("node:test")`)
	for i := range n {
		writeNodeTest(p, i, "")
	}
	return p
}

func writeNodeTest(p *tqtest.Project, i int, body string) (name string) {
	name = fmt.Sprintf("test/%03d.js", i)
	p.Write(name, `require("node:test")("works", () => { `+body+" });\n")
	return name
}

// stepsThatRan counts the steps of the last run that were no hit.
func stepsThatRan(p *tqtest.Project) (count int) {
	for _, status := range p.Statuses() {
		if status != "CACHED" {
			count++
		}
	}
	return count
}

func TestToolchainBisectFindsANodePolluter(t *testing.T) {
	t.Parallel()
	testenv.Toolchain(t)
	files, chunk, mostRuns := tqtest.Size(6, 300), tqtest.Size(2, 30), tqtest.Size(6, 12)
	p := nodeSuite(t, files, fmt.Sprint("chunk = ", chunk))
	victim := writeNodeTest(p, 1, `require("node:assert").ok(!globalThis.leak);`)
	polluter := writeNodeTest(p, files-2, "globalThis.leak = true;")
	p.TQ(0, "run").Says(t, fmt.Sprint(files, " tests"))
	writeNodeTest(p, 2, "/* edited */")
	if out := p.TQ(0, "run"); stepsThatRan(p) != 1 || len(p.Statuses()) < 3 {
		t.Fatalf("one edit reruns one chunk of several: %s", out)
	}

	for seed := 1; seed <= 20; seed++ {
		flag := fmt.Sprint("--shuffle=", seed)
		out := p.Try("run", flag)
		if out.Code == 0 {
			continue
		}
		out.Says(t, "again: tq run "+flag+" unit/shuffled", fmt.Sprintf("tq bisect --suite=unit --seed=%d -- %s", seed, victim))
		out = p.TQ(0, "bisect", "--suite=unit", fmt.Sprint("--seed=", seed), "--", victim)
		tqtest.Contains(t, out.Stdout, "polluted by 1 file", "\n  "+polluter+"\n")
		if strings.Count(out.Stderr, "beside ") > mostRuns {
			t.Fatalf("want at most %d runs, got %s", mostRuns, out)
		}
		if out := p.TQ(0, "run"); stepsThatRan(p) > 0 {
			t.Fatalf("the search cost the chunks their results: %s", out)
		}
		return
	}
	t.Fatal("no seed exposed the polluter")
}
