package actions

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/cas"
)

// A Launch is the world in which a step is to run.
type Launch struct {
	Env        map[string]string
	InPlace    bool
	Unobserved string // why, or "" for a step that is observed
	Hiding
	Writable []string // host paths
	Exposed  []string // host paths that a private /tmp must not hide
	Mounts   []Mount  // host folders that the step finds in the workspace
	Caches   []Mount  // likewise; in place they have no Source, and the checkout's own folders serve
	Cold     bool     // caches must start empty

	// Needed is the base action's inputs: among them the outputs of needs that lie in Caches.
	Needed *cas.Folder
}

// A Mount is a host folder at a workspace path.
type Mount struct{ Source, Target string }

// An attempt is what was known of a step just before it ran.
type attempt struct {
	*Launch
	base    *base
	reads   readSet  // of an unobserved step
	unkeyed []string // host paths
	folders folderTimes
	arrived int // outputs delivered until then
	tick    int64
	started time.Time
}

// Prepare works out what the first Launch and Record would, for a caller that has to wait anyway.
func (c *Cache) Prepare() {
	if c.Policy.Write != "" && c.Policy.Commit == "" && c.ignore().index != nil {
		go c.head()
	}
	c.sharedMask()
}

// Launch readies a run of the step. Start its command at once afterwards: what
// changes from here on keeps a result from being stored.
func (a *Action) Launch(ctx context.Context) (*Launch, error) {
	if err := a.prepare(); err != nil {
		return nil, err
	}
	l := &Launch{InPlace: a.inPlace(), Unobserved: a.Unobserved(), Cold: len(a.Policy.Take) == 0}
	before := &attempt{Launch: l, arrived: len(a.arrivals.sofar())}
	b, reads, looked, err := a.look(ctx, l.Unobserved, 0)
	if err != nil {
		return nil, err
	}
	before.base, before.reads = b, reads
	v := a.newView(a.tree.Reader())
	if err := v.checkDir(); err != nil {
		return nil, err
	}
	for path := range before.base.declared {
		v.name(path)
	}
	v.onlyNamed = l.Unobserved != "" && a.keyedByInputs(l.Unobserved)
	if !l.InPlace {
		l.Hiding = a.hiding(v)
	}
	l.Needed = before.base.inputs
	if err := a.layCaches(l, v); err != nil {
		return nil, err
	}
	if err := a.furnish(ctx, before); err != nil {
		return nil, err
	}
	if l.Unobserved != "" && !l.InPlace { // in place, the step's own writes move folders
		before.folders = looked.folderTimes()
	}
	before.tick, before.started = files.TickAfter(a.opened), time.Now()
	a.before = before
	return l, nil
}

// checkDir returns an error unless the step has a folder to start in.
func (v *view) checkDir() error {
	if _, node, _, reached := v.locate(v.step.Dir); !reached || v.r.Stat(node).Kind != files.Dir {
		return fmt.Errorf("dir: %s is not a folder of the workspace", v.step.Dir)
	}
	return nil
}

// look takes the base action from the disk as it is now and, for an unobserved step,
// its read set. It names the first file of those that was changed at or after tick.
func (a *Action) look(ctx context.Context, unobserved string, tick int64) (b *base, reads readSet, v *valuer, err error) {
	v = a.newValuer(ctx, a.newView(a.tree.FreshReader()))
	var assumed []Read
	var moved string
	if unobserved != "" {
		assumed = v.assumedReads(unobserved)
		if moved, err = v.lookAgain(assumed, tick); err != nil {
			return nil, nil, nil, err
		}
	}
	if b, err = a.base(v.view); err != nil {
		return nil, nil, nil, err
	}
	for path, node := range b.declared {
		if tick != 0 && changedSince(v.view.r.Stat(node), tick) {
			moved = path
		}
	}
	if moved != "" {
		return nil, nil, nil, movedError(moved)
	}
	reads, err = v.revalue(newReadSet(assumed))
	return b, reads, v, err
}

func (a *Action) layCaches(l *Launch, v *view) error {
	for _, path := range slices.Concat(a.step.Caches, v.tools.all(v).caches) {
		cache := Mount{Target: path}
		var err error
		switch timed := slices.Contains(v.tools.timed, path); {
		case timed && l.InPlace:
			continue // the checkout's own folder is keyed like any other
		case timed:
			cache.Source, err = a.timedCache(path)
		case !l.InPlace:
			// Such a folder holds absolute paths and file times, so it serves one checkout.
			cache.Source, err = a.cacheFolder(filepath.Join(a.root, path))
		}
		if err != nil {
			return err
		}
		l.Caches = append(l.Caches, cache)
	}
	return nil
}

// heldCaches is the folders of the store that this run keeps from eviction.
type heldCaches struct {
	mu      sync.Mutex
	dirs    map[string]string
	release []func()
	dropped bool
}

// cacheFolder returns a folder that is kept for the run's scope or, in a run that
// takes nothing, an empty one that goes when the run ends.
func (c *Cache) cacheFolder(name string) (string, error) {
	held := &c.held
	held.mu.Lock()
	defer held.mu.Unlock()
	if dir, ok := held.dirs[name]; ok {
		return dir, nil
	}
	dir, release, err := "", func() {}, errors.ErrUnsupported
	if len(c.Policy.Take) > 0 && !held.dropped {
		dir, release, err = c.Store.Cache(string(c.Policy.Take[0]) + " " + name)
	}
	if err != nil {
		// A store that cannot be written must not fail a step.
		if dir, err = c.Scratch(name); err != nil {
			return "", err
		}
		release = func() {}
	}
	if held.dirs == nil {
		held.dirs = map[string]string{}
	}
	held.dirs[name], held.release = realPath(dir), append(held.release, release)
	return held.dirs[name], nil
}

// DropCaches gives later steps folders from Scratch in place of the store's.
func (c *Cache) DropCaches() {
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	if !c.held.dropped {
		c.held.dirs, c.held.dropped = nil, true
	}
}

// Wrote tells the cache that a step has run which could write beyond its outputs,
// so that later lookups see what it did.
func (a *Action) Wrote(trace *Trace) {
	a.markOpened(trace)
	r := a.tree.FreshReader()
	refresh := func(path string) {
		node := a.tree.Top()
		if path != "/" {
			node, _ = r.Find(node, path[1:])
		}
		a.tree.Refresh(node)
		a.rewritten.Store(true)
		if inside, ok := a.relative(path); ok {
			a.outdateMask(inside)
		}
	}
	for _, path := range a.step.Writable {
		refresh(a.hostPath(path))
	}
	if trace.Isolated {
		return
	}
	if !trace.Observed && (!a.step.Sandbox || a.step.AutoOutputs) {
		refresh("/")
		refresh(a.root)
	}
	view := a.newView(a.tree.Reader())
	for _, access := range trace.Accesses {
		path, inside := a.relative(access.Path)
		if access.Wrote && !access.Denied && !withinAny(access.Path, a.before.unkeyed) &&
			(!inside || !view.unkeyedAt(path) && !view.private(path)) {
			refresh(access.Path)
		}
	}
}
