package timing

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func interval(phase, id, parent, clock string, start, end int) string {
	return fmt.Sprintf(`{"phase":%q,"id":%q,"parent":%q,"clock":%q,"start_ns":%d,"end_ns":%d}`, phase, id, parent, clock, start, end)
}

// with adds fields to a record.
func with(fields, record string) string { return "{" + fields + "," + record[1:] }

func started(record string) string { return record[:strings.Index(record, `,"end_ns"`)] + "}" }

func summarize(required string, lines ...string) *Summary {
	c := NewCollector()
	c.ReadJSONL("t", strings.NewReader(strings.Join(lines, "\n")))
	return c.Summarize(strings.Fields(required))
}

func ns(n int) *time.Duration { return new(time.Duration(n)) }

func expectEqual(t interface{ Errorf(string, ...any) }, got, want any) {
	if !reflect.DeepEqual(got, want) {
		g, _ := json.Marshal(got)
		w, _ := json.Marshal(want)
		t.Errorf("\n got %s\nwant %s", g, w)
	}
}

func markdown(t testing.TB, s *Summary) string {
	var text strings.Builder
	if err := s.WriteMarkdown(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestArithmetic(t *testing.T) {
	for name, tc := range map[string]struct {
		lines []string
		want  []Phase
	}{
		"nested": {
			[]string{interval("a", "1", "", "c", 0, 100), interval("b", "2", "1", "c", 10, 60), interval("c", "3", "2", "c", 20, 30)},
			[]Phase{
				{Name: "a", Count: 1, Inclusive: ns(100), Exclusive: ns(50), Unions: []Union{{"c", 100}}},
				{Name: "b", Count: 1, Inclusive: ns(50), Exclusive: ns(40), Unions: []Union{{"c", 50}}},
				{Name: "c", Count: 1, Inclusive: ns(10), Exclusive: ns(10), Unions: []Union{{"c", 10}}},
			},
		},
		"concurrent, and past the parent's end": {
			[]string{
				interval("b", "2", "1", "c", 10, 50), interval("b", "3", "1", "c", 30, 70), interval("b", "4", "1", "c", 90, 130),
				interval("a", "1", "", "c", 0, 100),
			},
			[]Phase{
				{Name: "a", Count: 1, Inclusive: ns(100), Exclusive: ns(30), Unions: []Union{{"c", 100}}},
				{Name: "b", Count: 3, Inclusive: ns(120), Exclusive: ns(120), Unions: []Union{{"c", 100}}},
			},
		},
		"two clock domains with one PID": {
			[]string{with(`"pid":7`, interval("a", "1", "", "x", 0, 100)), with(`"pid":7`, interval("a", "2", "1", "y", 20, 60))},
			[]Phase{{Name: "a", Count: 2, Inclusive: ns(140), Exclusive: ns(140), Unions: []Union{{"x", 100}, {"y", 40}}, Unplaced: 1}},
		},
		"a total": {
			[]string{interval("a", "1", "", "c", 0, 100), `{"phase":"q","id":"2","parent":"1","count":40,"total_ns":70}`},
			[]Phase{
				{Name: "a", Count: 1, Inclusive: ns(100), Exclusive: ns(100), Unions: []Union{{"c", 100}}, Unplaced: 1},
				{Name: "q", Count: 40, Inclusive: ns(70), Unavailable: "a count and total have no interval"},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			expectEqual(t, summarize("a", tc.lines...), &Summary{Problems: []string{}, Partitions: []Partition{{Attempt: 1, Phases: tc.want}}})
		})
	}
}

func TestAgainstCountingEachTick(t *testing.T) {
	const ticks = 40
	type model struct {
		phase, clock       string
		parent, start, end int
	}
	rapid.Check(t, func(t *rapid.T) {
		spans := make([]model, rapid.IntRange(1, 25).Draw(t, "n"))
		var lines []string
		for i := range spans {
			s := &spans[i]
			s.phase, s.clock = rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "phase"), rapid.SampledFrom([]string{"x", "y"}).Draw(t, "clock")
			s.parent, s.start = rapid.IntRange(-1, i-1).Draw(t, "parent"), rapid.IntRange(-ticks, ticks).Draw(t, "start")
			s.end = rapid.IntRange(s.start, ticks).Draw(t, "end")
			line := interval(s.phase, fmt.Sprint(i), strings.TrimPrefix(fmt.Sprint(s.parent), "-1"), s.clock, s.start, s.end)
			lines = append(lines, []string{line, started(line), line}[:rapid.IntRange(1, 3).Draw(t, "copies")]...)
		}
		want := map[string]int{}
		for tick := -ticks; tick < ticks; tick++ {
			covered := map[string]bool{}
			for i, s := range spans {
				if tick < s.start || tick >= s.end {
					continue
				}
				want[s.phase+" inclusive"]++
				if !slices.ContainsFunc(spans, func(c model) bool { return c.parent == i && c.clock == s.clock && c.start <= tick && tick < c.end }) {
					want[s.phase+" exclusive"]++
				}
				covered[s.phase+" "+s.clock] = true
			}
			for key := range covered {
				want[key]++
			}
		}
		summary := summarize(spans[0].phase, rapid.Permutation(lines).Draw(t, "order")...)
		got, count := map[string]int{}, 0
		note := func(key string, d time.Duration) {
			if d != 0 {
				got[key] = int(d)
			}
		}
		for _, p := range summary.Partitions[0].Phases {
			count += int(p.Count)
			note(p.Name+" inclusive", *p.Inclusive)
			note(p.Name+" exclusive", *p.Exclusive)
			for _, u := range p.Unions {
				note(p.Name+" "+u.Clock, u.Time)
			}
		}
		expectEqual(t, []any{got, count, summary.Partial}, []any{want, len(spans), false})
	})
}

func TestPartial(t *testing.T) {
	a, b := interval("a", "1", "", "c", 0, 10), interval("b", "2", "", "c", 0, 10)
	for _, tc := range []struct {
		required, problem string // no problem means complete
		lines             []string
	}{
		{"", "no --require-phase", []string{a}},
		{"a", "there are no records", nil},
		{"a b", "phase b is missing", []string{a}},
		{"a", `a is missing from run "r2", attempt 1`, []string{a, with(`"run_id":"r2"`, b)}},
		{"a", "attempt 2", []string{a, with(`"attempt":2`, b)}},
		{"a", "shard=2", []string{a, with(`"labels":{"shard":"2"}`, b)}},
		{"a", "", []string{with(`"labels":{"shard":"1","db":"数据"}`, a), with(`"labels":{"shard":"1"}`, b), interval("w", "3", "", "c", 0, 1)}},
		{"a", "", []string{a, with(`"run_id":"r2"`, interval("a", "1", "", "c", 5, 7))}},
		{"a", "t:2: phase b is open", []string{a, started(b)}},
		{"a", "t:3: conflict: t:2", []string{a, b, interval("b", "2", "", "c", 0, 11)}},
		{"a", "conflict", []string{a, started(b), interval("b", "2", "", "c", 1, 10)}},
		{"a", "commits", []string{with(`"commit":"x"`, a), with(`"commit":"y"`, b)}},
		{"a", "own ancestor", []string{a, interval("b", "2", "3", "c", 0, 1), interval("b", "3", "2", "c", 0, 1)}},
		{"a", "parent of phase b has no record", []string{a, interval("b", "2", "9", "c", 0, 1)}},
		{"a", "t:2: bad record", []string{a, b[:20]}},
		{"a", "bad record", []string{a, b + b}},
		{"a", "not a JSON object", []string{a, "[]"}},
		{"a", "identifier", []string{a, with(`"labels":{"sql":"select 1"}`, b)}},
		{"a", "needs start_ns and clock", []string{a, interval("b", "2", "", "", 0, 1)}},
		{"a", "either", []string{a, with(`"count":1`, b)}},
		{"a", "invalid duration", []string{a, interval("b", "2", "", "c", 5, 4)}},
		{"a", "invalid duration", []string{a, strings.Replace(b, ":10", ":1.5", 1)}},
		{"a", "invalid duration", []string{a, `{"phase":"b","id":"2","count":1,"total_ns":-1}`}},
		{"a", "invalid duration", []string{a, interval("b", "2", "", "c", -1<<62, 1<<62)}},
		{"a", "overflows", []string{a, interval("a", "2", "", "c", 0, 1<<63-1)}},
		{"a", "", []string{a + strings.Repeat(" ", maxLine-len(a)) + "\r"}},
		{"a", "t:1: the line is over 16 KiB", []string{b + strings.Repeat(" ", maxLine+1-len(b)), a}},
		{"a", "t:1: the line is over 16 KiB", []string{strings.Repeat("x", 20*maxLine), a}},
	} {
		s := summarize(tc.required, tc.lines...)
		if want := min(len(tc.problem), 1); len(s.Problems) != want || s.Partial != (want == 1) || want == 1 && !strings.Contains(s.Problems[0], tc.problem) {
			t.Errorf("%.200q gives %q, want %q", tc.lines, s.Problems, tc.problem)
		}
	}
}

func TestWhatIsMissingIsNotZero(t *testing.T) {
	s := summarize("a", started(interval("a", "1", "", "c", 0, 10)))
	expectEqual(t, s.Partitions, []Partition{{Attempt: 1, Phases: []Phase{{Name: "a", LeftOut: 1, Unavailable: "no sound final record"}}}})
	if text := markdown(t, s); !strings.Contains(text, "Wall time: unavailable") || !strings.Contains(text, "| a | 0 | unavailable | unavailable | unavailable |") {
		t.Error(text)
	}
}

func TestLogsAndSavedFilesReadAlike(t *testing.T) {
	record := with(`"wrapper":true`, interval("a", "1", "", "c", 0, 10))
	want := summarize("a", record)
	expectEqual(t, want.Partitions[0].Wall, []Wall{{"a", 10}})
	expectEqual(t, summarize("a", "\ufeff"+record+"\r", "\r", " "), want)

	readLog := func(text string) *Summary {
		c := NewCollector()
		c.ReadLog("log", strings.NewReader(text))
		return c.Summarize([]string{"a"})
	}
	noise := strings.Repeat("x", 4*maxLine-3)
	expectEqual(t, readLog("{not a record}\n"+noise+noise+"\n12:00:01 \x1b[2m"+Marker+record+"\x1b[0m\r\n"+Marker+record), want)
	for _, bad := range []string{noise + Marker + record, Marker + "torn", "12:00:01 " + Marker + record[:30]} {
		if s := readLog(Marker + record + "\n" + bad); len(s.Problems) != 1 || !strings.HasPrefix(s.Problems[0], "log:2:") {
			t.Errorf("%.40q gives %q", bad, s.Problems)
		}
	}
}

func TestTestDurations(t *testing.T) {
	var junit strings.Builder
	for i := 20; i > 0; i-- {
		fmt.Fprintf(&junit, `<testcase name="t%d" time="%d"/>`, i, i)
	}
	c := NewCollector()
	c.ReadTests("junit", "j", strings.NewReader(`<testsuite>`+junit.String()+`<testcase name="u"/><testcase name="s" time="99"><skipped/></testcase></testsuite>`))
	c.ReadTests("trx", "t", strings.NewReader(`<TestRun><Results><UnitTestResult outcome="Passed" duration="00:00:00"/></Results></TestRun>`))
	c.ReadTests("junit", "bad", strings.NewReader(`<testsuite><testcase name="n" time="-1"/>`))
	s := c.Summarize(nil)
	const second = int(time.Second)
	expectEqual(t, s.Tests, []Tests{
		{"j", 20, 1, 1, ns(21 * second / 2), ns(10 * second), ns(19 * second), ns(20 * second)},
		{"t", 1, 0, 0, ns(0), ns(0), ns(0), ns(0)},
		{File: "bad", Untimed: 1},
	})
	expectEqual(t, s.AllTests, &Tests{"", 21, 2, 1, ns(10 * second), ns(10 * second), ns(19 * second), ns(20 * second)})
	expectEqual(t, s.Problems[:2], []string{`bad: invalid duration "-1" for test "n"`, "bad: is cut off"})
	expectEqual(t, s.Partitions, []Partition{})
}

func TestMarkdownKeepsTextAsText(t *testing.T) {
	text := markdown(t, summarize("a", with(`"run_id":"<b>"`, interval("a", "1", "", "x|y\n[z](u)", 0, 1234567))))
	if !strings.Contains(text, `\<b\>`) || !strings.Contains(text, `| a | 1 | 1.235ms | 1.235ms | 1.235ms (x\|y \[z\](u)) |`) {
		t.Error(text)
	}
}

func FuzzSummarize(f *testing.F) {
	f.Add(interval("a", "1", "", "c", 0, 10) + "\n" + interval("b", "2", "1", "c", 5, 20) + "\n" + Marker + `{"phase":"q","id":"3","count":2,"total_ns":5}`)
	f.Fuzz(func(t *testing.T, text string) {
		c := NewCollector()
		c.ReadJSONL("t", strings.NewReader(text))
		c.ReadLog("log", strings.NewReader(text))
		s := c.Summarize([]string{"a"})
		markdown(t, s)
		for _, partition := range s.Partitions {
			for _, p := range partition.Phases {
				if p.Exclusive != nil && (*p.Exclusive < 0 || *p.Exclusive > *p.Inclusive) {
					t.Errorf("exclusive %v, inclusive %v", p.Exclusive, p.Inclusive)
				}
			}
		}
	})
}

// BenchmarkSummarize reports the process's peak memory, so its sizes ascend.
func BenchmarkSummarize(b *testing.B) {
	for _, n := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				r, w := io.Pipe()
				go func() {
					out := bufio.NewWriter(w)
					for i := range n {
						parent := fmt.Sprintf("%032d", i-i%10)
						if i%10 == 0 {
							parent = ""
						}
						line := interval(fmt.Sprint("p", i%10), fmt.Sprintf("%032d", i), parent, fmt.Sprint("clock", i/100), i*7919%n, i*7919%n+5000)
						fmt.Fprintln(out, with(fmt.Sprintf(`"run_id":"r","labels":{"shard":"%d"}`, i/10%8), line))
					}
					w.CloseWithError(out.Flush())
				}()
				c := NewCollector()
				c.ReadJSONL("t", r)
				if s := c.Summarize([]string{"p0"}); s.Partial || len(c.spans) != n {
					b.Fatal(s.Problems)
				}
			}
			var usage syscall.Rusage
			if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
				b.Fatal(err)
			}
			peak := float64(usage.Maxrss) / 1024
			if runtime.GOOS == "darwin" {
				peak /= 1024
			}
			b.ReportMetric(peak, "peak-MiB")
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/record")
		})
	}
}
