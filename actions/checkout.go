package actions

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/git"
)

// stateFolder is tq's own folder in a checkout.
const stateFolder = ".tq"

// A Checkout is a workspace's files as one run finds them, and what earlier runs
// there remembered. It is safe for concurrent use.
type Checkout struct {
	root    string
	environ []string
	env     map[string]string
	opened  time.Time

	scanned chan struct{}
	tree    *files.Tree
	top     *files.Node // the root's node
	state   *state
	ignore  func() *ignorer
	head    func() string
}

// OpenCheckout starts to look over the workspace at root, an absolute path with no
// link in it. environ is the user's environment.
func OpenCheckout(root string, environ []string) *Checkout {
	c := &Checkout{root: root, environ: environ, env: make(map[string]string, len(environ)), opened: time.Now(), scanned: make(chan struct{})}
	go func() {
		defer close(c.scanned)
		c.tree, c.state = loadState(c.statePath(), root)
		c.tree.Scan()
		r := c.tree.Reader()
		c.top, _ = r.Find(c.tree.Top(), root[1:])
		r.Stat(c.top)
	}()
	for _, variable := range environ {
		if name, value, ok := strings.Cut(variable, "="); ok {
			c.env[name] = value
		}
	}
	c.ignore = sync.OnceValue(func() *ignorer { return newIgnorer(c) })
	c.head = sync.OnceValue(c.repo().Head)
	return c
}

func (c *Checkout) repo() git.Repo { return git.Repo{Dir: c.root, Env: c.environ} }

func (c *Checkout) statePath() string { return filepath.Join(c.root, stateFolder, "state") }

// Glob returns the files that patterns match, by the rules of a step's inputs.
func (c *Checkout) Glob(patterns []string) ([]string, error) {
	<-c.scanned
	parsed, err := parsePatterns(patterns)
	if err != nil {
		return nil, err
	}
	return newView(c, c.tree.Reader()).glob(parsed)
}

// Read returns a workspace file.
func (c *Checkout) Read(path string) ([]byte, error) {
	return os.ReadFile(filepath.Join(c.root, path))
}

// Save keeps what this run learned for the next. It writes nothing if that is
// nothing, and nothing else may use the checkout meanwhile.
func (c *Checkout) Save() error {
	<-c.scanned
	if !c.tree.Changed() && !c.state.changed {
		return nil
	}
	if err := replaceFile(c.statePath(), c.state.encode(c.tree, c.top, c.root)); err != nil {
		return fmt.Errorf("the next run will have to read the files again: %w", err)
	}
	return nil
}

// relative returns a host path's place in the workspace.
func (c *Checkout) relative(path string) (string, bool) {
	if path == c.root {
		return ".", true
	}
	if within(path, c.root) {
		return strings.TrimPrefix(path[len(c.root):], "/"), true
	}
	return "", false
}

// replaceFile makes a file of tq's own appear whole.
func replaceFile(path string, data []byte) error {
	temp, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if closeErr := temp.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		// ext4 would write the data out at once for a rename over a file.
		_ = os.Remove(path)
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return err
}
