package reportcmd

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/outcomes"
)

// A comparison says what changed from run A to run B.
type comparison struct {
	A        runSummary     `json:"a"`
	B        runSummary     `json:"b"`
	Unlike   []string       `json:"unlike,omitempty"` // why their times may not compare
	Gained   []string       `json:"gained,omitempty"`
	Lost     []string       `json:"lost,omitempty"`
	Changed  []statusChange `json:"changed,omitempty"`
	Slower   []timeChange   `json:"slower,omitempty"`
	Faster   []timeChange   `json:"faster,omitempty"`
	Vanished []vanishedTest `json:"vanished_tests,omitempty"`
	Fewer    []countChange  `json:"fewer_tests,omitempty"`
	Unnamed  []string       `json:"tests_not_compared,omitempty"` // steps for which one of the runs does not list every test
}

type statusChange struct {
	Step string         `json:"step"`
	A    journal.Status `json:"a"`
	B    journal.Status `json:"b"`
}

type timeChange struct {
	Step string        `json:"step"`
	A    time.Duration `json:"a_ns"`
	B    time.Duration `json:"b_ns"`
}

type countChange struct {
	Step string `json:"step"`
	A    int    `json:"a"`
	B    int    `json:"b"`
}

type vanishedTest struct {
	Step string `json:"step"`
	Test string `json:"test"`
}

func compare(a, b *journal.Run) *comparison {
	c := &comparison{A: summarize(a), B: summarize(b)}
	inA, inB := byName(a), byName(b)
	var hitInA, hitInB int
	for _, is := range b.Steps {
		was := inA[is.Name]
		switch {
		case was == nil:
			c.Gained = append(c.Gained, is.Name)
			continue
		case was.Status == journal.Cached && report.Ran(is):
			hitInA++
		case is.Status == journal.Cached && report.Ran(was):
			hitInB++
		}
		c.compareStep(was, is)
	}
	for _, was := range a.Steps {
		if inB[was.Name] == nil {
			c.Lost = append(c.Lost, was.Name)
		}
	}
	for _, changes := range [][]timeChange{c.Slower, c.Faster} {
		slices.SortStableFunc(changes, func(x, y timeChange) int { return cmp.Compare((y.B - y.A).Abs(), (x.B - x.A).Abs()) })
	}
	c.findVanished(a, b, inB)
	c.compareSettings(a, b)
	if hitInA+hitInB > 0 {
		c.Unlike = append(c.Unlike, fmt.Sprintf("hits: %d CACHED only in the first, %d only in the second", hitInA, hitInB))
	}
	return c
}

func (c *comparison) compareSettings(a, b *journal.Run) {
	for _, setting := range [][3]string{
		{"mode", a.Mode, b.Mode},
		{"selection", selection(a), selection(b)},
		{"shard", a.Shard, b.Shard},
		{"jobs", strconv.Itoa(a.Jobs), strconv.Itoa(b.Jobs)},
		{"sandbox", a.Sandbox, b.Sandbox},
	} {
		if setting[1] != setting[2] {
			c.Unlike = append(c.Unlike, fmt.Sprintf("%s: %s, then %s", setting[0], cmp.Or(setting[1], "none"), cmp.Or(setting[2], "none")))
		}
	}
	for _, run := range []*journal.Run{a, b} {
		if run.Interrupted {
			c.Unlike = append(c.Unlike, "run "+run.ID+" was interrupted")
		}
	}
}

func passed(step *journal.Step) bool {
	return step.Status == journal.Pass || step.Status == journal.Cached
}

