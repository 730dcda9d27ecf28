package host

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// TestMain lets the test binary stand in for another run.
func TestMain(m *testing.M) {
	switch os.Getenv("HOST_TEST_ROLE") {
	case "":
		os.Exit(m.Run())
	case "slots":
		p, _ := Slots(os.Getenv)
		fmt.Println(p.Resize(8))
		defer p.Close()
	case "burn":
		for cpuTime() < 300*time.Millisecond {
			timeWork()
		}
		fmt.Println("burnt")
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func cpuTime() time.Duration {
	var u syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &u)
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}

// startRole starts cmd, and returns the first line that it prints.
func startRole(t *testing.T, cmd *exec.Cmd, env ...string) string {
	t.Helper()
	cmd.Env = env
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { stdin.Close(); _ = cmd.Wait() })
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(line)
}

func environment(dir, slots string) func(string) string {
	return func(name string) string { return map[string]string{"TQ_HOST_DIR": dir, "TQ_HOST_SLOTS": slots}[name] }
}

func pool(t *testing.T, dir, slots string) *Pool {
	t.Helper()
	p, err := Slots(environment(dir, slots))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func resize(t *testing.T, p *Pool, ask, want int) {
	t.Helper()
	if got := p.Resize(ask); got != want {
		t.Fatalf("Resize(%d) = %d, want %d", ask, got, want)
	}
}

func TestLatecomerGetsItsShare(t *testing.T) {
	dir := t.TempDir()
	first, second := pool(t, dir, "8"), pool(t, dir, "8")
	resize(t, first, 12, 12)
	resize(t, second, 12, 1)
	resize(t, first, 12, 4)
	resize(t, second, 12, 4)
	resize(t, second, 2, 2)
	resize(t, first, 12, 6)
	resize(t, second, 0, 0)
	resize(t, first, 12, 12)
	first.Close()
	resize(t, second, 12, 12)
}

func TestKilledRunFreesItsSlots(t *testing.T) {
	dir := t.TempDir()
	other := exec.Command(os.Args[0])
	if got := startRole(t, other, "HOST_TEST_ROLE=slots", "TQ_HOST_DIR="+dir, "TQ_HOST_SLOTS=8"); got != "8" {
		t.Fatalf("the first run got %s", got)
	}
	p := pool(t, dir, "8")
	resize(t, p, 8, 1)
	if err := other.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = other.Wait()
	resize(t, p, 8, 8)
}

func TestSlotsConverge(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		size := rapid.IntRange(1, 16).Draw(rt, "size")
		wants := rapid.SliceOfN(rapid.IntRange(1, 20), 2, 5).Draw(rt, "wants")
		dir := t.TempDir()
		pools, held := make([]*Pool, len(wants)), make([]int, len(wants))
		for i := range pools {
			pools[i] = pool(t, dir, strconv.Itoa(size))
			defer pools[i].Close()
		}
		for range 3 {
			for i, p := range pools {
				held[i] = p.Resize(wants[i])
			}
		}
		total, wanted := 0, 0
		for i, n := range held {
			total, wanted = total+n, wanted+wants[i]
			for _, other := range held {
				if n < 1 || n > wants[i] || n < wants[i] && other > n+1 {
					rt.Fatalf("unfair: %v", held)
				}
			}
		}
		if total != max(len(wants), min(size, wanted)) {
			rt.Fatalf("the runs hold %v", held)
		}
	})
}

func TestWithoutSharing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "host")
	resize(t, pool(t, dir, "2"), 0, 0)
	resize(t, pool(t, dir, "off"), 9, 9)
	if _, err := os.Stat(dir); err == nil {
		t.Error("a pool that is off or unused made its folder")
	}

	unusable := filepath.Join(os.DevNull, "host")
	resize(t, pool(t, unusable, "2"), 9, 9)
	resize(t, pool(t, unusable, "2"), 9, 9)
	if _, release, err := Ports(environment(unusable, ""), 2); err != nil {
		t.Error(err)
	} else {
		release()
	}
	Calibrate(environment(unusable, ""))
	if _, ok := Slowdown(environment(unusable, "")); ok {
		t.Error("a slowdown, with nowhere to keep the usual figure")
	}

	for _, bad := range []string{"0", "-1", "many"} {
		if _, err := Slots(environment(dir, bad)); err == nil || !strings.Contains(err.Error(), "TQ_HOST_SLOTS") {
			t.Errorf("%s: %v", bad, err)
		}
	}
}

