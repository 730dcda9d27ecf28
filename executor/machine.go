package executor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/executor/internal/sandbox"
)

// machine is the sandbox of one workspace. It starts no process until a step must
// run, or nothing is known of what the machine can do.
type machine struct {
	*Workspace
	options  sandbox.Options
	required bool // TQ_SANDBOX=namespaces

	start sync.Once
	pool  *sandbox.Pool
	err   error
	masks sync.Map

	chores sync.WaitGroup
	closed sync.Once
}

func newMachine(w *Workspace) (*machine, error) {
	m := &machine{Workspace: w, options: sandbox.Options{Root: w.scratch.root}}
	switch value := w.options.Getenv("TQ_SANDBOX"); value {
	case "", "namespaces", "in-place":
		m.options.InPlace, m.required = value == "in-place", value == "namespaces"
	default:
		return nil, fmt.Errorf("TQ_SANDBOX=%q is neither namespaces nor in-place", value)
	}
	switch value := w.options.Getenv("TQ_OBSERVE"); value {
	case "", "1", "0":
		m.options.NoObserve = value == "0"
	default:
		return nil, fmt.Errorf("TQ_OBSERVE=%q is neither 0 nor 1", value)
	}
	return m, nil
}

func (m *machine) sandbox() (*sandbox.Pool, error) {
	m.start.Do(func() {
		if m.options.Scratch, m.err = m.scratch.newFolder(); m.err == nil {
			m.pool = sandbox.New(m.options)
		}
	})
	return m.pool, m.err
}

func (m *machine) close() (err error) {
	m.chores.Wait()
	m.start.Do(func() { m.err = errors.New("the sandbox is closed") })
	if m.pool != nil {
		m.closed.Do(func() { err = m.pool.Close() })
	}
	return err
}

func (m *machine) probe() sandbox.Abilities {
	pool, err := m.sandbox()
	if err != nil {
		cannot := sandbox.Ability{Cause: err.Error(), Remedy: "make the checkout writable"}
		return sandbox.Abilities{Isolate: cannot, Observe: cannot, Landlock: cannot}
	}
	return pool.Abilities()
}

func (m *machine) abilities() (isolates, observes bool) {
	can := m.probe()
	return can.Isolate.OK, can.Observe.OK
}

const abilitiesNote = "sandbox"

// circumstances differs whenever the abilities are likely to.
func (m *machine) circumstances() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	host, _ := os.Hostname()
	return fmt.Sprint(strings.TrimSpace(string(boot)), host, os.Geteuid(), m.options.InPlace, m.required, m.options.NoObserve, ":")
}

// lastKnown says in words how steps run here, as the last probe found.
func (m *machine) lastKnown() string {
	if words, ok := strings.CutPrefix(m.checkout.Note(abilitiesNote), m.circumstances()); ok {
		return words
	}
	return m.describe()
}

func (m *machine) describe() string {
	isolates, observes := m.abilities()
	words := map[bool]string{true: "isolated", false: "in place"}[isolates] + map[bool]string{true: " and observed", false: " and unobserved"}[observes]
	m.checkout.SetNote(abilitiesNote, m.circumstances()+words)
	return words
}

// leastOpenFiles is what the sandbox needs. Go raises the soft limit to the hard one.
const leastOpenFiles = 256

// ready is called before steps run. It says once what the machine cannot do.
func (m *machine) ready() error {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil && files.Max < leastOpenFiles {
		return fmt.Errorf("the limit on open files is %d, and running a step needs %d; raise it with ulimit -n", files.Max, leastOpenFiles)
	}
	can := m.probe()
	if m.err != nil {
		return m.err
	}
	m.describe()
	if m.required && !can.Isolate.OK {
		return fmt.Errorf("TQ_SANDBOX=namespaces, but %s; %s", can.Isolate.Cause, can.Isolate.Remedy)
	}
	if !can.Isolate.OK && !m.options.InPlace {
		m.warn(fmt.Sprintf("steps run in place, with nothing hidden: %s; %s", can.Isolate.Cause, can.Isolate.Remedy))
	}
	if !can.Observe.OK && !m.options.NoObserve {
		m.warn(fmt.Sprintf("steps run unobserved, keyed by their inputs or else the whole tree: %s; %s", can.Observe.Cause, can.Observe.Remedy))
	}
	return nil
}

// mask returns the one sandbox.Mask that stands for a mask.
func (m *machine) mask(mask *actions.Mask) *sandbox.Mask {
	if mask == nil {
		return nil
	}
	same, _ := m.masks.LoadOrStore(mask, &sandbox.Mask{Paths: mask.Paths})
	return same.(*sandbox.Mask)
}

// askLimit bounds a tool's command, which may have to fetch a toolchain first.
const askLimit = 2 * time.Minute

// ask runs a tool's own command outside the sandbox.
func (w *Workspace) ask(ctx context.Context, dir, path string, args []string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	// The shell seeks the program in the step's PATH, which need not be tq's.
	cmd := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", `exec "$@"`, "sh"}, args...)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = dir, &stderr, time.Second
	cmd.Env = append(slices.Clone(w.options.Environ), "PATH="+path, "PWD="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.Output()
	if err != nil {
		first, _, _ := strings.Cut(strings.TrimSpace(stderr.String()), "\n")
		return "", fmt.Errorf("%s: %w: %.200s", filepath.Base(args[0]), err, first)
	}
	return string(out), nil
}
