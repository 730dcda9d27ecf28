package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A sample is one timed command.
type sample struct {
	wall   time.Duration
	busy   time.Duration // of all the machine's processors; 0 where that cannot be read
	peak   int64         // bytes, of its largest process
	output string
}

// cleanEnv is the user's environment without the variables that would change tq's cache policy.
func cleanEnv(more ...string) []string {
	env := []string{"TQ_CI=off", "TQ_HOST_SLOTS=off"}
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "TQ_") && !strings.HasPrefix(variable, "GITHUB_") {
			env = append(env, variable)
		}
	}
	return append(env, more...)
}

func measure(dir string, env []string, args ...string) (sample, error) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, cleanEnv(env...)
	start, busy := time.Now(), machineBusy()
	out, err := cmd.CombinedOutput()
	s := sample{wall: time.Since(start), busy: machineBusy() - busy, output: string(out)}
	if err != nil {
		return s, fmt.Errorf("%q in %s: %w\n%s", args, dir, err, out[max(len(out)-2000, 0):])
	}
	s.peak = cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "linux" { // which counts in KiB
		s.peak <<= 10
	}
	return s, nil
}

// machineBusy is the processor time that the machine has used. It takes in the sandbox's helpers, for which tq does not wait.
func machineBusy() time.Duration {
	var user, nice, system, idle, waiting, interrupts, soft time.Duration
	stat, _ := os.ReadFile("/proc/stat")
	_, _ = fmt.Sscanf(string(stat), "cpu %d %d %d %d %d %d %d", &user, &nice, &system, &idle, &waiting, &interrupts, &soft)
	return (user + nice + system + interrupts + soft) * 10 * time.Millisecond
}

func shell(dir, script string, args ...string) error {
	_, err := measure(dir, nil, append([]string{"sh", "-ec", script, "sh"}, args...)...)
	return err
}

func gitCommit(dir string) error {
	return shell(dir, "git init -q -b master; git add -A; git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 commit -qm bench")
}

// syncDisk flushes pending writes, so that one case does not pay for the set-up of another.
func syncDisk() { syscall.Sync() }

type samples []sample

func (s samples) median() float64 {
	walls := make([]time.Duration, len(s))
	for i := range s {
		walls[i] = s[i].wall
	}
	slices.Sort(walls)
	return (walls[(len(walls)-1)/2] + walls[len(walls)/2]).Seconds() / 2
}

func (s samples) peakMiB() (peak int64) {
	for i := range s {
		peak = max(peak, s[i].peak>>20)
	}
	return peak
}

// stepsRun returns how many steps the last run in a checkout executed.
func stepsRun(dir string) (int, error) {
	table, err := os.ReadFile(filepath.Join(dir, ".tq/last/steps.tsv"))
	return strings.Count(string(table), "\tPASS\t"), err
}

// runTQ times tq run with two jobs, and checks how many steps it executed.
func (b *bench) runTQ(dir, store string, ran int, args ...string) (sample, error) {
	s, err := measure(dir, []string{"TQ_CACHE_DIR=" + store}, append([]string{b.tq, "run", "-j2"}, args...)...)
	if err != nil {
		return s, err
	}
	if got, err := stepsRun(dir); err != nil || got != ran {
		return s, fmt.Errorf("tq ran %d steps, not %d (%v):\n%s", got, ran, err, s.output) //nolint:errorlint // err may be nil
	}
	return s, nil
}

func writeFiles(dir string, files map[string]string) error {
	for path, content := range files {
		path = filepath.Join(dir, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
			return err
		}
	}
	return nil
}