func (c *comparison) compareStep(was, is *journal.Step) {
	if was.Status != is.Status && (!passed(was) || !passed(is)) {
		c.Changed = append(c.Changed, statusChange{is.Name, was.Status, is.Status})
	}
	// A hit's time is from the run that stored it, perhaps on another machine, so it is not compared.
	if report.Ran(was) && report.Ran(is) {
		change := timeChange{is.Name, report.Took(was), report.Took(is)}
		switch noise := max(100*time.Millisecond, min(change.A, change.B)/5); {
		case change.B-change.A >= noise:
			c.Slower = append(c.Slower, change)
		case change.A-change.B >= noise:
			c.Faster = append(c.Faster, change)
		}
	}
	before, after := testsOf(was).Total(), testsOf(is).Total()
	if after < before && is.Status != journal.NotRun {
		c.Fewer = append(c.Fewer, countChange{is.Name, before, after})
	}
	// The same key means the same result, and so the same tests.
	sameResult := is.Status == journal.Cached && passed(was) && is.Key != "" && is.Key == was.Key
	if before > 0 && !sameResult && (!listsAllTests(was) || !listsAllTests(is)) {
		c.Unnamed = append(c.Unnamed, is.Name)
	}
}

func testsOf(step *journal.Step) *journal.Tests { return cmp.Or(step.Tests, &journal.Tests{}) }

func listsAllTests(step *journal.Step) bool {
	return step.Status != journal.NotRun && len(testsOf(step).Cases) >= testsOf(step).Total()
}

// findVanished lists the tests that left their step and turned up in no other.
func (c *comparison) findVanished(a, b *journal.Run, inB map[string]*journal.Step) {
	here, anywhere := map[vanishedTest]int{}, map[string]int{}
	for _, step := range b.Steps {
		for _, test := range testsOf(step).Cases {
			here[vanishedTest{step.Name, outcomes.FullName(test)}]++
			anywhere[outcomes.FullName(test)]++
		}
	}
	var left []vanishedTest
	for _, step := range a.Steps {
		for _, test := range testsOf(step).Cases {
			t := vanishedTest{step.Name, outcomes.FullName(test)}
			if here[t] > 0 {
				here[t]--
				anywhere[t.Test]--
			} else if is := inB[step.Name]; is == nil || listsAllTests(is) {
				left = append(left, t)
			}
		}
	}
	for _, t := range left {
		anywhere[t.Test]--
		if anywhere[t.Test] < 0 {
			c.Vanished = append(c.Vanished, t)
		}
	}
}

func (c *comparison) lines() []string {
	lines := runList{c.A, c.B}.lines()
	for _, reason := range c.Unlike {
		lines = append(lines, "warning: the runs are not alike; "+reason)
	}
	name := func(name string) string { return name }
	times := func(t timeChange) string {
		return fmt.Sprintf("%s: %s -> %s", t.Step, report.Duration(t.A), report.Duration(t.B))
	}
	changes := slices.Concat(
		section("changed status", c.Changed, func(s statusChange) string { return fmt.Sprintf("%s: %s -> %s", s.Step, s.A, s.B) }),
		section("steps gained", c.Gained, name),
		section("steps lost", c.Lost, name),
		section("slower", c.Slower, times),
		section("faster", c.Faster, times),
		section("tests that vanished", c.Vanished, func(t vanishedTest) string { return t.Test + " (in " + t.Step + ")" }),
		section("fewer tests", c.Fewer, func(n countChange) string { return fmt.Sprintf("%s: %d -> %d", n.Step, n.A, n.B) }),
		section("tests not compared by name, as the step was CACHED or NOT RUN", c.Unnamed, name),
	)
	if len(changes) == 0 {
		changes = []string{"no step was gained, lost or much changed in time, and no test vanished"}
	}
	return append(lines, changes...)
}

// section gives a heading and its first items, or nothing for none.
func section[T any](heading string, items []T, line func(T) string) []string {
	const shown = 20
	if len(items) == 0 {
		return nil
	}
	lines := []string{heading + ":"}
	for _, item := range items[:min(len(items), shown)] {
		lines = append(lines, "  "+line(item))
	}
	if len(items) > shown {
		lines = append(lines, fmt.Sprintf("  and %d more, which --json lists", len(items)-shown))
	}
	return lines
}
