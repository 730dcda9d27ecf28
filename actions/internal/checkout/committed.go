package checkout

import (
	"bytes"
	"io/fs"
	"sync"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/git"
	"github.com/tq/tq/cas"
)

// maxConverted is the size above which a file is not tried with other line endings.
const maxConverted = 16 << 20

// Committed knows the files as a checkout on Linux has them, where this one has them with CRLF or without their modes.
type Committed struct {
	index      files.Deps
	unmodified map[string]git.Indexed
	converted  sync.Map // a digest by the path and its digest here
}

// loadCommitted returns nil if git converts nothing here.
func loadCommitted(c *Checkout) *Committed {
	index := c.Ignore().index
	if index == nil || !c.Repo.Converts() {
		return nil
	}
	r := c.Tree.Reader()
	r.Stat(index)
	unmodified, err := c.Repo.Unmodified()
	if err != nil {
		return nil // a miss is the worst that follows
	}
	return &Committed{index: r.Deps(), unmodified: unmodified}
}

// File returns the mode and digest in git's index of the regular file at a workspace path. For one that git does
// not track or holds to be changed, it returns those that it is given.
func (c *Committed) File(r *files.Reader, path string, node *files.Node, perm fs.FileMode, digest cas.Digest) (fs.FileMode, cas.Digest) {
	r.DependOn(c.index)
	indexed, unmodified := c.unmodified[path]
	if !unmodified {
		return perm, digest
	}
	if perm = cas.PlainMode; indexed.Executable {
		perm = cas.ExecutableMode
	}
	id := [2]any{path, digest}
	if known, ok := c.converted.Load(id); ok {
		return perm, known.(cas.Digest)
	}
	if digest.Size <= maxConverted {
		text, _ := r.Content(node, digest.Size)
		if plain := bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")); len(plain) < len(text) && cas.Sum(text) == digest && indexed.Holds(plain) {
			digest = cas.Sum(plain)
		}
	}
	c.converted.Store(id, digest)
	return perm, digest
}
