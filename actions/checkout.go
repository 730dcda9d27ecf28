package actions

import (
	"os"
	"sync"

	"github.com/tq/tq/actions/internal/checkout"
	"github.com/tq/tq/actions/internal/state"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// A Checkout is a workspace's files as one run finds them, and what earlier runs there
// remembered. It is safe for concurrent use.
type Checkout struct {
	root string
	get  func() *checkout.Checkout
}

// OpenCheckout starts to look over the workspace at root, an absolute path with no link
// in it, and returns at once. environ is the user's environment.
func OpenCheckout(root string, environ []string) *Checkout {
	c := &Checkout{root, sync.OnceValue(func() *checkout.Checkout { return checkout.Open(root, environ) })}
	go c.get()
	return c
}

// Glob returns the files that patterns match, by the rules of a step's inputs.
func (c *Checkout) Glob(patterns []string) ([]string, error) { return view.Glob(c.get(), patterns) }

// Read returns a workspace file.
func (c *Checkout) Read(path string) ([]byte, error) { return os.ReadFile(hostpath.Join(c.root, path)) }

// Derived returns the file called name in .tq, for what is worked out from the workspace file source.
func (c *Checkout) Derived(name, source string) DerivedFile {
	return checkout.Derived(c.root, name, source)
}

// Save keeps what this run learned for the next. Nothing else may use the checkout meanwhile.
func (c *Checkout) Save() error { return c.get().Save() }

// History returns what the checkout remembers of a step.
func (c *Checkout) History(step string) History { return c.get().State.Record(step).History }

// SetHistory records how a step's run went.
func (c *Checkout) SetHistory(step string, history History) {
	c.get().State.Update(step, func(r *state.Record) { r.History = history })
}

// Note returns what SetNote kept under a name, or "".
func (c *Checkout) Note(name string) string { return c.get().State.Note(name) }

// SetNote keeps a little text until a later run. It may be lost.
func (c *Checkout) SetNote(name, text string) { c.get().State.SetNote(name, text) }

// Folders returns the root, and the folders below it in which this or an earlier run has
// looked for anything. No change elsewhere in the checkout can outdate a step.
func (c *Checkout) Folders() []string {
	folders := []string{c.root}
	c.get().Top.Explored(func(path string) bool {
		own := path == paths.Join(c.root, checkout.OwnFolder)
		if !own {
			folders = append(folders, path)
		}
		return !own
	})
	return folders
}
