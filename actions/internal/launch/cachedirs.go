package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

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
	Warn  func(string)

	mu      sync.Mutex
	dirs    map[string]string
	release []func()
	dropped bool
}

func (c *CacheDirs) get(name string) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if dir, ok := c.dirs[name]; ok {
		return dir, nil
	}
	dir, err := "", errors.ErrUnsupported
	if c.Scope != "" && !c.dropped {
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

// beforeAnySource precedes even the time zero that archives give their files.
var beforeAnySource = time.Unix(-1<<24, 0)

// backdated returns the folder for a cache that its tool judges by file times, with all in it dated
// before any source. The tool then makes anew whatever comes from the workspace, and keeps what comes
// from downloads. Each step has its own folder, since what another had just built would look fresh.
func (c *CacheDirs) backdated(name, path, step string) (string, error) {
	dir, err := c.get(name + " of " + step)
	if err != nil {
		return "", err
	}
	then := unix.NsecToTimeval(beforeAnySource.UnixNano())
	err = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		return unix.Lutimes(path, []unix.Timeval{then, then})
	})
	if err != nil {
		c.Warn(fmt.Sprintf("step %s starts with an empty %s: %v", step, path, err))
		dir, err = c.Empty(path)
	}
	return fsutil.RealPath(dir), err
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
