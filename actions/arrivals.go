package actions

import (
	"slices"
	"sync"
)

// arrivals is the declared outputs that this run has put in place, in order. One that a
// wildcard matches cannot be hidden before it has a name, so a step under way may see it.
type arrivals struct {
	mu    sync.Mutex
	paths []string
}

func (a *arrivals) add(path string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.paths = append(a.paths, path)
}

func (a *arrivals) sofar() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clip(a.paths)
}

// Glimpsed returns an output that arrived while the step ran, and that it saw, or
// if unobserved could have seen, though it does not need its maker. The next Launch hides it.
func (a *Action) Glimpsed(trace *Trace) string {
	if !trace.Isolated || a.step.AutoOutputs || a.OnWorker() {
		return ""
	}
	v, seen := a.newView(a.tree.Reader()), sync.OnceValue(trace.existing)
	for _, path := range a.arrivals.sofar()[a.before.arrived:] {
		if owner := a.owners().of(path); owner == a.step || a.needs[owner] || a.before.hides(path) || v.unkeyedAt(path) {
			continue
		}
		if !trace.Observed || seen()[join(a.root, path)] {
			return path
		}
	}
	return ""
}

func (h Hiding) hides(path string) bool {
	if h.Mask != nil {
		if masked, covered := h.Mask.covering(path); covered && !slices.Contains(h.Unhide, masked) {
			return true
		}
	}
	return withinAny(path, h.Hide)
}

// existing returns the absolute paths that the step found, by name or in a listing.
func (t *Trace) existing() map[string]bool {
	found := map[string]bool{}
	for _, access := range t.Accesses {
		found[access.Path] = found[access.Path] || access.Exists
		for name := range access.Entries {
			found[join(access.Path, name)] = true
		}
	}
	return found
}
