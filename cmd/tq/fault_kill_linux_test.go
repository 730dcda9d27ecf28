package main

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

// A faultMoment is a phase of a run, known by what the kernel reports of some folders.
type faultMoment struct {
	name    string
	folders func(*faultProject) []string
	events  uint32
	within  int // it is one of the first so many reports
}

func faultMoments() []faultMoment {
	below := func(f *faultProject, dirs ...string) []string {
		for _, dir := range dirs {
			f.walk(dir, func(path string, entry fs.DirEntry) {
				if entry.IsDir() {
					dirs = append(dirs, path)
				}
			})
		}
		return dirs
	}
	return []faultMoment{
		{"hashing", func(f *faultProject) []string { return []string{f.Path("src")} }, unix.IN_ACCESS, 2},
		{"running", func(f *faultProject) []string { return []string{f.Env["MARKS"]} }, unix.IN_MODIFY, 3},
		{"storing", func(f *faultProject) []string { return []string{f.store("tmp")} }, unix.IN_CREATE, 20},
		{"delivering", func(f *faultProject) []string { return below(f, f.Path("out")) }, unix.IN_MOVE | unix.IN_DELETE, 6},
		{"displacing", func(f *faultProject) []string { return []string{f.Path(".tq/displaced")} }, unix.IN_CREATE, 1},
		{"evicting", func(f *faultProject) []string { return below(f, f.store("blobs"), f.store("results")) }, unix.IN_DELETE, 3},
		{"saving its state", func(f *faultProject) []string { return []string{f.Path(".tq")} }, unix.IN_CREATE, 1},
	}
}

// watch returns a channel that is closed at the moment, and a function that ends the watch.
func (f *faultProject) watch(moment faultMoment) (<-chan time.Time, func()) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	f.must(err)
	for _, dir := range moment.folders(f) {
		f.must(os.MkdirAll(dir, 0o777))
		_, err := unix.InotifyAddWatch(fd, dir, moment.events)
		f.must(err)
	}
	reports, count, come := os.NewFile(uintptr(fd), "inotify"), 1+f.IntN(moment.within), make(chan time.Time)
	go func() {
		const usualReport = unix.SizeofInotifyEvent + 16
		for buffer := make([]byte, 4096); count > 0; {
			n, err := reports.Read(buffer)
			if err != nil {
				return
			}
			count -= max(1, n/usualReport)
		}
		close(come)
	}()
	return come, func() { reports.Close() }
}

// during starts a run, and calls strike if the moment comes before the run ends.
func (f *faultProject) during(moment <-chan time.Time, strike func(*os.Process), args ...string) (out tqtest.Output, killed bool) {
	// A file, as a pipe would make Wait outlast tq's helpers.
	log, err := os.OpenFile(f.base+"/output", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	f.must(err)
	defer os.Remove(log.Name())
	defer log.Close()
	cmd := f.Command(tqtest.Binary(f.t), append([]string{"run"}, args...)...)
	cmd.Stdout, cmd.Stderr = log, log
	f.must(cmd.Start())
	ended := make(chan struct{})
	var striking sync.WaitGroup
	striking.Go(func() {
		select {
		case <-moment:
			strike(cmd.Process)
		case <-ended:
		}
	})
	_ = cmd.Wait()
	close(ended)
	striking.Wait()
	text, _ := os.ReadFile(log.Name())
	status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
	return tqtest.Output{Code: cmd.ProcessState.ExitCode(), Stdout: string(text)}, status.Signal() == unix.SIGKILL
}

func TestFaultKill(t *testing.T) {
	t.Parallel()
	isolatedAndInPlace(t, tqtest.Size(1, 4), func(f *faultProject) {
		f.Env["TQ_CACHE_SIZE"] = "900KiB" // two versions, so there are hits, misses and evictions
		moments, kills, total := faultMoments(), map[string]int{}, 0
		took := 100 * time.Millisecond
		kill := func(which int) {
			var args []string
			if f.IntN(8) == 0 {
				args = []string{"--no-cache"}
			}
			name, moment := "at any time", time.After(time.Duration(f.Int64N(int64(took))))
			if which < len(moments) {
				var stop func()
				name = moments[which].name
				moment, stop = f.watch(moments[which])
				defer stop()
			}
			f.fault = fmt.Sprintf("kill %d, %s", total+1, name)
			if _, killed := f.during(moment, func(tq *os.Process) { _ = tq.Kill() }, args...); killed {
				kills[name]++
				total++
			}
		}
		want := tqtest.Size(3, 125)
		missed := func(moment faultMoment) bool { return tqtest.Full() && kills[moment.name] == 0 }
		for round := f.IntN(len(moments)); total < want || slices.ContainsFunc(moments, missed); round++ {
			if round > 20*want {
				f.t.Fatalf("the runs end before they can be killed: %v", kills)
			}
			f.change()
			which := round % (len(moments) + 2)
			if which < len(moments) && moments[which].name == "displacing" || f.IntN(2) == 0 {
				f.scribble()
			}
			kill(which)
			if f.IntN(4) == 0 { // the run that clears up is killed too
				kill(len(moments))
			}
			if f.IntN(4) == 0 {
				f.change()
			}
			started := time.Now()
			f.next()
			took = (3*took + time.Since(started)) / 4
		}
		f.t.Logf("%d kills: %v", total, kills)
	})
}

// A run that waited for the killed one starts at once, while that one's step may still be writing.
func TestFaultKillWhileAnotherRunWaits(t *testing.T) {
	t.Parallel()
	f := newFaultProject(t, t.TempDir())
	f.Env["TQ_SANDBOX"], f.fault = "in-place", "a kill with a run waiting"
	for range tqtest.Size(1, 20) {
		f.Write("gen.sh", `echo > $MARKS/running; while :; do mkdir -p out/gen; : > out/gen/$((i = (i + 1) % 50)); done`)
		first := f.Command(tqtest.Binary(f.t), "run", "gen")
		come, stop := f.watch(faultMoment{folders: faultMoments()[1].folders, events: unix.IN_MODIFY, within: 1})
		f.must(first.Start())
		<-come
		stop()
		f.Write("gen.sh", faultGenerator)
		waits := faultMoment{folders: func(f *faultProject) []string { return []string{f.base} }, events: unix.IN_MODIFY, within: 1}
		come, stop = f.watch(waits) // until the second says that it waits
		out, _ := f.during(come, func(*os.Process) { _ = first.Process.Kill() })
		stop()
		_ = first.Wait()
		f.wantRight(out)
		f.wantTidy()
	}
}

func TestFaultStoreDeletedDuringARun(t *testing.T) {
	t.Parallel()
	f, moments := newFaultProject(t, t.TempDir()), faultMoments()[:4]
	f.next()
	for round := range tqtest.Size(1, 40) {
		f.Env["TQ_SANDBOX"] = []string{"", "in-place"}[f.IntN(2)]
		f.change()
		f.scribble()
		moment := moments[(round+2)%len(moments)]
		f.fault = "the store was deleted while " + moment.name
		come, stop := f.watch(moment)
		out, _ := f.during(come, func(*os.Process) { _ = os.RemoveAll(f.store()) })
		stop()
		f.wantRight(out)
		f.next()
	}
}
