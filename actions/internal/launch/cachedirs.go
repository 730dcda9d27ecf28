package launch

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/tq/tq/actions/internal/files"

	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/internal/fsutil"
)

// CacheDirs hands out the folders behind caches, and keeps the store from evicting them
// while the run lasts. It is safe for concurrent use.
type CacheDirs struct {
	Store    *disk.Store
	StoreDir string      // with links resolved
	Scope    scope.Scope // whose caches the run uses; "" for a run that starts cold
	// Empty returns an empty folder, which is emptied again when the run ends.
	Empty func(name string) (string, error)

	mu      sync.Mutex
	dirs    map[string]string
	release []func()
	dropped bool

	pruned   files.Shared[string, struct{}]
	standIns sync.Map
	logs     atomic.Int64
}

// get returns the folder of a name. Unless it is to be kept, it lasts for this run only.
func (c *CacheDirs) get(name string, keep bool) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if dir, ok := c.dirs[name]; ok {
		return dir, nil
	}
	dir, err := "", errors.ErrUnsupported
	if keep && c.Scope != "" && !c.dropped {
		var release func()
		if dir, release, err = c.Store.Cache(string(c.Scope) + " " + name); err == nil {
			c.release = append(c.release, release)
		}
	}
	if err != nil { // a store that cannot be written must not fail a step
		if dir, err = c.Empty(name); err != nil {
			return "", err
		}
	}
	if c.dirs == nil {
		c.dirs = map[string]string{}
	}
	c.dirs[name] = fsutil.RealPath(dir)
	return c.dirs[name], nil
}

// Drop gives later steps empty folders in place of the store's.
func (c *CacheDirs) Drop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.dropped {
		c.dirs, c.dropped = nil, true
	}
}

// Close lets the store evict the folders again.
func (c *CacheDirs) Close() {
	for _, release := range c.release {
		release()
	}
}
