package actions

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/cas"
)

// unobservedOnWorker is why a step that an engine runs is not observed.
const unobservedOnWorker = "a worker does not observe"

// NeedsThisMachine returns the argument that keeps the step from a worker, or "".
func (s *Step) NeedsThisMachine() string {
	switch {
	case s.Local:
		return "local = True"
	case !s.Sandbox:
		return "sandbox = False"
	case s.Network:
		return "network = True"
	case len(s.Secrets) > 0:
		return "secrets"
	case len(s.Writable) > 0:
		return "writable"
	case len(s.UnkeyedInputs) > 0:
		return "unkeyed_inputs"
	case s.Ports > 0:
		return "ports"
	case s.AutoOutputs:
		return `outputs = "auto"`
	}
	return ""
}

// OnWorker reports whether the action is that of a run on an engine's worker. Its
// base differs from that of a run here, so neither takes the other's results.
func (a *Action) OnWorker() bool {
	return a.Engine != "" && !a.keptHere && a.step.NeedsThisMachine() == ""
}

// Here returns the action of the same step on this machine.
func (a *Action) Here() *Action { return &Action{Cache: a.Cache, step: a.step, keptHere: true} }

// worker stands in the key for this machine's system and tools, and is "" for a run here.
func (a *Action) worker() string {
	switch {
	case !a.OnWorker():
		return ""
	case len(a.Project.Platform) == 0:
		return a.Engine // nothing else tells its workers from another's
	}
	return "any of the platform"
}

// A Shipment is what a worker needs to run a step.
type Shipment struct {
	Launch *Launch
	// Files is all that the step may see. Each file lies at its path in the checkout.
	Files *cas.Folder
	// Wanted is the paths that hold its outputs and test reports. None lies within another.
	Wanted []string
}

// Ship is Launch for an action that is OnWorker.
func (a *Action) Ship(ctx context.Context) (*Shipment, error) {
	if err := a.prepare(); err != nil {
		return nil, err
	}
	base, reads, v, err := a.look(ctx, unobservedOnWorker, 0)
	if err != nil {
		return nil, err
	}
	if _, node, _, reached := v.view.locate(a.step.Dir); !reached || v.view.r.Stat(node).Kind != files.Dir {
		return nil, fmt.Errorf("dir: %s is not a folder of the workspace", a.step.Dir)
	}
	folders := &draft{}
	for _, path := range append([]string{a.step.Dir}, a.step.Caches...) {
		if path != "." {
			folders.at(path)
		}
	}
	l := &Launch{Env: a.keyedEnv(), Unobserved: unobservedOnWorker, Needed: base.inputs}
	for _, name := range a.matchingEnv(a.step.UnkeyedEnv) {
		if _, set := l.Env[name]; !set {
			l.Env[name] = a.env[name]
		}
	}
	a.before = &attempt{Launch: l, base: base, reads: reads, tick: files.TickAfter(a.opened), started: time.Now()}
	return &Shipment{Launch: l, Files: folders.folder().Merge(merged(v.views)).Merge(base.inputs), Wanted: a.wanted()}, nil
}

func (a *Action) wanted() []string {
	starts := map[string]bool{}
	for _, p := range a.owners().outputs[a.step].include {
		starts[p.Prefix()] = true
	}
	if _, glob, inFiles := strings.Cut(a.step.TestReport, ":"); inFiles {
		p, _ := pattern.Parse(glob) // the WORKSPACE was checked when it was loaded
		starts[p.Prefix()] = true
	}
	if starts["."] {
		return []string{"."}
	}
	var paths []string
	for path := range starts {
		if !slices.ContainsFunc(slices.Collect(upwards(filepath.Dir(path))), func(dir string) bool { return starts[dir] }) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}
