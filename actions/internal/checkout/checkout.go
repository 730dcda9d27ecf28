// Package checkout says what is on disk now: a workspace's files with their hashes, and
// which of them git ignores. It knows nothing of steps.
package checkout

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/git"
	"github.com/tq/tq/actions/internal/state"
	"github.com/tq/tq/internal/command"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// OwnFolder is tq's folder in a checkout.
const OwnFolder = ".tq"

// A Checkout is a workspace as one run finds it. It is safe for concurrent use.
type Checkout struct {
	Root   string            // absolute, with no link in it
	Env    map[string]string // the user's
	Opened time.Time
	State  *state.State
	Tree   *files.Tree
	Top    *files.Node // the root's node
	Repo   git.Repo

	// Ignore returns git's rules, and Head the commit that is checked out, or "". Each is worked out when first needed.
	Ignore func() *Ignore
	Head   func() string
	// Committed returns nil unless git converts the files that it checks out here.
	Committed func() *Committed
}

// Open loads the saved state, and looks again at every path in it.
func Open(root string, environ []string) *Checkout {
	c := &Checkout{Root: root, Env: make(map[string]string, len(environ)), Opened: time.Now(), Repo: git.Repo{Dir: root, Env: environ}}
	for _, variable := range environ {
		if name, value, ok := strings.Cut(variable, "="); ok {
			c.Env[name] = value
		}
	}
	data, _ := os.ReadFile(c.statePath())
	saved, ok := state.Decode(data, root)
	if !ok {
		saved = state.New()
	}
	c.State, c.Tree = saved, saved.Tree
	c.Tree.Scan()
	r := c.Tree.Reader()
	c.Top, _ = r.Find(r.Start(root))
	r.Stat(c.Top)
	c.Ignore = sync.OnceValue(func() *Ignore { return loadIgnore(c.Repo, c.Env, c.State) })
	c.Committed = sync.OnceValue(func() *Committed { return loadCommitted(c) })
	c.Head = sync.OnceValue(func() string {
		if c.Ignore().index == nil {
			return ""
		}
		return c.Repo.Head()
	})
	return c
}

func (c *Checkout) statePath() string { return hostpath.Join(c.Root, OwnFolder, "state") }

// Save keeps what this run learned, if anything, for the next. Nothing else may use the checkout meanwhile.
func (c *Checkout) Save() error {
	if !c.State.Changed() {
		return nil
	}
	if err := replaceFile(c.statePath(), state.Encode(c.State, c.Top)); err != nil {
		return fmt.Errorf("the next run will have to read the files again: %w", err)
	}
	return nil
}

// Repository returns the one that git finds from the root.
func (c *Checkout) Repository() git.Repository { return c.Ignore().repository }

// Rel returns a host path's place in the workspace, and false if it lies outside.
func (c *Checkout) Rel(path string) (string, bool) { return paths.Rel(c.Root, path) }

// HostPath resolves a path that starts with "/" or "~/".
func (c *Checkout) HostPath(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = hostpath.Join(cmp.Or(c.Env["HOME"], "/"), rest)
	}
	return fsutil.RealPath(hostpath.Clean(path))
}

// Variables returns, sorted, the names of the user's variables that match globs.
func (c *Checkout) Variables(globs []string) []string {
	if len(globs) == 0 {
		return nil
	}
	var names []string
	for name := range c.Env {
		if command.MatchesVariable(globs, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Tick returns a reading of the file system's clock that is later than every change made before the checkout was opened.
func (c *Checkout) Tick() int64 { return files.TickAfter(c.Opened) }
