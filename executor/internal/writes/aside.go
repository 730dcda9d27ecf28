package writes

import (
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/tq/tq/executor/internal/deliver"
	"github.com/tq/tq/internal/hostpath"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/internal/scratch"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/paths"
)

// A step in place cannot have anything hidden from it. What it must not find is moved away until the run ends.

// moveStraysAside moves what others have put among a need's outputs.
func moveStraysAside(c *Checkout, l *actions.Launch, need *spec.Step) error {
	strays := l.Strays(need)
	if len(strays) == 0 {
		return nil
	}
	folder, err := c.Scratch.Name(scratch.OldOutputs)
	for _, path := range strays {
		if err == nil {
			err = fsutil.MoveInto(hostpath.Join(c.Root, path), hostpath.Join(folder, path))
			actions.Moved(l.Action, path)
		}
	}
	return err
}

// moveLeftoversAside moves what the step has written beside its outputs or, with all, what any has.
func moveLeftoversAside(c *Checkout, a *actions.Action, all bool) error {
	claim := a.Claim()
	leftovers, err := claim.Leftovers(all)
	if err != nil || len(leftovers.Entries()) == 0 {
		return err
	}
	folder, err := c.Scratch.Name(scratch.OldCache)
	if err != nil {
		return err
	}
	users, err := c.Scratch.Name(scratch.OldBuild)
	if err != nil {
		return err
	}
	return actions.Move(a, leftovers, func() error {
		for path, entry := range leftovers.All() {
			if !entry.Mode.IsDir() && claim.BuiltByHand(path) {
				if err := fsutil.MoveInto(hostpath.Join(c.Root, path), hostpath.Join(users, path)); err != nil {
					return err
				}
			}
		}
		return deliver.MoveOutputs(c.Root, folder, leftovers, claim.WasMade)
	})
}

// takeCaches empties those of a step's caches that no other step is using.
func takeCaches(c *Checkout, l *actions.Launch) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cache := range l.Caches {
		if c.cacheUsers[cache.Target] == 0 {
			if err := moveCacheAside(c, l.Action.Claim(), cache.Target); err != nil {
				return err
			}
			// A fresh clone lacks a folder that is there only for a tool's cache.
			if above := paths.Dir(cache.Target); above != "." && !slices.Contains(l.Action.Step.Caches, cache.Target) &&
				!l.Action.Claim().WasMade(above) && !c.usesCacheIn(above) && os.Remove(hostpath.Join(c.Root, above)) == nil {
				actions.Moved(l.Action, above)
			}
		}
		// A test runner need not make the folder of its report.
		if _, report, _ := strings.Cut(l.Action.Step.TestReport, ":"); paths.Dir(report) == cache.Target {
			if err := os.MkdirAll(hostpath.Join(c.Root, cache.Target), 0o777); err != nil {
				return err
			}
			actions.Moved(l.Action, cache.Target)
		}
	}
	if c.cacheUsers == nil {
		c.cacheUsers = map[string]int{}
	}
	for _, cache := range l.Caches {
		c.cacheUsers[cache.Target]++
	}
	return nil
}

// usesCacheIn reports whether a running step has a cache within a folder.
func (c *Checkout) usesCacheIn(dir string) bool {
	for path, users := range c.cacheUsers {
		if users > 0 && paths.Within(path, dir) {
			return true
		}
	}
	return false
}

// releaseCaches also removes a test report that has a cache to itself, so that it is no untracked file. The rest
// stays, since nothing tells it from what the user has saved there meanwhile.
func releaseCaches(c *Checkout, l *actions.Launch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	step := l.Action.Step
	_, report, _ := strings.Cut(step.TestReport, ":")
	for _, cache := range l.Caches {
		c.cacheUsers[cache.Target] = max(c.cacheUsers[cache.Target]-1, 0)
		if isOutput, _ := l.Action.Claim().Declared(report); !isOutput && paths.Dir(report) == cache.Target && slices.Contains(step.Caches, cache.Target) {
			_ = os.Remove(hostpath.Join(c.Root, report))
			if c.cacheUsers[cache.Target] == 0 {
				_ = os.Remove(hostpath.Join(c.Root, cache.Target))
			}
			actions.Moved(l.Action, cache.Target)
		}
	}
}

// moveCacheAside leaves only the outputs that lie in a cache.
func moveCacheAside(c *Checkout, claim actions.Claim, path string) error {
	folder, err := c.Scratch.Name(scratch.OldCache)
	if err != nil {
		return err
	}
	return hostpath.WalkDir(hostpath.Join(c.Root, path), func(from string, entry fs.DirEntry, err error) error {
		path, _ := hostpath.Rel(c.Root, from)
		if err != nil || claim.Delivered(path) {
			return nil
		}
		if err = fsutil.MoveInto(from, hostpath.Join(folder, path)); err == nil && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	})
}
