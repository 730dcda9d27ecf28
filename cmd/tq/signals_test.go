package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

// The step's grandchild ignores signals, and holds a pipe open for as long as it lives.
func TestStopLeavesNoProcess(t *testing.T) {
	t.Parallel()
	tqtest.EachWay(t, tqtest.Ways, func(t *testing.T, way tqtest.Way) {
		var runs []*tqtest.Background
		var pipes []int
		for _, signal := range []os.Signal{syscall.SIGINT, syscall.SIGTERM} {
			gate := tqtest.NewGate(t, tqtest.TempDir(t))
			held := filepath.Join(gate.Dir, "pipe")
			command := fmt.Sprintf(`( (trap "" INT TERM HUP; exec 3>%s; %s; sleep 999) & wait) & wait`, held, gate.Pause())
			p := tqtest.New(t, map[string]string{"WORKSPACE": fmt.Sprintf(`step("s", cmd = %q, writable = [%q])`, command, gate.Dir)}).Use(way)
			tqtest.Check(t, syscall.Mkfifo(held, 0o666))
			pipe, err := syscall.Open(held, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
			tqtest.Check(t, err)
			t.Cleanup(func() { syscall.Close(pipe) })

			gate.Hold("s")
			run := p.Start(tqtest.Binary(t), "run")
			if !gate.Reached(run) {
				t.Fatal(run.Printed())
			}
			run.Signal(signal)
			gate.Resume()
			runs, pipes = append(runs, run), append(pipes, pipe)
		}
		for i, run := range runs {
			if out := run.Wait(); out.Code != 130 {
				t.Errorf("want exit 130, got %s", out)
			}
			// While the pipe has a writer the read fails with EAGAIN.
			if _, err := syscall.Read(pipes[i], []byte{0}); err != nil {
				t.Errorf("a process of the step is left: %v", err)
			}
		}
	})
}

func TestCheckoutsShareSlotsAndPorts(t *testing.T) {
	t.Parallel()
	shared := t.TempDir()
	p := tqtest.New(t, map[string]string{"WORKSPACE": fmt.Sprintf(`
for name in ["a", "b"]:
    step(name, ports = 10, sandbox = False, cache = False, writable = [%q],
         cmd = 'cd %[1]s; echo $TQ_PORT_BASE >>bases; until [ -e go ]; do sleep 0.05; done')`, shared)})
	p.OwnHost(t.TempDir())
	p.Env["TQ_HOST_SLOTS"] = "2"
	other := p.Clone()
	var bases []string
	awaitSteps := func(count int) {
		tqtest.Eventually(t, fmt.Sprint(count, " steps have started"), func() bool {
			text, _ := os.ReadFile(filepath.Join(shared, "bases"))
			bases = strings.Fields(string(text))
			return len(bases) >= count
		})
	}
	first := p.Start(tqtest.Binary(t), "run", "-j2")
	awaitSteps(2)
	second := other.Start(tqtest.Binary(t), "run", "-j2")
	awaitSteps(3) // each run always gets one slot
	var a, b, c int
	if n, _ := fmt.Sscan(strings.Join(bases, " "), &a, &b, &c); n != 3 || len(bases) != 3 || min(max(a-b, b-a), max(a-c, c-a), max(b-c, c-b)) < 10 {
		t.Fatalf("want three blocks of ten ports, got %v", bases)
	}

	first.Signal(syscall.SIGKILL)
	awaitSteps(4) // its slots now serve the other
	p.Write(filepath.Join(shared, "go"), "")
	if out := second.Wait(); out.Code != 0 {
		t.Fatal(out)
	}
}
