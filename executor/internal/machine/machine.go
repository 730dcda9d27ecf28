// Package machine says how steps can run on this machine, and owns the sandbox that runs them.
package machine

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/tq/tq/executor/internal/sandbox"
	"github.com/tq/tq/executor/internal/scratch"
	"github.com/tq/tq/internal/command"
)

// Notes keeps a little text from one run to the next.
type Notes interface {
	Note(name string) string
	SetNote(name, text string)
}

// A Machine starts no process until a step must run, or nothing is known of what it can do.
type Machine struct {
	scratch  *scratch.Dir
	notes    Notes
	options  sandbox.Options
	required bool // TQ_SANDBOX=namespaces

	start sync.Once
	pool  *sandbox.Pool
	err   error

	probing      sync.WaitGroup
	warm, closed sync.Once
}

// New reads TQ_SANDBOX and TQ_OBSERVE.
func New(dir *scratch.Dir, notes Notes, getenv func(string) string) (*Machine, error) {
	m := &Machine{scratch: dir, notes: notes, options: sandbox.Options{Root: dir.Root}}
	switch value := getenv("TQ_SANDBOX"); value {
	case "", "namespaces", "in-place":
		m.options.InPlace, m.required = value == "in-place", value == "namespaces"
	default:
		return nil, fmt.Errorf("TQ_SANDBOX=%q is neither namespaces nor in-place", value)
	}
	switch value := getenv("TQ_OBSERVE"); value {
	case "", "1", "0":
		m.options.NoObserve = value == "0"
	default:
		return nil, fmt.Errorf("TQ_OBSERVE=%q is neither 0 nor 1", value)
	}
	return m, nil
}

// Sandbox returns the pool that runs commands.
func (m *Machine) Sandbox() (*sandbox.Pool, error) {
	m.start.Do(func() {
		if m.options.Scratch, m.err = m.scratch.NewFolder(); m.err == nil {
			m.pool = sandbox.New(m.options)
		}
	})
	return m.pool, m.err
}

// Close ends the sandbox's helpers. It may be called twice.
func (m *Machine) Close() (err error) {
	m.probing.Wait()
	m.start.Do(func() { m.err = errors.New("the sandbox is closed") })
	if m.pool != nil {
		m.closed.Do(func() { err = m.pool.Close() })
	}
	return err
}

// Probe tries what the sandbox can do, once.
func (m *Machine) Probe() sandbox.Abilities {
	pool, err := m.Sandbox()
	if err != nil {
		cannot := sandbox.Ability{Cause: err.Error(), Remedy: "make the checkout writable"}
		return sandbox.Abilities{Isolate: cannot, Observe: cannot, Landlock: cannot}
	}
	return pool.Abilities()
}

// Abilities is the short form of Probe.
func (m *Machine) Abilities() (isolates, observes bool) {
	can := m.Probe()
	return can.Isolate.OK, can.Observe.OK
}

const abilitiesNote = "sandbox"

// Identity differs whenever the abilities are likely to.
func (m *Machine) Identity() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	host, _ := os.Hostname()
	return fmt.Sprint(strings.TrimSpace(string(boot)), host, os.Geteuid(), m.options.InPlace, m.required, m.options.NoObserve, ":")
}

// LastKnown says in words how steps run here, as the last probe found.
func (m *Machine) LastKnown() string {
	if words, ok := strings.CutPrefix(m.notes.Note(abilitiesNote), m.Identity()); ok {
		return words
	}
	return m.describe()
}

func (m *Machine) describe() string {
	isolates, observes := m.Abilities()
	words := map[bool]string{true: "isolated", false: "in place"}[isolates] + map[bool]string{true: " and observed", false: " and unobserved"}[observes]
	m.notes.SetNote(abilitiesNote, m.Identity()+words)
	return words
}

// leastOpenFiles is what the sandbox needs.
const leastOpenFiles = 256

// Ready is called before steps run. It warns of what the machine could do with other settings.
func (m *Machine) Ready(warn func(string)) error {
	if most := command.MostOpenFiles(); most < leastOpenFiles {
		return fmt.Errorf("the limit on open files is %d, and running a step needs %d; raise it with ulimit -n", most, leastOpenFiles)
	}
	can := m.Probe()
	if m.err != nil {
		return m.err
	}
	m.describe()
	if m.required && !can.Isolate.OK {
		return fmt.Errorf("TQ_SANDBOX=namespaces, but %s; %s", can.Isolate.Cause, can.Isolate.Remedy)
	}
	if !can.Isolate.OK && !can.Isolate.Never && !m.options.InPlace {
		warn(fmt.Sprintf("steps run in place, with nothing hidden: %s; %s", can.Isolate.Cause, can.Isolate.Remedy))
	}
	if !can.Observe.OK && !can.Observe.Never && !m.options.NoObserve {
		warn(fmt.Sprintf("steps run unobserved, keyed by the whole tree: %s; %s", can.Observe.Cause, can.Observe.Remedy))
	}
	return nil
}

// Warm starts the sandbox in the background.
func (m *Machine) Warm() { m.warm.Do(func() { m.probing.Go(func() { m.Probe() }) }) }

// ProbeIfUnknown starts a probe in the background, unless an earlier run's still holds.
func (m *Machine) ProbeIfUnknown() { m.probing.Go(func() { m.LastKnown() }) }
