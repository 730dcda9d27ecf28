package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/hostpath"
)

// A Program is the sum of the processes of one name in a profiled run.
type Program struct {
	Name       string        `json:"name"`
	Processes  int           `json:"processes"`
	Wall       time.Duration `json:"wall_ns"`
	CPU        time.Duration `json:"cpu_ns"`
	Peak       int64         `json:"peak_bytes,omitempty"` // of its largest process
	Unmeasured int           `json:"unmeasured,omitempty"` // processes whose memory could not be read
}

// Programs sums a run's processes by program, the most CPU first.
func Programs(run *journal.Run) []Program {
	sums := map[string]Program{}
	for _, step := range run.Steps {
		for _, process := range step.Profile {
			name := hostpath.Base(cmp.Or(process.Program, "(unknown)"))
			sum := sums[name]
			sum.Name, sum.Peak = name, max(sum.Peak, process.Peak)
			sum.Processes++
			sum.Wall += process.End - process.Start
			sum.CPU += process.CPU
			if process.Peak == 0 {
				sum.Unmeasured++
			}
			sums[name] = sum
		}
	}
	return slices.SortedFunc(maps.Values(sums), func(a, b Program) int {
		return cmp.Or(cmp.Compare(b.CPU, a.CPU), cmp.Compare(a.Name, b.Name))
	})
}

// Memory formats the program's peak, with ">=" if some of its processes were not measured.
func (p Program) Memory() string {
	switch {
	case p.Unmeasured == p.Processes:
		return "unavailable"
	case p.Unmeasured > 0:
		return ">= " + humanize.IBytes(uint64(p.Peak))
	}
	return humanize.IBytes(uint64(p.Peak))
}

func (c closingReport) profile() {
	programs := Programs(c.run)
	if len(programs) == 0 && len(c.run.Load) == 0 {
		return
	}
	if len(programs) > 0 {
		c.programs(programs)
	}
	var missing []string
	for _, step := range c.run.Steps {
		if Ran(step) && len(step.Profile) == 0 {
			missing = append(missing, step.Name)
		}
	}
	if len(missing) > 0 {
		c.out.linef("the profile is partial: no processes were recorded for %s", firstFew(missing))
	}
	c.load()
}

func (c closingReport) programs(programs []Program) {
	const row, shown = "  %9s %9s %9v %12s  %s", 20
	c.out.linef("by program:")
	c.out.linef(row, "CPU", "wall", "processes", "peak memory", "program")
	for _, p := range programs[:min(len(programs), shown)] {
		c.out.linef(row, seconds(p.CPU), seconds(p.Wall), p.Processes, p.Memory(), Label(p.Name))
	}
	if more := len(programs) - shown; more > 0 {
		c.out.linef("  and %s, which 'tq report --json' lists", Count(more, "more program"))
	}
}

func (c closingReport) load() {
	if len(c.run.Load) == 0 {
		c.out.linef("processor use by second is unavailable: no whole second was measured")
		return
	}
	const perRow = 5
	c.out.linef("processors in use each second, by this run + by the rest of the machine:")
	for from := 0; from < len(c.run.Load); from += perRow {
		var cells strings.Builder
		for _, load := range c.run.Load[from:min(from+perRow, len(c.run.Load))] {
			fmt.Fprintf(&cells, " %5.1f + %-4.1f", load.Run, load.Other)
		}
		c.out.linef("  %5d s%s", from, strings.TrimRight(cells.String(), " "))
	}
}
