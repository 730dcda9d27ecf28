package actions

import (
	"context"
	"crypto/sha256"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tq/tq/actions/internal/git"
	"github.com/tq/tq/actions/internal/reuse"

	"github.com/tq/tq/actions/internal/env"

	"github.com/tq/tq/actions/internal/checkout"
	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/fingerprint"
	"github.com/tq/tq/actions/internal/key"
	"github.com/tq/tq/actions/internal/launch"
	"github.com/tq/tq/actions/internal/outputs"
	"github.com/tq/tq/actions/internal/results"
	"github.com/tq/tq/actions/internal/toolchain"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/actions/internal/wire"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/internal/fsutil"
)

// Config is what a Cache works with.
type Config struct {
	Project *spec.Project
	Policy  scope.Policy
	ModeEnv map[string]string
	Store   *disk.Store
	Remote  cas.Remote // may be nil
	Engine  string     // the address of the service that runs steps, or ""

	// Abilities says whether steps can be isolated and observed here. It is asked
	// only when the answer matters, and Machine differs whenever the answer might.
	Abilities func() (isolates, observes bool)
	Machine   func() string
	// Ask runs a tool's own command in a folder, with the user's environment and
	// the given PATH, and returns what it printed.
	Ask func(ctx context.Context, dir, path string, args []string) (string, error)
	// EmptyCache returns an empty folder, which is emptied again when the run ends.
	EmptyCache func(name string) (string, error)
	NoReuse    bool // of the work inside steps
	// Killed is when a run began that was killed in this checkout, or zero.
	Killed time.Time
	// Warn hears of trouble that changes no verdict. It may hear of one twice.
	Warn func(text string)
}

// A Cache holds what the actions of one run share. It is safe for concurrent use.
type Cache struct {
	config   Config
	checkout *checkout.Checkout
	stores   *results.Stores
	tools    *toolchain.Host
	dirs     *launch.CacheDirs
	reuse    *reuse.Table

	// These are worked out when first needed, since a run with nothing to do needs only the first.
	settings func() [32]byte
	layout   func() *view.Layout
	tracker  func() *outputs.Tracker

	secrets func() []string // the values of all the project's

	fingerprints fingerprint.Shared
	stamps       files.Shared[cas.Digest, string]
	rewritten    atomic.Bool
	working      chan struct{}
}

// NewCache waits until the checkout has been looked over.
func NewCache(co *Checkout, config Config) *Cache {
	c := &Cache{config: config, checkout: co.get(), working: make(chan struct{}, 2*runtime.GOMAXPROCS(0))}
	c.stores = results.NewStores(config.Store, config.Remote, config.Project.Instance, config.Warn)
	c.reuse = &reuse.Table{Stores: c.stores, Disk: config.Store, Policy: config.Policy}
	c.tools = toolchain.NewHost(c.checkout, config.Project.Tools, config.Store, config.Ask)
	c.dirs = &launch.CacheDirs{Store: config.Store, StoreDir: fsutil.RealPath(config.Store.Dir()), Empty: config.EmptyCache}
	if len(config.Policy.Take) > 0 {
		c.dirs.Scope = config.Policy.Take[0]
	}
	c.fingerprints.MachineID = config.Store.Identity
	c.secrets = sync.OnceValue(func() []string { return env.ProjectSecrets(c.checkout, config.Project) })
	c.settings = sync.OnceValue(func() [32]byte { return digestSettings(config, c.checkout.Env, c.secrets()) })
	c.layout = sync.OnceValue(func() *view.Layout {
		l := view.NewLayout(c.checkout, config.Project, c.dirs.StoreDir)
		outputs.MarkBuiltByHand(l, config.Project, func() bool {
			isolates, _ := config.Abilities()
			return !isolates
		})
		return l
	})
	c.tracker = sync.OnceValue(func() *outputs.Tracker { return &outputs.Tracker{Layout: c.layout(), Rewritten: &c.rewritten} })
	for _, step := range config.Project.Steps {
		if !config.Killed.IsZero() {
			Plan(c, step).Claim().Doubt(config.Killed)
		}
	}
	return c
}

// PrefetchMemos checks the store's entries behind the memos of steps, which depends on no other step.
func (c *Cache) PrefetchMemos(steps []*spec.Step) {
	for _, step := range slices.Backward(steps) { // FastLookup starts from the other end
		if m := c.checkout.State.Record(step.Title()).Memo; m != nil && len(c.config.Policy.Take) > 0 {
			m.EntriesValid(c.config.Store.ResultStamp)
		}
	}
}

// Warm works out what the first run of a step would need, for a caller that has to wait anyway.
func (c *Cache) Warm() {
	if c.config.Policy.Write != "" {
		go c.commit()
	}
	c.tracker().Masker.Mask(c.layout())
}

func (c *Cache) commit() string {
	if commit := c.config.Policy.Commit; commit != "" {
		return commit
	}
	return c.checkout.Head()
}

// Throttle does something that reads or writes many files, a few such things at a time.
// Hundreds of lookups may wait on a remote, and would each take a thread and buffers.
func (c *Cache) Throttle(do func()) {
	c.working <- struct{}{}
	defer func() { <-c.working }()
	do()
}

// CopyBlob writes a blob of a result to an empty file. One that the disk has lost is fetched again.
func (c *Cache) CopyBlob(ctx context.Context, of *Result, digest cas.Digest, to *os.File) error {
	return c.stores.CopyBlob(ctx, of.Scope, digest, to)
}

// Rewritten reports whether this run may have changed files that are not declared outputs.
func (c *Cache) Rewritten() bool { return c.rewritten.Load() }

// DropCaches gives later steps empty caches in place of the store's.
func (c *Cache) DropCaches() { c.dirs.Drop() }

// Close waits for the uploads, and lets go of the caches.
func (c *Cache) Close() {
	c.stores.Wait()
	c.dirs.Close()
}

// digestSettings digests what all steps' lookups depend on, other than files and the store.
func digestSettings(config Config, vars map[string]string, secrets []string) [32]byte {
	project := config.Project
	out := &wire.Writer{Data: make([]byte, 0, 64*len(project.Steps)+4096)}
	out.Strings([]string{key.Salt, config.Machine(), config.Store.Dir(), project.Instance, string(config.Policy.Write)})
	for _, s := range config.Policy.Take {
		out.String(string(s))
	}
	out.Map(project.Platform)
	out.Strings(secrets)
	for _, name := range []string{"PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"} {
		out.String(vars[name])
	}
	for _, tool := range project.Tools {
		toolchain.WriteDefinition(out, tool, vars)
	}
	// What a step sees depends on the others' outputs, and on whom it needs.
	for _, step := range project.Steps {
		out.String(step.Name)
		out.Strings(step.Outputs)
		out.Bool(step.AutoOutputs && !step.Invocation.Write) // for one run, that changes nothing that the others see
		out.Bool(step.Shareable)
		out.Strings(step.Secrets)
		out.Uint(uint64(len(step.Needs)))
		for _, need := range step.Needs {
			out.String(need.Name)
		}
	}
	return sha256.Sum256(out.Data)
}

// Init must be called first in main. If this process was started in place of git, it never returns.
func Init() { git.StandInMain() }
