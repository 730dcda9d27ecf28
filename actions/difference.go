package actions

import (
	"fmt"
	"iter"
	"os"
	"slices"

	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// Changes is how a checkout's repository differs from an earlier commit. Its paths are
// relative to the root, so those outside the workspace start with "..".
type Changes struct {
	checkout *Checkout
	commit   string
	top      string // of the work tree, as an absolute path

	paths   []string        // only those in the workspace
	touched map[string]bool // all of them; true if added or removed
	holding map[string]bool // the folders above one that was added or removed
}

// ChangesSince compares the checkout, uncommitted work included, with its merge
// base with ref. With no ref it uses the default branch, and if that is "", master or main.
func ChangesSince(c *Checkout, ref, defaultBranch string) (*Changes, error) {
	refs := []string{ref}
	if ref == "" && defaultBranch == "" {
		refs = []string{"origin/HEAD", "origin/master", "origin/main", "master", "main"}
	} else if ref == "" {
		refs = []string{"origin/" + defaultBranch, defaultBranch}
	}
	commit, err := c.get().Repo.MergeBase(refs)
	if err != nil {
		return nil, err
	}
	up, err := c.get().Repo.Top()
	if err != nil {
		return nil, err
	}
	changes := &Changes{checkout: c, commit: commit, top: hostpath.Join(c.root, up), holding: map[string]bool{}}
	changes.touched, err = c.get().Repo.Changed(commit)
	for path, addedOrRemoved := range changes.touched {
		if hostpath.IsLocal(path) {
			changes.paths = append(changes.paths, path)
		}
		for above := range changes.upwards(path) {
			changes.holding[above] = changes.holding[above] || addedOrRemoved && above != path
		}
	}
	return changes, err
}

// upwards yields a path and the folders above it, up to the top of the work tree. For a path outside that, it yields nothing.
func (c *Changes) upwards(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for above := range paths.Upwards(hostpath.Join(c.checkout.root, path)) {
			if !paths.Within(above, c.top) || !yield(c.rel(above)) {
				return
			}
		}
	}
}

func (c *Changes) rel(path string) string {
	path, _ = hostpath.Rel(c.checkout.root, path) // both are absolute
	return path
}

// touch reports whether a path has changed, or a link or a submodule on the way to it.
func (c *Changes) touch(path string) bool {
	for above := range c.upwards(path) {
		if _, changed := c.touched[above]; changed {
			return true
		}
	}
	return false
}

// ReadBefore is Checkout.Read as it was before the changes. It fails where git cannot tell.
func (c *Changes) ReadBefore(path string) ([]byte, error) {
	real := c.rel(fsutil.RealPath(hostpath.Join(c.checkout.root, path)))
	if !c.touch(path) && !c.touch(real) {
		return c.checkout.Read(path)
	}
	if real != path || c.touch(hostpath.Dir(path)) {
		return nil, fmt.Errorf("%s has changed behind a link, or in another repository", path)
	}
	return c.checkout.get().Repo.FileAt(c.commit, path)
}

// GlobBefore is Checkout.Glob as it was before the changes. It fails where git cannot tell.
func (c *Changes) GlobBefore(patterns []string) ([]string, error) {
	set, err := pattern.ParseSet(patterns)
	if err != nil {
		return nil, err
	}
	files, err := c.checkout.Glob(patterns)
	files = slices.DeleteFunc(files, func(path string) bool { return c.touched[path] })
	for _, path := range c.paths {
		if !set.Covers(path) && !set.Reaches(path) {
			continue
		}
		info, absent := os.Stat(hostpath.Join(c.checkout.root, path))
		if absent == nil && info.IsDir() {
			return nil, fmt.Errorf("the folder %s has changed as a whole", path)
		}
		if absent != nil && c.touched[path] && set.Covers(path) {
			files = append(files, path)
		}
	}
	slices.Sort(files)
	return files, err
}
