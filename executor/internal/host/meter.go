package host

import (
	"os"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/tq/tq/executor/journal"
)

const (
	ticksPerSecond = 100 // USER_HZ, the unit of /proc on every architecture that Go runs on
	// A sample shorter than this has too few ticks to be accurate.
	shortestSample = 100 * time.Millisecond
)

// A Meter measures the processors in use each second: by this process and all
// its descendants, and by the rest of the machine.
type Meter struct {
	stop  func()
	done  sync.WaitGroup
	loads []journal.Load
}

// A usage is the processor seconds spent up to a moment.
type usage struct {
	at            time.Time
	tree, machine float64
	members       map[int]bool
}

// StartMeter starts to measure.
func StartMeter() *Meter {
	stopped := make(chan struct{})
	m := &Meter{stop: sync.OnceFunc(func() { close(stopped) })}
	last, err := readUsage(nil)
	if err != nil {
		return m
	}
	m.done.Go(func() {
		start, ticks := last.at, time.Tick(time.Second)
		for final := false; !final; {
			select {
			case <-ticks:
			case <-stopped:
				final = true
			}
			now, err := readUsage(last.members)
			if err != nil {
				m.loads = nil
				return
			}
			// A sample that comes late is repeated for each second that it covers.
			seconds := int((now.at.Sub(start) + time.Second/2) / time.Second)
			if final {
				seconds = int((now.at.Sub(start) + time.Second - shortestSample) / time.Second)
			}
			for len(m.loads) < seconds {
				m.loads = append(m.loads, loadBetween(last, now))
			}
			last = now
		}
	})
	return m
}

// Stop returns a load for each second, the last perhaps for part of one. It
// returns nil where the system cannot measure, or on a nil Meter.
func (m *Meter) Stop() []journal.Load {
	if m == nil {
		return nil
	}
	m.stop()
	m.done.Wait()
	return m.loads
}

func loadBetween(from, to usage) journal.Load {
	seconds := to.at.Sub(from.at).Seconds()
	// The tree's total can fall, because an orphaned process leaves the tree with its time.
	run := max(0, to.tree-from.tree) / seconds
	return journal.Load{Run: run, Other: max(0, (to.machine-from.machine)/seconds-run)}
}

// readUsage sums the tree's own time and that of the children it has reaped.
// The members are those of the tree at the last reading.
func readUsage(members map[int]bool) (usage, error) {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return usage{}, err
	}
	stats, err := readProcesses(fs, members)
	if err != nil {
		return usage{}, err
	}
	machine, err := fs.Stat()
	if err != nil {
		return usage{}, err
	}
	cpu := machine.CPUTotal
	u := usage{at: time.Now(), machine: cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ, members: map[int]bool{}}
	children := map[int][]*procfs.ProcStat{}
	var queue []*procfs.ProcStat
	for i := range stats {
		s := &stats[i]
		children[s.PPID] = append(children[s.PPID], s)
		if s.PID == os.Getpid() {
			queue = append(queue, s)
		}
	}
	if queue == nil {
		return usage{}, os.ErrNotExist // this /proc is of another namespace
	}
	for ; len(queue) > 0; queue = queue[1:] {
		if s := queue[0]; !u.members[s.PID] {
			u.members[s.PID] = true
			u.tree += float64(int(s.UTime+s.STime)+s.CUTime+s.CSTime) / ticksPerSecond
			queue = append(queue, children[s.PID]...)
		}
	}
	return u, nil
}

// readProcesses reads every process's stat. It starts over if a member is reaped
// meanwhile, because that member's time may have moved to a parent that was already read.
func readProcesses(fs procfs.FS, members map[int]bool) ([]procfs.ProcStat, error) {
	for attempt := 1; ; attempt++ {
		all, err := fs.AllProcs()
		if err != nil {
			return nil, err
		}
		stats, whole := make([]procfs.ProcStat, 0, len(all)), true
		for _, p := range all {
			if s, err := p.Stat(); err == nil {
				stats = append(stats, s)
			} else if members[p.PID] {
				whole = false
			}
		}
		if whole || attempt == 3 {
			return stats, nil
		}
	}
}
