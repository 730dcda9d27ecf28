package actions

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/cas"
)

// An Action is one step in one run. It serves one goroutine at a time.
type Action struct {
	*Cache
	step     *Step
	keptHere bool // though a worker could run it

	defined     [32]byte
	prepared    bool
	inputs      patternSet
	visible     patternSet
	unkeyed     patternSet
	unkeyedHost []string
	needs       map[*Step]bool // direct or not

	before *attempt // set by Launch
}

// Action returns the action of one of the project's steps.
func (c *Cache) Action(step *Step) *Action { return &Action{Cache: c, step: step} }

// prepare does what Recall can do without.
func (a *Action) prepare() error {
	if a.prepared {
		return nil
	}
	var unkeyed []string
	for _, path := range a.step.UnkeyedInputs {
		if filepath.IsAbs(path) || strings.HasPrefix(path, "~/") {
			a.unkeyedHost = append(a.unkeyedHost, a.hostPath(path))
		} else {
			unkeyed = append(unkeyed, path)
		}
	}
	var outputs patternSet
	for set, texts := range map[*patternSet][]string{&a.inputs: a.step.Inputs, &a.visible: a.step.Visible, &a.unkeyed: unkeyed, &outputs: a.step.Outputs} {
		var err error
		if *set, err = parsePatterns(texts); err != nil {
			return fmt.Errorf("%s: step %q: %w", a.step.Pos, a.step.Name, err)
		}
	}
	a.needs = map[*Step]bool{}
	for queue := slices.Clone(a.step.Needs); len(queue) > 0; queue = queue[1:] {
		if !a.needs[queue[0]] {
			a.needs[queue[0]] = true
			queue = append(queue, queue[0].Needs...)
		}
	}
	a.prepared = true
	return nil
}

// takes reports whether the step may take a result in this run.
func (a *Action) takes() bool { return a.step.Cache && len(a.Policy.Take) > 0 }

// inPlace reports whether the step runs here with nothing hidden.
func (a *Action) inPlace() bool {
	if !a.step.Sandbox {
		return true
	}
	isolates, _ := a.Abilities()
	return !isolates
}

// Unobserved says why the step runs unobserved here, or "" if it is observed.
func (a *Action) Unobserved() string {
	if a.OnWorker() {
		return unobservedOnWorker
	}
	if !a.step.Observe {
		return unobservedByChoice
	}
	if _, observes := a.Abilities(); !observes {
		return unobservedHere
	}
	if r := a.state.get(a.step.Name); r.conflict != "" && r.conflicts == a.commandDigest() {
		return r.conflict
	}
	return ""
}

// The causes of an unobserved run, other than a conflict with the observer.
const (
	unobservedByChoice = "observe = False"
	unobservedHere     = "this machine cannot observe"
)

// SetConflict remembers that the step's command cannot live with the observer.
func (a *Action) SetConflict(reason string) {
	a.state.update(a.step.Name, func(r *record) { r.conflict, r.conflicts = reason, a.commandDigest() })
}

func (a *Action) commandDigest() [32]byte {
	return cas.Sum([]byte(strings.Join(a.step.Cmd, "\x00"))).Hash
}

// newView returns the step's view, as yet without its declared inputs.
func (a *Action) newView(r *files.Reader) *view {
	v := a.cloneView(r)
	v.grants = grants{
		everything: a.step.AutoOutputs,
		step:       a.step, needs: a.needs, named: map[string]bool{},
		visible: []patternSet{a.visible}, unkeyed: a.unkeyed,
		mounts: a.step.Caches, tools: &toolPaths{action: a},
	}
	// Nobody can say what such a step made, so those that need it see all that it might have.
	for need := range a.needs {
		v.ignoredToo = v.ignoredToo || need.AutoOutputs
	}
	for _, path := range a.step.Writable {
		if inside, ok := a.relative(a.hostPath(path)); ok {
			v.mounts = append(slices.Clip(v.mounts), inside)
		}
	}
	if a.storeInside != "" {
		v.mounts = append(slices.Clip(v.mounts), a.storeInside)
	}
	v.name(a.step.Dir)
	return v
}

func (v *view) name(path string) {
	for above := range upwards(path) {
		if v.named[above] {
			break
		}
		v.named[above] = true
	}
}

// with returns the view with other grants, on the same reader.
func (v *view) with(change func(*grants)) *view {
	other := newView(v.Checkout, v.r)
	other.owners, other.store, other.grants = v.owners, v.store, v.grants
	change(&other.grants)
	return other
}
