package actions

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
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

	arrivals arrivals
	maskMu   sync.Mutex
	mask     *Mask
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

// hostPath resolves a path that the WORKSPACE gives on the host.
func (c *Cache) hostPath(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = filepath.Join("/", c.env["HOME"], rest)
	}
	return realPath(filepath.Clean(path))
}
