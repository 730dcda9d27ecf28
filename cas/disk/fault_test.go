package disk

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/tq/tq/cas"
)

const sharedLimit = 4 * unit

// TestWriterProcess is the child of TestFaultKilledWriters. It prints a line for each round.
func TestWriterProcess(t *testing.T) {
	dir := os.Getenv("TQ_TEST_WRITER_STORE")
	if dir == "" {
		t.Skip("runs only as a child process")
	}
	seed, _ := strconv.ParseUint(os.Getenv("TQ_TEST_WRITER_SEED"), 10, 64)
	random := rand.New(rand.NewPCG(seed, 0))
	for {
		s, n := openStore(t, dir, sharedLimit), random.IntN(50)
		cache, release, err := s.Cache(fmt.Sprint("cache", n%5))
		must(t, err)
		must(t, os.WriteFile(cache+"/object", content(n, unit/2), 0o666))
		digest := put(t, s, content(n, n*blockSize))
		putResult(t, s, fmt.Sprint(n), digest)
		if _, err := cas.ReadAll(t.Context(), s, digest); err != nil && !errors.Is(err, cas.ErrNotFound) {
			t.Fatal(err)
		}
		if !exists(cache + "/object") {
			t.Fatal("a held cache was evicted")
		}
		release()
		must(t, s.Trim(t.Context()))
		fmt.Println("round")
	}
}

func TestFaultKilledWriters(t *testing.T) {
	const writers = 4
	kills := 3
	if os.Getenv("TQ_TEST_FAULTS") == "full" {
		kills = 250
	}
	dir := t.TempDir()
	t.Run("writers", func(t *testing.T) {
		for writer := range writers {
			t.Run(fmt.Sprint(writer), func(t *testing.T) {
				t.Parallel()
				random := rand.New(rand.NewPCG(1, uint64(writer)))
				for range kills {
					killWriter(t, dir, random)
				}
			})
		}
	})
	s := run(t, dir, sharedLimit, steps(t, "a"))
	if report, err := s.Verify(t.Context(), false); err != nil || len(report.Damaged) > 0 {
		t.Errorf("%+v, %v", report, err)
	}
	_, err := s.Collect(t.Context(), sharedLimit)
	if left := files(t, s.path(tempDir)); err != nil || len(left) > 0 || sizeOf(t, s) > sharedLimit {
		t.Errorf("%d bytes and %v are left: %v", sizeOf(t, s), left, err)
	}
	wantSteps(t, s, "a")
}

func killWriter(t *testing.T, dir string, random *rand.Rand) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestWriterProcess$")
	cmd.Env = append(os.Environ(), "TQ_TEST_WRITER_STORE="+dir, fmt.Sprint("TQ_TEST_WRITER_SEED=", random.Uint64()))
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	lines := bufio.NewScanner(out)
	for rounds := 1 + random.IntN(15); rounds > 0 && lines.Scan() && lines.Text() == "round"; rounds-- {
	}
	if lines.Text() == "round" {
		content(0, random.IntN(2<<20)) // lets the writer get some way into its next round
		must(t, cmd.Process.Kill())
	}
	for lines.Scan() {
		if lines.Text() != "round" {
			t.Error(lines.Text())
		}
	}
	if err := cmd.Wait(); cmd.ProcessState.Exited() {
		t.Errorf("the writer ended by itself: %v", err)
	}
}
