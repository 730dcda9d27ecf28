package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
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

// BenchmarkSuite reports how much longer Node test files take isolated than shared, and how
// much longer the slowest of N shards is than the mean. TQ_BENCH_FILES sets the number of files.
func BenchmarkSuite(b *testing.B) {
	n, err := strconv.Atoi(os.Getenv("TQ_BENCH_FILES"))
	if err != nil {
		n = 300
	}
	p := nodeSuite(b, n, fmt.Sprintf(`chunk = %d, shared = "shared.txt"`, max(n/30, 1)))
	var names []string
	for i := range n {
		// As in real suites, a few files hold most of the work, and they are neighbours.
		rounds := 1e6
		if i*20/n%7 == 0 {
			rounds = 1e8
		}
		names = append(names, writeNodeTest(p, i, fmt.Sprintf("let x = 1; for (let i = 0; i < %g; i++) x = (x * 31 + i) | 0; globalThis.x = x;", rounds)))
	}
	wall := func(args ...string) time.Duration {
		return p.TQ(0, append([]string{"run", "--json", "--rerun", "-j1"}, args...)...).Record(b).Wall
	}
	sums := map[string]float64{}
	for b.Loop() {
		p.Write("shared.txt", "")
		isolated := wall()
		p.Write("shared.txt", strings.Join(names, "\n"))
		shared := wall()
		sums["isolated-s"] += isolated.Seconds()
		sums["shared-s"] += shared.Seconds()
		sums["isolated/shared"] += float64(isolated) / float64(shared)
		p.Write("times.tsv", p.Read(".tq/last/steps.tsv"))
		for total := 2; total <= 6; total++ {
			for by, flags := range map[string][]string{"name": nil, "time": {"--shard-times=times.tsv"}} {
				var walls []time.Duration
				var sum time.Duration
				for index := range total {
					walls = append(walls, wall(append(flags, fmt.Sprintf("--shard=%d/%d", index+1, total))...))
					sum += walls[index]
				}
				sums[fmt.Sprintf("slowest/mean-of-%d-by-%s", total, by)] += float64(slices.Max(walls)) * float64(total) / float64(sum)
			}
		}
	}
	for unit, sum := range sums {
		b.ReportMetric(sum/float64(b.N), unit)
	}
}
