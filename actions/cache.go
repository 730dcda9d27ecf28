package actions

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/disk"
)

// Config is what a Cache works with.
type Config struct {
	Project *Project
	Policy  scope.Policy
	ModeEnv map[string]string
	Store   *disk.Store
	Remote  cas.Store // may be nil
	Engine  string    // the address of the service that runs steps, or ""

	// Abilities says whether steps can be isolated and observed here. It is asked
	// only when the answer matters, and Machine differs whenever the answer might.
	Abilities func() (isolates, observes bool)
	Machine   func() string

	// Ask runs a tool's own command in a folder, with the user's environment and
	// the given PATH, and returns what it printed.
	Ask func(ctx context.Context, dir, path string, args []string) (string, error)
	// Scratch returns an empty folder, which is emptied again when the run ends.
	Scratch func(name string) (string, error)
	// Warn hears of trouble that changes no verdict. It may hear of one twice.
	Warn func(text string)
}

// A Cache finds and stores the results of one run's steps. It is safe for concurrent use.
type Cache struct {
	*Checkout
	Config
	storeInside string // the store's place in the workspace, if it has one
	storePath   func() string
	setting     func() [32]byte
	owners      func() *owners
	toolNames   func() toolNames

	maskMu sync.Mutex
	mask   *Mask
	// rewritten is set once a step may have changed files that are not declared outputs.
	rewritten atomic.Bool
	// deliveries grows before and after tq changes the checkout.
	deliveries atomic.Int64

	storeIdentity atomic.Pointer[string]
	working       chan struct{}

	shared   sync.Map // what steps work out alike, by its own type of key
	written  sync.Map // the small blobs that this run has stored
	held     heldCaches
	transfer transfers
}

// NewCache waits until the checkout has been looked over.
func NewCache(checkout *Checkout, config Config) *Cache {
	c := &Cache{Checkout: checkout, Config: config, working: make(chan struct{}, 2*runtime.GOMAXPROCS(0))}
	c.setting = sync.OnceValue(c.digestSetting)
	c.owners = sync.OnceValue(func() *owners { return newOwners(c.Project.Steps) })
	c.toolNames = sync.OnceValue(c.findToolNames)
	c.storePath = sync.OnceValue(func() string { return realPath(c.Store.Dir()) })
	c.storeInside, _ = c.relative(c.storePath())
	<-checkout.scanned
	return c
}

// Work does something that reads or writes many files, a few such things at a time.
// Hundreds of lookups may wait on a remote, and would each take a thread and buffers.
func (c *Cache) Work(do func()) {
	c.working <- struct{}{}
	defer func() { <-c.working }()
	do()
}

// Close waits for the uploads, and lets go of the caches.
func (c *Cache) Close() {
	c.transfer.uploads.Wait()
	for _, release := range c.held.release {
		release()
	}
}

// realPath resolves the links in as much of a path as exists.
func realPath(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	if dir, name := split(path); os.IsPathSeparator(path[0]) && name != "" {
		return join(realPath(dir), name)
	}
	return path
}

func (c *Cache) cloneView(r *files.Reader) *view {
	v := newView(c.Checkout, r)
	v.owners, v.store = c.owners(), c.storeInside
	return v
}

// A finding is something that many steps work out alike, with what it rests on.
type finding[T any] struct {
	mu    sync.Mutex
	value T
	basis files.Basis
	known bool
}

// share returns what find gives, which it asks again only when its basis has fallen.
func share[T any](c *Cache, key any, find func(*files.Reader) (T, files.Basis, error)) (T, files.Basis, error) {
	entry, ok := c.shared.Load(key)
	if !ok {
		entry, _ = c.shared.LoadOrStore(key, &finding[T]{})
	}
	f := entry.(*finding[T])
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.known || !f.basis.Stands() {
		value, basis, err := find(c.tree.Reader())
		if err != nil {
			return value, basis, err
		}
		f.value, f.basis, f.known = value, basis, true
	}
	return f.value, f.basis, nil
}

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

// hostPath resolves a path that the WORKSPACE gives on the host.
func (c *Cache) hostPath(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = filepath.Join("/", c.env["HOME"], rest)
	}
	return realPath(filepath.Clean(path))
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