func TestPortsNeverCollide(t *testing.T) {
	getenv := environment(t.TempDir(), "")
	ephemeral := ephemeralPorts()
	var taken sync.Map
	var wg sync.WaitGroup
	for n := 1; n <= 60; n++ {
		wg.Go(func() {
			base, release, err := Ports(getenv, n)
			if err != nil {
				t.Error(err)
				return
			}
			t.Cleanup(release)
			for port := base; port < base+n; port++ {
				if _, twice := taken.LoadOrStore(port, true); twice || ephemeral.first >= 22000 && port >= ephemeral.first {
					t.Errorf("port %d is given twice, or is ephemeral", port)
				}
			}
		})
	}
	wg.Wait()
	if _, _, err := Ports(getenv, maxPorts+1); err == nil {
		t.Error("no limit")
	}
}

func TestPortsHeldOrInUse(t *testing.T) {
	dir := t.TempDir()
	base, release, err := Ports(environment(dir, ""), portsPerBlock)
	if err != nil {
		t.Fatal(err)
	}
	block := portRange{base, base + portsPerBlock - 1}
	if _, _, err := reservePorts(dir, block, 1); err == nil {
		t.Error("got a block that is held")
	}
	release()
	l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(base+1))
	if err != nil {
		t.Fatal(err)
	}
	if _, _, err := reservePorts(dir, block, 2); err == nil {
		t.Error("got a port that is in use")
	}
	l.Close()
	if _, release, err = reservePorts(dir, block, 2); err != nil {
		t.Fatal(err)
	}
	release()
}

func TestUsablePorts(t *testing.T) {
	for ephemeral, want := range map[portRange]portRange{
		{32768, 60999}: {20000, 29999},
		{25000, 65535}: {20000, 24999},
		{10000, 60000}: {60001, 65535},
		{10000, 65535}: {1024, 9999},
		{1024, 65535}:  {20000, 29999},
	} {
		if got := usablePorts(ephemeral); got != want {
			t.Errorf("beside %v: %v, want %v", ephemeral, got, want)
		}
	}
}

func TestSlowdown(t *testing.T) {
	dir := t.TempDir()
	getenv, path := environment(dir, ""), filepath.Join(dir, speedFile)
	if _, ok := Slowdown(getenv); ok {
		t.Error("a slowdown before any figure")
	}
	// No machine does the work in a nanosecond, so this figure makes any look slow.
	if err := os.WriteFile(path, []byte("1\n"), 0o666); err != nil {
		t.Fatal(err)
	}
	Calibrate(getenv)
	if ratio, ok := Slowdown(getenv); !ok || ratio < 1e6 {
		t.Errorf("against a recent figure: %v, %v", ratio, ok)
	}
	if err := os.Chtimes(path, time.Time{}, time.Now().Add(-2*speedLifetime)); err != nil {
		t.Fatal(err)
	}
	Calibrate(getenv)
	if ratio, ok := Slowdown(getenv); !ok || ratio <= 0 || ratio >= 1e6 {
		t.Errorf("against a renewed figure: %v, %v", ratio, ok)
	}
}

func TestMeterCountsDescendants(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has the /proc that the meter reads")
	}
	m := StartMeter()
	// One grandchild ends and is reaped; the other lives on.
	startRole(t, exec.Command("/bin/sh", "-c", `"$0" </dev/null >/dev/null; "$0"; :`, os.Args[0]), "HOST_TEST_ROLE=burn")
	now, err := readUsage(nil)
	if err != nil {
		t.Fatal(err)
	}
	if others := now.tree - cpuTime().Seconds(); others < 0.5 {
		t.Errorf("descendants used %.2f s of processor time, want the 0.6 s that they burnt", others)
	}
	if loads := m.Stop(); len(loads) == 0 || loads[0].Run <= 0 {
		t.Errorf("loads are %v", loads)
	}
}

func BenchmarkResize(b *testing.B) {
	getenv := environment(b.TempDir(), "8")
	var p *Pool
	for range 4 {
		p, _ = Slots(getenv)
		p.Resize(4)
		defer p.Close()
	}
	for b.Loop() {
		p.Resize(4)
	}
}
