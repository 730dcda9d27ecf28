package reportcmd

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tq/tq/executor/journal"
)

const markup = `</script><img src=x onerror="document.title=1"><!--<script>{{data}}&amp;'`

// bigRun is a binary tree of steps on twelve slots, whose first has markup in all its text.
func bigRun(size int) *journal.Run {
	run := &journal.Run{Jobs: 12, Policy: "local", Sandbox: "isolated and observed", Warnings: []string{markup}}
	random, free := rand.New(rand.NewPCG(1, 2)), make([]time.Duration, run.Jobs)
	for i := range size {
		slot := slices.Index(free, slices.Min(free))
		step := &journal.Step{Name: fmt.Sprint("unit/package", i), Status: journal.Pass, Cause: "changed: a.go", Slot: slot + 1}
		if i == 0 {
			step.Name = markup
		} else {
			parent := run.Steps[(i-1)/2]
			step.Needs, step.Ready = []string{parent.Name}, parent.End
		}
		step.Start = max(step.Ready, free[slot])
		step.End = step.Start + time.Duration(random.ExpFloat64()*float64(s))
		if i%7 == 6 {
			step.Status, step.Cause, step.Slot, step.Start, step.End = journal.Cached, "", 0, step.Ready, step.Ready
		}
		free[slot], run.Wall = max(free[slot], step.End), max(run.Wall, step.End)
		run.Steps = append(run.Steps, step)
	}
	first := run.Steps[0]
	first.Status, first.Failure, first.Cause, first.Hints, first.Log = journal.Fail, markup, markup, []string{markup}, "\x1b[31m"+markup+"\xff\x00\n"
	first.Tests = &journal.Tests{Failed: 1, Cases: []journal.Test{{Name: markup, Outcome: journal.TestFailed, Message: markup, Duration: s}}}
	first.Profile = []journal.Process{{Program: "<b>cc", CPU: s}}
	for range int(run.Wall / s) {
		run.Load = append(run.Load, journal.Load{Run: 8 + 3*random.Float64(), Other: random.Float64()})
	}
	return run
}

func TestPageInChromium(t *testing.T) {
	b := startBrowser(t)
	show := func(t *testing.T, run *journal.Run) {
		root := checkout(t)
		record(t, root, run)
		output(t, "--html", root+"/run.html")
		b.open(t, root+"/run.html")
		b.eval(`(all = (selector) => [...document.querySelectorAll(selector)], texts = (selector) => all(selector).map((node) => node.textContent))`)
	}

	t.Run("small", func(t *testing.T) {
		show(t, diamond())
		b.want(`texts(".lane > span")`, ",slot 1,slot 2")
		b.want(`texts(".bar.critical")`, "gen,big,e2e")
		b.want(`all(".bar").map((bar) => Math.round(12 * bar.offsetWidth / bar.parentNode.offsetWidth))`, "2,1,5,4,9")
		b.want(`[all("#graph .node").length, all("#graph path").length, all("#graph path.critical").length]`, "6,5,2")
		b.want(`all("#failures pre").map((pre) => pre.checkVisibility() + " " + pre.textContent)`, "true it broke")
		b.want(`all(".bar")[3].click() ?? texts("#chosen .link")`, "small,big,ship")
	})

	t.Run("empty", func(t *testing.T) {
		show(t, &journal.Run{})
		b.want(`texts("#head b")`, "none")
	})

	t.Run("5000 steps and markup", func(t *testing.T) {
		show(t, bigRun(5000))
		b.want(`document.title`, "tq run 1-20260301-120000")
		b.want(`[all(".bar").length, all("img").length, all("script").length, all("#programs b").length]`, "5000,0,2,0")
		b.want(`all("*").length < 7000`, "true")
		b.want(`texts("#failures pre").join("|")`, markup+"|"+markup+"\ufffd")
		for _, selector := range []string{"#failures summary b", "#tests td", "#graph text"} {
			b.want("texts("+strconv.Quote(selector)+")[0]", markup)
		}
		b.want(`texts("#programs td")`, "<b>cc,1,1s,0s,unavailable")

		b.want(`all("#steps .more")[0].click() ?? all("#steps tbody tr").length`, "215")
		b.eval(`(filter.value = "PACKAGE4321", filter.dispatchEvent(new Event("input")))`)
		b.want(`texts("#steps .link")`, "unit/package4321")
		b.want(`all("#steps .link")[0].click() ?? texts("#graph .chosen text")`, "unit/package4321")

		b.eval(`(narrow = timeline.offsetWidth, all("#zoom")[0].value = 3, all("#zoom")[0].dispatchEvent(new Event("input")))`)
		b.want(`Math.round(timeline.offsetWidth / narrow)`, "8")
	})
}
